"""The API's figures and findings, and their review. The pages are drawn from these same answers."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query, Response

from edge.dashboard import pictures, review
from edge.dashboard.estate import Day, Number, RequestError
from edge.dashboard.figures.ground import Ground, ground_in
from edge.dashboard.figures.listing import Finding, finding_named, newest_findings
from edge.dashboard.figures.ranking import Order, Ranking, rank_blocks
from edge.dashboard.figures.scope import Kind, Scope
from edge.dashboard.figures.trends import Trend, weekly_trend, weeks_ending
from edge.dashboard.figures.walk import Walk, walk_list
from edge.dashboard.web.board import Label, Period, Span, TheStore

BRIEFLY = {"cache-control": "private, max-age=30"}  # better evidence may take a photo's place

router = APIRouter()


@dataclass(frozen=True)
class Changes:
    changes: int


@dataclass(frozen=True)
class Undone:
    count: int


@router.get("/changes")
async def changes(store: TheStore) -> Changes:
    """A number that is different whenever a figure may be."""
    return Changes(store.changes)


@router.get("/blocks")
def blocks(store: TheStore, period: Period, order: Order = "incidence") -> Ranking:
    """The blocks, ranked, over the estate's period that ends on `until`."""
    with store.reading() as connection:
        return rank_blocks(connection, store.filing, period, order)


@router.get("/walk")
def walk(
    store: TheStore, period: Period, order: Order = "incidence", most: Annotated[int, Query(ge=1, le=50)] = 8
) -> Walk:
    """The worst blocks, each with findings that lie far apart."""
    with store.reading() as connection:
        return walk_list(connection, store.filing, period, order, most)


@router.get("/map")
def ground(
    store: TheStore, span: Span, view: Annotated[str | None, Query(description="west,south,east,north")] = None
) -> Ground:
    """Incidence by block, and coverage and findings within `view`."""
    try:
        west, south, east, north = map(float, (view or "-180,-90,180,90").split(","))
        if not (west <= east and south <= north):
            raise ValueError
    except ValueError:
        raise RequestError("view: write it as west,south,east,north in degrees") from None
    with store.reading() as connection:
        return ground_in(connection, store.filing, span, (west, south, east, north))


@router.get("/trend")
def trend(
    store: TheStore,
    label: Label,
    block: Number | None = None,
    kind: Kind = "patrol",
    until: Day | None = None,
    weeks: Annotated[int, Query(ge=1, le=156)] = 26,
) -> Trend:
    """Weekly incidence of a block or the estate, with events and changes of model."""
    scope = Scope(*weeks_ending(until or store.estate.today(), weeks), label, kind, block=block)
    with store.reading() as connection:
        return weekly_trend(connection, store.filing, scope)


@router.get("/findings")
def findings(
    store: TheStore,
    span: Span,
    square: Annotated[list[Number] | None, Query(max_length=500)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    skip: Annotated[int, Query(ge=0, le=100_000)] = 0,
) -> list[Finding]:
    """The newest first, without those that a reviewer rejected."""
    with store.reading() as connection:
        return newest_findings(connection, store.filing, replace(span, squares=square), limit, skip)


@router.get("/findings/{id}")
def finding(store: TheStore, id: str) -> Finding:
    with store.reading() as connection:
        return finding_named(connection, store.filing, id)


@router.get("/findings/{id}/photo.jpg", response_class=Response)
def photo(store: TheStore, id: str) -> Response:
    with store.reading() as connection:
        return Response(pictures.photo_of(connection, id), headers=BRIEFLY, media_type="image/jpeg")


@router.get("/findings/{id}/overlay.png", response_class=Response)
def overlay(store: TheStore, id: str) -> Response:
    """The damage map, to stretch over the photo."""
    with store.reading() as connection:
        return Response(pictures.overlay_of(connection, id), headers=BRIEFLY, media_type="image/png")


@router.get("/reviews")
def queue(
    store: TheStore,
    label: Label,
    pile: review.Pile = "findings",
    block: Number | None = None,
    limit: Annotated[int, Query(ge=1, le=review.MOST_AT_ONCE)] = 25,
) -> review.Queue:
    """What waits for a person, in the order to take it; or what was reviewed last."""
    with store.reading() as connection:
        return review.review_queue(connection, store.filing, Scope(label=label, block=block), pile, limit)


@router.post("/reviews")
def give_verdict(store: TheStore, verdict: review.Verdict) -> review.Review:
    """`answer` is a disease, `unknown`, `healthy`, `not_tea` or `unusable`. Without it each is confirmed."""
    return review.review(store, verdict)


@router.delete("/reviews/{number}")
def undo(store: TheStore, number: Number) -> Undone:
    return Undone(review.undo(store, number))
