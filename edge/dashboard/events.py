"""What the estate did, and when."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import AfterValidator, Field

from edge.dashboard.database import ask
from edge.dashboard.estate import Day, Form, MissingError, Number, tidy
from edge.dashboard.filing import NO_BLOCK, SQUARES_A_DEGREE, Filing
from edge.dashboard.store import Store

EventKind = Literal["sprayed", "plucked", "pruned", "other"]

SLIVER = 0.01 / SQUARES_A_DEGREE**2  # of a square, in square degrees


class NewEvent(Form):
    day: Day
    kind: EventKind
    block: Number | None = None  # the whole estate, if there is none
    note: Annotated[str, Field(max_length=500), AfterValidator(tidy)] = ""


@dataclass(frozen=True)
class Event:
    id: int
    day: date
    kind: str
    note: str
    block: int | None
    block_name: str | None


def add_event(store: Store, event: NewEvent) -> int:
    store.filing.require(event.block)
    with store.writing() as connection:
        sql = "INSERT INTO events (day, block, kind, note) VALUES (:day, :block, :kind, :note) RETURNING id"
        return ask(connection, sql, **vars(event) | {"day": event.day.toordinal()}).scalar_one()


def remove_event(store: Store, id: int) -> None:
    with store.writing() as connection:
        if not ask(connection, "DELETE FROM events WHERE id = :id", id=id).rowcount:
            raise MissingError("there is no such event")


def events_in(connection: sa.Connection, filing: Filing, since: date, until: date, block: int | None) -> list[Event]:
    """Those of the whole estate and of the block, with those noted on its squares before it had an outline."""
    sql = """SELECT id, day, kind, note, block FROM events
        WHERE day BETWEEN :since AND :until AND (block IS NULL OR block = :block OR block < 0) ORDER BY day, id"""
    found = ask(connection, sql, since=since.toordinal(), until=until.toordinal(), block=block)
    outline = filing.outlines.get(block or NO_BLOCK)
    return [
        Event(id, date.fromordinal(day), kind, note, place, place and filing.name_of(place))
        for id, day, kind, note, place in found
        if place in (None, block) or (outline and outline.intersection(filing.outline_of(place)).area > SLIVER)
    ]
