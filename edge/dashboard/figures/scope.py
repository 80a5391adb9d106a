"""A choice of records, and their sums."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal, get_args

import sqlalchemy as sa

from edge.dashboard.answers import ALL_DAMAGE
from edge.dashboard.database import ask
from edge.dashboard.estate import RequestError
from edge.dashboard.figures.incidence import Share, share_of
from edge.dashboard.schema import SUMS, TALLIED

Kind = Literal["patrol", "fixed", "upload"]
Seen = Literal["seen", "poorly seen", "unvisited"]
Sums = Sequence[int]  # in the order of TALLIED

NOTHING = (0,) * len(TALLIED)
OF_DAMAGE = (*(f"{way}_{name}" for way in ("raw", "reviewed") for name in SUMS[3:]), "checked", "findings")


@dataclass(frozen=True)
class Scope:
    since: date = date.min
    until: date = date.max
    label: str = ALL_DAMAGE
    kind: Kind | None = None
    node: str | None = None
    block: int | None = None
    squares: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.since > self.until:
            raise RequestError(f"the first day, {self.since}, is after the last, {self.until}")

    @property
    def of_all_damage(self) -> "Scope":
        return replace(self, label=ALL_DAMAGE)

    @property
    def of_records(self) -> str:
        """A condition on tallies or records, but for the label. Every kind is named, so that the key can be used."""
        conditions = [
            "kind = :kind" if self.kind else f"kind IN {get_args(Kind)}",
            "day BETWEEN :since AND :until",
            *(f"{name} = :{name}" for name in ("node", "block") if getattr(self, name) is not None),
        ]
        if self.squares is not None:
            conditions.append("square IN (SELECT value FROM json_each(:squares))")
        return " AND ".join(conditions)

    @property
    def of_tallies(self) -> str:
        return f"label = :label AND {self.of_records}"

    def records_in(self, table: str, tallied: str = "1") -> str:
        """What follows FROM. The tallies say on which days and squares there is anything to find."""
        places = f"SELECT DISTINCT square AS at, day AS during FROM tallies WHERE {self.of_tallies} AND {tallied}"
        joined = f"({places}) CROSS JOIN {table} INDEXED BY ix_{table}_square ON square = at AND day = during"
        return f"{joined} WHERE NOT superseded AND {replace(self, squares=None).of_records}"

    def ask(self, connection: sa.Connection, sql: str, **more: Any) -> Any:
        days = {"since": self.since.toordinal(), "until": self.until.toordinal(), "squares": list(self.squares or ())}
        return ask(connection, sql, **vars(self) | days | more)

    def sums_by(self, connection: sa.Connection, column: str) -> dict[Any, Sums]:
        wanted = TALLIED if self.label == ALL_DAMAGE else OF_DAMAGE
        sums = ", ".join(f"sum({name})" if name in wanted else "0" for name in TALLIED)
        found = self.ask(connection, f"SELECT {column}, {sums} FROM tallies WHERE {self.of_tallies} GROUP BY 1")
        return {row[0]: row[1:] for row in found.all()}


@dataclass(frozen=True)
class Figure:
    """`raw` is by the model's answers alone. In `reviewed` a person's answer stands where there is one."""

    seen: Seen
    raw: Share | None
    reviewed: Share | None
    share_reviewed: float | None  # of the views that the model called damaged
    unusable: int
    findings: int


def figure_of(everything: Sums, own: Sums, min_views: int) -> Figure:
    """`everything` has the sums for all damage, and `own` those for the disease in question."""
    raw, reviewed = (share_of(*everything[at : at + 3], *own[at + 3 : at + 6]) for at in (0, len(SUMS)))
    unusable, (checked, findings) = everything[-3], own[-2:]
    seen: Seen = "poorly seen" if any(everything) else "unvisited"
    if reviewed and reviewed.views >= max(min_views, unusable):
        seen = "seen"
    return Figure(seen, raw, reviewed, checked / raw.damaged if raw and raw.damaged else None, unusable, findings)


def added(parts: Iterable[Sums]) -> Sums:
    return [sum(column) for column in zip(NOTHING, *parts, strict=True)]


def labels_seen(connection: sa.Connection) -> list[str]:
    """Steps along the key from one label to the next, and so reads a row for each."""
    sql = """WITH RECURSIVE seen(name) AS (
        SELECT '' UNION ALL SELECT (SELECT min(label) FROM tallies WHERE label > name) FROM seen WHERE name IS NOT NULL
    ) SELECT name FROM seen WHERE name > ''"""
    return list(ask(connection, sql).scalars())
