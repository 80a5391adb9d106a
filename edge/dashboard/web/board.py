"""What the routes work with, and the parameters that several of them take."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool

from edge.dashboard.background import Background
from edge.dashboard.estate import Day, Number
from edge.dashboard.figures.ranking import period_ending
from edge.dashboard.figures.scope import Kind, Scope, labels_seen
from edge.dashboard.login import Login
from edge.dashboard.receiver import Receiver
from edge.dashboard.store import Store
from edge.dashboard.uploads import Uploads
from engine.spelling import Spellings

TypedLabel = Annotated[str, Query(max_length=255, description="A disease, or `unknown`. Empty for all damage.")]


@dataclass(frozen=True)
class Board:
    store: Store
    receiver: Receiver
    uploads: Uploads
    background: Background | None
    login: Login | None  # None on loopback
    banner: str | None


async def _board(request: Request) -> Board:
    return request.app.state.board


async def _store(request: Request) -> Store:
    return request.app.state.board.store


TheBoard = Annotated[Board, Depends(_board)]
TheStore = Annotated[Store, Depends(_store)]


async def _label(store: TheStore, label: TypedLabel = "") -> str:
    """As it is stored, or `Leaf rust` would find no damage where there is leaf_rust."""

    def stored() -> str:
        with store.reading() as connection:
            seen = labels_seen(connection)
        return label if label in seen else Spellings(seen).of(label)

    return await run_in_threadpool(stored) if label else label


Label = Annotated[str, Depends(_label)]


async def _period(store: TheStore, label: Label, until: Day | None = None, kind: Kind = "patrol") -> Scope:
    return period_ending(store.filing, until, kind, label)


async def _selection(
    label: Label,
    since: Day | None = None,
    until: Day | None = None,
    kind: Kind | None = None,
    node: str | None = None,
    block: Number | None = None,
) -> Scope:
    return Scope(since or date.min, until or date.max, label, kind, node, block)


Selection = Annotated[Scope, Depends(_selection)]  # all days, unless they are given


async def _span(store: TheStore, asked: Selection) -> Scope:
    until = max(store.estate.today(), asked.since) if asked.until == date.max else asked.until
    since = period_ending(store.filing, until).since if asked.since == date.min else asked.since
    return replace(asked, since=since, until=until)


Period = Annotated[Scope, Depends(_period)]  # as long as the estate's, for the block table
Span = Annotated[Scope, Depends(_span)]  # the estate's period, unless days are given


def too_large(most_bytes: int) -> HTTPException:
    return HTTPException(413, f"larger than the limit of {most_bytes >> 20} MiB")


def file_of(most_bytes: int) -> Callable[[Request], Awaitable[bytes]]:
    """The body is the file itself. The guard has seen to it that its length is declared."""

    async def read(request: Request) -> bytes:
        if int(request.headers.get("content-length", 0)) > most_bytes:
            raise too_large(most_bytes)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the file itself as the body, and not a form; with curl, use --data-binary")
        if not (content := await request.body()):
            raise HTTPException(400, "the file is empty")
        return content

    return read
