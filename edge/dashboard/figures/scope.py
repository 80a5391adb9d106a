"""A choice of records, and their sums."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal, get_args

import sqlalchemy as sa

from edge.dashboard.answers import ALL_DAMAGE
from edge.dashboard.database import ask
from edge.dashboard.estate import RequestError
from edge.dashboard.figures.incidence import Share, share_of
from edge.dashboard.methods import Method, newest
from edge.dashboard.schema import SUMS, TALLIED

Kind = Literal["patrol", "fixed", "upload"]
Seen = Literal["seen", "poorly seen", "unvisited"]
Sums = Mapping[Method, Sequence[int]]  # each in the order of TALLIED

NOTHING: Sums = {}
ZEROS = (0,) * len(TALLIED)
WAYS = ("raw", "reviewed")
OF_VIEWS, OF_DAMAGED_VIEWS = SUMS[:3], SUMS[3:]
OF_DAMAGE = (*(f"{way}_{name}" for way in WAYS for name in OF_DAMAGED_VIEWS), "checked", "findings")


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
        sql = f"SELECT {column}, method, {sums} FROM tallies WHERE {self.of_tallies} GROUP BY 1, 2"
        found: dict[Any, dict[Method, Sequence[int]]] = defaultdict(dict)
        for row in self.ask(connection, sql).all():
            found[row[0]][row[1]] = row[2:]
        return dict(found)


@dataclass(frozen=True)
class Figure:
    """`raw` is by the model's answers alone. In `reviewed` a person's answer stands where there is one."""

    seen: Seen
    raw: Share | None
    reviewed: Share | None
    share_reviewed: float | None  # of the views that the model called damaged
    unusable: int
    findings: int
    method: Method | None  # the newest among the records. All else here is of that one alone
    views_left_out: int  # of an earlier method
    damaged_area: float | None  # the share of the viewed area, by the model alone; only for all damage


def figure_of(everything: Sums, own: Sums, min_views: int) -> Figure:
    """`everything` has the sums for all damage, and `own` those for the disease in question."""
    if not (method := newest(everything)):
        return Figure("unvisited", None, None, None, 0, 0, None, 0, None)
    whole, part = (dict(zip(TALLIED, sums.get(method, ZEROS), strict=True)) for sums in (everything, own))
    raw, reviewed = (
        share_of(*(whole[f"{way}_{name}"] for name in OF_VIEWS), *(part[f"{way}_{name}"] for name in OF_DAMAGED_VIEWS))
        for way in WAYS
    )
    is_seen = reviewed and reviewed.views >= max(min_views, whole["unusable"])
    all_views = sum(sums[TALLIED.index("reviewed_views")] for sums in everything.values())
    return Figure(
        "seen" if is_seen else "poorly seen",
        raw,
        reviewed,
        share_reviewed=part["checked"] / raw.damaged if raw and raw.damaged else None,
        unusable=whole["unusable"],
        findings=part["findings"],
        method=method,
        views_left_out=all_views - whole["reviewed_views"],
        damaged_area=part["damaged_px"] / part["viewed_px"] if part["viewed_px"] else None,
    )


def added(parts: Iterable[Sums]) -> Sums:
    alike = defaultdict(list)
    for part in parts:
        for method, sums in part.items():
            alike[method].append(sums)
    return {method: [sum(column) for column in zip(*rows, strict=True)] for method, rows in alike.items()}


def first_days(connection: sa.Connection, scope: Scope) -> dict[Method, date]:
    """Of each method that has made a record there, up to the scope's last day."""
    ever = replace(scope.of_all_damage, since=date.min)
    sql = f"SELECT method, min(day) FROM tallies WHERE {ever.of_tallies} GROUP BY 1"
    return {method: date.fromordinal(day) for method, day in ever.ask(connection, sql).all()}


def labels_seen(connection: sa.Connection) -> list[str]:
    """Steps along the key from one label to the next, and so reads a row for each."""
    sql = """WITH RECURSIVE seen(name) AS (
        SELECT '' UNION ALL SELECT (SELECT min(label) FROM tallies WHERE label > name) FROM seen WHERE name IS NOT NULL
    ) SELECT name FROM seen WHERE name > ''"""
    return list(ask(connection, sql).scalars())
