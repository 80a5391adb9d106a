"""The API for what an estate decides: settings, blocks, events, alerts, and who comes in."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from edge.dashboard import alerts, blocks, events
from edge.dashboard.estate import Estate, Form, Number, RequestError
from edge.dashboard.login import LONGEST, SESSION_S
from edge.dashboard.outlines import MAX_FILE_BYTES, read_outlines
from edge.dashboard.pictures import picture_bytes
from edge.dashboard.web.board import Span, TheBoard, TheStore, TypedLabel, file_of
from edge.dashboard.web.guard import COOKIE

router = APIRouter()


@dataclass(frozen=True)
class EstateState:
    settings: Estate
    pictures_mb: float
    to_refile: int  # records that have yet to follow a change of blocks or of time zone


@dataclass(frozen=True)
class Added:
    id: int


class Password(Form):
    password: Annotated[str, Field(max_length=LONGEST)]


@router.get("/estate")
def estate(store: TheStore) -> EstateState:
    with store.reading() as connection:
        return EstateState(store.estate, picture_bytes(connection) / 1e6, store.to_refile())


@router.patch("/estate")
def change_estate(store: TheStore, settings: Estate) -> Estate:
    """Settings that are left out stay as they are."""
    store.set_estate(store.estate.model_copy(update=settings.model_dump(exclude_unset=True)))
    store.refile_some()
    return store.estate


@router.get("/outlines")
def outlines(store: TheStore) -> dict[str, Any]:
    """The named blocks, as GeoJSON."""
    return blocks.as_geojson(store.filing)


@router.post("/outlines")
def import_outlines(
    store: TheStore,
    content: Annotated[bytes, Depends(file_of(MAX_FILE_BYTES))],
    name_field: Annotated[str | None, Query(max_length=100)] = None,
    crs: Annotated[str | None, Query(max_length=100, description="A code, like EPSG:32646.")] = None,
    replace: bool = False,
) -> blocks.Imported:
    """The body is GeoJSON, KML, KMZ or a zipped shapefile. With `replace`, blocks that it lacks lose their outlines."""
    try:
        if (code := "".join((crs or "").split())) and not re.fullmatch(r"([A-Za-z]+:)?\d{1,9}", code):
            raise RequestError("give the projection as its code, like EPSG:32646")
        return blocks.import_outlines(store, read_outlines(content, name_field, code), replace)
    except RequestError as error:
        raise RequestError(f"the file was not imported: {error}") from None


@router.delete("/outlines/{block}", status_code=204)
def remove_outline(store: TheStore, block: Number) -> None:
    blocks.remove_outline(store, block)


@router.get("/unplaced")
def unplaced(store: TheStore, span: Span) -> list[blocks.Pass]:
    """Records with no position, by node, run, row and day."""
    with store.reading() as connection:
        return blocks.unplaced_passes(connection, store.filing, span)


@router.post("/unplaced", status_code=204)
def assign(store: TheStore, assignment: blocks.Assignment) -> None:
    blocks.assign(store, assignment)


@router.post("/events")
def add_event(store: TheStore, event: events.NewEvent) -> Added:
    return Added(events.add_event(store, event))


@router.delete("/events/{id}", status_code=204)
def remove_event(store: TheStore, id: Number) -> None:
    events.remove_event(store, id)


@router.get("/thresholds")
def thresholds(store: TheStore) -> list[alerts.Threshold]:
    with store.reading() as connection:
        return alerts.thresholds(connection)


@router.put("/thresholds", status_code=204)
def set_threshold(store: TheStore, threshold: alerts.Threshold) -> None:
    """There is at most one for each label."""
    alerts.set_threshold(store, threshold)


@router.delete("/thresholds", status_code=204)
def remove_threshold(store: TheStore, label: TypedLabel = "") -> None:
    alerts.remove_threshold(store, label)


@router.get("/alerts")
def open_alerts(store: TheStore) -> list[alerts.Alert]:
    with store.reading() as connection:
        return alerts.open_alerts(connection, store.filing)


@router.post("/alerts/{id}/acknowledge", status_code=204)
def acknowledge(store: TheStore, id: str) -> None:
    alerts.acknowledge(store, id)


@router.post("/login", status_code=204)
def log_in(board: TheBoard, given: Password, request: Request, response: Response) -> None:
    """Sets the session's cookie. On loopback there is nothing to log in to."""
    if board.login:
        token = board.login.enter(given.password, request.client.host if request.client else "")
        response.set_cookie(COOKIE, token, SESSION_S, httponly=True, secure=request.url.scheme == "https")


@router.post("/logout", status_code=204)
def log_out(board: TheBoard, request: Request, response: Response) -> None:
    if board.login:
        board.login.leave(request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)
