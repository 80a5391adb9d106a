"""Findings one by one."""

import json
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from edge.dashboard.answers import IS_DAMAGE
from edge.dashboard.database import ask
from edge.dashboard.estate import MissingError
from edge.dashboard.figures.scope import Scope
from edge.dashboard.filing import Filing
from edge.dashboard.methods import Method

AS_STORED = (
    *("id", "answer", "confidence", "reviewed", "lat", "lon", "row", "node", "camera", "kind", "model"),
    *("method", "area_px", "track"),
)
IS_WANTED = f"{IS_DAMAGE} AND :label IN ('', coalesce(reviewed, answer))"
BUSY_DAY = 500  # findings. Past this, going back through the day is quicker than sorting it


@dataclass(frozen=True)
class Guess:
    label: str
    probability: float


@dataclass(frozen=True)
class Finding:
    id: str
    time: datetime  # in the estate's zone
    clock_ok: bool
    answer: str  # the model's
    confidence: float | None
    reviewed: str | None  # a person's
    lat: float | None
    lon: float | None
    block: int | None
    block_name: str | None
    row: str | None
    node: str
    camera: str
    kind: str
    model: str
    has_photo: bool
    has_overlay: bool
    method: Method
    area_px: int | None
    track: int | None
    box: tuple[int, ...]  # of the damage, in the frame
    crop: tuple[int, ...]  # what the photo shows of the frame
    candidates: tuple[Guess, ...]


def findings_where(connection: sa.Connection, filing: Filing, scope: Scope, choice: str, **more: Any) -> list[Finding]:
    """`choice` is a query for their `n`, in the order wanted."""
    numbers = list(scope.ask(connection, choice, **more).scalars())
    sql = """SELECT findings.*, damage_map IS NOT NULL AS has_overlay
        FROM json_each(:numbers) CROSS JOIN findings ON n = value LEFT JOIN pictures ON finding = n ORDER BY key"""
    return [
        Finding(
            **{name: getattr(row, name) for name in AS_STORED},
            box=(row.box_x, row.box_y, row.box_w, row.box_h),
            crop=(row.crop_x, row.crop_y, row.crop_w, row.crop_h),
            time=filing.estate.time_at(row.time_ms),
            clock_ok=bool(row.clock_ok),
            block=row.block or None,
            block_name=filing.name_of(row.block),
            has_photo=row.picture_bytes > 0,
            has_overlay=bool(row.has_overlay),
            candidates=tuple(Guess(**one) for one in json.loads(row.candidates or "[]")),
        )
        for row in ask(connection, sql, numbers=numbers).all()
    ]


def finding_named(connection: sa.Connection, filing: Filing, id: str) -> Finding:
    if not (found := findings_where(connection, filing, Scope(), "SELECT n FROM findings WHERE id = :id", id=id)):
        raise MissingError("there is no such finding")
    return found[0]


def sampled_findings(connection: sa.Connection, filing: Filing, scope: Scope, count: int, limit: int) -> list[Finding]:
    """From all along the way, where there are `count`: on badly hit canopy the newest lie within a few metres."""
    choice = f"""SELECT n FROM {scope.records_in("findings", "findings > 0")} AND n % :step = 0 AND {IS_WANTED}
        ORDER BY day DESC, time_ms DESC, n DESC LIMIT :limit"""
    step = count // limit
    found = findings_where(connection, filing, scope, choice, step=step, limit=limit) if step > 1 else []
    return found or newest_findings(connection, filing, scope, limit)


def newest_findings(
    connection: sa.Connection, filing: Filing, scope: Scope, limit: int, skip: int = 0
) -> list[Finding]:
    """Those that are damage once reviews are counted. Only the days that can hold the newest are read."""
    sql = f"SELECT day, sum(findings) FROM tallies WHERE {scope.of_tallies} AND findings > 0 GROUP BY 1"
    days = sorted(scope.ask(connection, sql).all(), reverse=True)
    if days and days[0][1] > BUSY_DAY and scope.block is scope.squares is None:
        last = date.fromordinal(days[0][0])
        hours = [1000 * datetime.combine(last, end, filing.estate.zone).timestamp() for end in (time.min, time.max)]
        choice = f"""SELECT n FROM findings INDEXED BY ix_findings_time_ms WHERE time_ms BETWEEN :first AND :last
            AND NOT superseded AND {scope.of_records} AND {IS_WANTED}
            ORDER BY time_ms DESC, n DESC LIMIT :limit OFFSET :skip"""
        given = {"first": hours[0], "last": hours[1], "limit": limit, "skip": skip}
        found = findings_where(connection, filing, replace(scope, since=last, until=last), choice, **given)
        if len(found) == limit:  # or the rest are of earlier days, or have no true time
            return found
    for (day, _), count in zip(days, accumulate(count for _, count in days), strict=True):
        if count >= limit + skip:
            scope = replace(scope, since=date.fromordinal(day))
            break
    choice = f"""SELECT n FROM {scope.records_in("findings", "findings > 0")} AND {IS_WANTED}
        ORDER BY day DESC, time_ms DESC, n DESC LIMIT :limit OFFSET :skip"""
    return findings_where(connection, filing, scope, choice, limit=limit, skip=skip)
