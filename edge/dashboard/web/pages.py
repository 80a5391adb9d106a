"""The pages. Each is a template over the API's answers, and all text in them is escaped."""

from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import jinja2
import shapely
from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from edge.dashboard import alerts, blocks, fleet, review, rollout
from edge.dashboard.answers import UNKNOWN, in_words
from edge.dashboard.estate import zone_names
from edge.dashboard.figures.listing import Finding, newest_findings
from edge.dashboard.figures.ranking import Ranking, block_choices
from edge.dashboard.figures.scope import Scope
from edge.dashboard.figures.trends import Trend
from edge.dashboard.figures.walk import Walk
from edge.dashboard.store import Store
from edge.dashboard.web import estate_api, figures_api, nodes_api
from edge.dashboard.web.board import Period, Span, TheBoard, TheStore
from edge.dashboard.web.chart import Chart

LATEST_FINDINGS = 6


async def _note_changes(request: Request, store: TheStore) -> None:
    """Before anything is read, so that what comes meanwhile is news to the page."""
    request.state.changes = store.changes


router = APIRouter(dependencies=[Depends(_note_changes)])
templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def percent(share: float) -> str:
    """Damage that was seen never rounds to nothing."""
    return "<0.1" if 0 < share < 0.0005 else f"{100 * share:.1f}"


def ago(seconds: int) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"


def day_text(day: date) -> str:
    return f"{day.day} {day:%b}" + (f", {day:%H:%M}" if isinstance(day, datetime) else "")


def link(path: str, /, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


templates.filters |= {"percent": percent, "words": in_words, "ago": ago, "day": day_text, "count": "{:,}".format}
templates.globals |= {"link": link, "Chart": Chart}


def render(request: Request, page: str, status: int = 200, /, **context: Any) -> Response:
    board = request.app.state.board
    shared = {"page": page, "board": board, "estate": board.store.estate, "asked": request.query_params}
    shared["changes"] = getattr(request.state, "changes", None)
    return HTMLResponse(templates.get_template(f"{page}.html").render(shared | context), status)


def _diseases(store: Store) -> list[str]:
    with store.reading() as connection:
        return [*review.known_diseases(connection), UNKNOWN]


def _blocks(store: Store) -> list[tuple[int, str]]:
    with store.reading() as connection:
        return block_choices(connection, store.filing)


Nodes = Annotated[list[fleet.NodeRow], Depends(nodes_api.nodes)]
Bundles = Annotated[list[rollout.HeldBundle], Depends(nodes_api.bundles)]
Thresholds = Annotated[list[alerts.Threshold], Depends(estate_api.thresholds)]


@router.get("/")
def today(
    request: Request,
    store: TheStore,
    period: Period,
    ranking: Annotated[Ranking, Depends(figures_api.blocks)],
    raised: Annotated[list[alerts.Alert], Depends(estate_api.open_alerts)],
    nodes: Nodes,
    rules: Thresholds,
) -> Response:
    with store.reading() as connection:
        latest = newest_findings(connection, store.filing, period, LATEST_FINDINGS)
    context = {"ranking": ranking, "alerts": raised, "nodes": nodes, "latest": latest, "to_refile": store.to_refile()}
    return render(request, "today", diseases=_diseases(store), thresholds=rules, **context)


@router.get("/walk")
def walk(request: Request, walk: Annotated[Walk, Depends(figures_api.walk)]) -> Response:
    return render(request, "walk", walk=walk)


@router.get("/map")
def ground(
    request: Request,
    board: TheBoard,
    span: Span,
    passes: Annotated[list[blocks.Pass], Depends(estate_api.unplaced)],
    nodes: Nodes,
) -> Response:
    filing = board.store.filing
    chosen = filing.outline_of(span.block) if span.block else None
    background = board.background and {name: value for name, value in vars(board.background).items() if name[0] != "_"}
    return render(
        request,
        "map",
        span=replace(span, block=None),
        passes=passes,
        nodes=sorted({row.node for row in nodes} | ({span.node} if span.node else set())),
        diseases=_diseases(board.store),
        blocks=blocks.named_blocks(filing),
        setup={"background": background, "start": shapely.bounds(chosen).tolist() if chosen else None},
    )


@router.get("/trends")
def trends(request: Request, store: TheStore, trend: Annotated[Trend, Depends(figures_api.trend)]) -> Response:
    return render(request, "trends", trend=trend, blocks=_blocks(store), diseases=_diseases(store))


@router.get("/review")
def review_page(
    request: Request, store: TheStore, queue: Annotated[review.Queue, Depends(figures_api.queue)], id: str | None = None
) -> Response:
    first: list[Finding] = [figures_api.finding(store, id)] if id else []
    findings = first + [finding for finding in queue.findings if finding.id != id]
    return render(request, "review", queue=queue, findings=findings, blocks=_blocks(store))


@router.get("/nodes")
def nodes_page(request: Request, nodes: Nodes, bundles: Bundles) -> Response:
    return render(request, "nodes", nodes=nodes, bundles=bundles)


@router.get("/photo")
def photo(request: Request, store: TheStore, bundles: Bundles) -> Response:
    with store.reading() as connection:
        latest = newest_findings(connection, store.filing, Scope(kind="upload"), LATEST_FINDINGS)
    return render(request, "photo", bundles=bundles, latest=latest, blocks=blocks.named_blocks(store.filing))


@router.get("/estate")
def estate(
    request: Request,
    store: TheStore,
    state: Annotated[estate_api.EstateState, Depends(estate_api.estate)],
    rules: Thresholds,
) -> Response:
    outlined = [(id, name) for id, name in blocks.named_blocks(store.filing) if id in store.filing.outlines]
    context = {"zones": zone_names(), "diseases": _diseases(store), "blocks": outlined}
    return render(request, "estate", state=state, thresholds=rules, **context)


@router.get("/login")
def login(request: Request, board: TheBoard) -> Response:
    return render(request, "login") if board.login else RedirectResponse("/", 303)
