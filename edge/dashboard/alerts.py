"""Alerts: a block's patrol incidence has reached a threshold that the estate set."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import Field

from edge.clock import now_ms
from edge.dashboard import schema
from edge.dashboard.database import Row, ask, insert_rows
from edge.dashboard.estate import Form, MissingError
from edge.dashboard.figures.ranking import block_figures, period_ending
from edge.dashboard.figures.scope import first_days
from edge.dashboard.filing import Filing
from edge.dashboard.methods import Method, newest
from edge.dashboard.store import Store

DAY_MS = 86_400_000

Key = tuple[int, str, Method | None]  # block, label and method


class Threshold(Form):
    label: Annotated[str, Field(max_length=255)] = ""  # empty for all damage
    percent: Annotated[float, Field(gt=0, le=100)]
    min_count: Annotated[int, Field(ge=1, le=1_000_000)]  # of damaged views
    confirmed: bool = True  # one that was set for the figures of an earlier method raises nothing until it is


@dataclass(frozen=True)
class Alert:
    id: str
    state: Literal["raised", "acknowledged", "ended"]
    block: int
    block_name: str | None
    label: str | None
    threshold_percent: float
    damaged: int  # as when it was raised
    views: int
    raised: datetime
    method: Method


def thresholds(connection: sa.Connection) -> list[Threshold]:
    return [Threshold(**row._asdict()) for row in ask(connection, "SELECT * FROM thresholds ORDER BY label")]


def set_threshold(store: Store, threshold: Threshold) -> None:
    with store.writing() as connection:
        insert_rows(connection, schema.thresholds, [vars(threshold)], "REPLACE")


def remove_threshold(store: Store, label: str) -> None:
    with store.writing() as connection:
        if not ask(connection, "DELETE FROM thresholds WHERE label = :label", label=label).rowcount:
            raise MissingError("there is no such threshold")


def acknowledge(store: Store, id: str) -> None:
    with store.writing() as connection:
        sql = "UPDATE alerts SET acknowledged_ms = coalesce(acknowledged_ms, :now) WHERE id = :id"
        if not ask(connection, sql, id=id, now=now_ms()).rowcount:
            raise MissingError("there is no such alert")


def open_alerts(connection: sa.Connection, filing: Filing) -> list[Alert]:
    """The worst first, and those that were acknowledged last."""
    sql = "SELECT * FROM alerts WHERE ended_ms IS NULL ORDER BY acknowledged_ms IS NOT NULL, 1.0 * damaged / views DESC"
    return [
        Alert(
            *(row.id, "acknowledged" if row.acknowledged_ms else "raised", row.block, filing.name_of(row.block)),
            *(row.label or None, row.percent, row.damaged, row.views),
            raised=filing.estate.time_at(row.raised_ms),
            method=row.method,
        )
        for row in ask(connection, sql).all()
    ]


def update_alerts(store: Store) -> None:
    """One that comes back within a period of its end is the same alert, so a figure at the line does not nag."""
    filing, now = store.filing, now_ms()
    with store.reading() as connection:
        over, may_be_raised = _over_threshold(connection, filing)
        sql = "SELECT * FROM alerts WHERE ended_ms IS NULL OR ended_ms > :since ORDER BY raised_ms"
        recent = ask(connection, sql, since=now - filing.estate.period_days * DAY_MS)
        known = {(row.block, row.label, row.method): row for row in recent}
    # What is open runs its course, so an upgrade takes no alert from an estate that has yet to read it.
    over = {key: row for key, row in over.items() if key in may_be_raised or (key in known and not known[key].ended_ms)}
    new = [{"id": str(uuid.uuid4()), "raised_ms": now, **row} for key, row in over.items() if key not in known]
    turned = [
        (None if key in over else now, row.id) for key, row in known.items() if (key in over) == bool(row.ended_ms)
    ]
    if new or turned:
        with store.writing() as connection:
            insert_rows(connection, schema.alerts, new)
            for ended_ms, id in turned:
                ask(connection, "UPDATE alerts SET ended_ms = :ended_ms WHERE id = :id", ended_ms=ended_ms, id=id)


def _over_threshold(connection: sa.Connection, filing: Filing) -> tuple[dict[Key, Row], set[Key]]:
    """Also those among them that may be raised: by a confirmed threshold, on the newest method that has patrolled."""
    over, may_be_raised, rules = {}, set(), thresholds(connection)
    method = newest(first_days(connection, period_ending(filing, None))) if rules else None
    for rule in rules:
        for block, figure in block_figures(connection, filing, period_ending(filing, None, label=rule.label)).items():
            share = figure.reviewed
            if block and share and share.damaged >= max(rule.min_count, rule.percent * share.views / 100 - 1e-9):
                key = block, rule.label, figure.method
                counts = {"damaged": share.damaged, "views": share.views, "method": figure.method}
                over[key] = {"block": block, "label": rule.label, "percent": rule.percent, **counts}
                if rule.confirmed and figure.method == method:
                    may_be_raised.add(key)
    return over, may_be_raised
