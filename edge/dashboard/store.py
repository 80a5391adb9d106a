"""Writing what nodes send. Every record is stored once, however often it comes."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from edge.clock import WRONG_BY_S
from edge.dashboard import schema
from edge.dashboard.records import ClockCorrection, Coverage, Envelope, Finding, Sighting

Row = dict[str, Any]
Kind = TypeVar("Kind", bound=Envelope)
Arrivals = Sequence[tuple[Envelope, bytes]]  # each with its picture, which may be empty
NOWHERE = dict.fromkeys(("lat", "lon", "accuracy_m", "heading"))
AS_SENT = ("id", "node", "camera", "kind", "model", "clock_ok", "row", "source", "frame", "run", "boot", "mono_ms")
BOX_COLUMNS = [f"{box}_{part}" for box in ("box", "crop") for part in "xywh"]


class Store:
    """Each method is one transaction."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        with engine.connect() as connection:
            self.id: str = connection.execute(sa.select(schema.identity.c.id)).scalar_one()

    def receipt(self, node: str, outbox: str) -> int:
        with self._engine.connect() as connection:
            return connection.scalar(sa.select(schema.receipts.c.receipt).filter_by(node=node, outbox=outbox)) or 0

    def add(self, node: str, outbox: str, arrivals: Arrivals) -> int:
        """The batch's receipt, once it has committed."""
        receipts = schema.receipts
        counted = insert(receipts).values(node=node, outbox=outbox, receipt=1)
        with self._engine.begin() as connection:
            # A write comes first, so that the transaction never has to turn from a reader into a writer.
            connection.execute(counted.on_conflict_do_update(set_={"receipt": receipts.c.receipt + 1}))
            _add_findings(connection, _of_kind(Finding, arrivals))
            _add_coverage(connection, _of_kind(Coverage, arrivals))
            _choose_analyses(connection, [record for record, _ in _of_kind(Sighting, arrivals)])
            for correction, _ in _of_kind(ClockCorrection, arrivals):
                _correct_clock(connection, correction)
            _note_seen(connection, {(record.node, record.camera): None for record, _ in arrivals})
            return connection.execute(sa.select(receipts.c.receipt).filter_by(node=node, outbox=outbox)).scalar_one()

    def note_statuses(self, statuses: dict[tuple[str, str], str | None]) -> None:
        with self._engine.begin() as connection:
            _note_seen(connection, statuses)


def _now_ms() -> int:
    return round(datetime.now(timezone.utc).timestamp() * 1000)


def _of_kind(kind: type[Kind], arrivals: Arrivals) -> list[tuple[Kind, bytes]]:
    return [(record, picture) for record, picture in arrivals if isinstance(record, kind)]


def _insert(connection: sa.Connection, table: sa.Table, rows: list[Row], on_conflict: str = "IGNORE") -> None:
    """Straight to the driver: SQLAlchemy's handling of each value would halve the rate."""
    if rows:
        names, marks = ", ".join(f'"{name}"' for name in rows[0]), ", ".join("?" * len(rows[0]))
        sql = f"INSERT OR {on_conflict} INTO {table.name} ({names}) VALUES ({marks})"
        connection.exec_driver_sql(sql, [tuple(row.values()) for row in rows])


def _rows(connection: sa.Connection, records: Iterable[Sighting]) -> list[Row]:
    rows, received_ms, offsets = [], _now_ms(), schema.clock_offsets
    known: dict[tuple[str, str], float | None] = {}
    for record in records:
        row = {name: getattr(record, name) for name in AS_SENT} | (
            vars(record.position) if record.position else NOWHERE
        )
        row |= {"time_ms": record.time_ms, "received_ms": received_ms, "superseded": False}
        row |= {"recording": record.recording, "analysis": record.analysis}
        if record.boot and not record.clock_ok:  # its correction may have overtaken it
            if (key := (record.node, record.boot)) not in known:
                known[key] = connection.scalar(sa.select(offsets.c.offset_ms).filter_by(node=key[0], boot=key[1]))
            if (offset_ms := known[key]) is not None:
                row |= {"time_ms": round(record.mono_ms + offset_ms), "clock_ok": True}
        rows.append(row)
    return rows


def _add_findings(connection: sa.Connection, arrivals: list[tuple[Finding, bytes]]) -> None:
    """Only the node that made a finding can revise it."""
    table = schema.findings
    asked = sa.select(table.c.id, table.c.node, table.c.revision).where(table.c.id.in_([one.id for one, _ in arrivals]))
    stored = {found.id: (found.node, found.revision) for found in connection.execute(asked)}
    pictures: dict[str, bytes] = {}
    latest, new, missing = dict(stored), {}, {}
    for finding, picture in arrivals:
        node, revision = latest.get(finding.id, (finding.node, -1))
        if node == finding.node and revision < finding.revision:
            latest[finding.id], new[finding.id] = (node, finding.revision), finding
            pictures |= {finding.id: picture} if picture else {}
        elif node == finding.node and picture:  # the first copy may have lost its picture to the quota
            missing[finding.id] = picture
    rows = _rows(connection, new.values())
    for row, finding in zip(rows, new.values(), strict=True):
        row |= {name: getattr(finding, name) for name in ("revision", "status", "label", "confidence", "looks")}
        row |= zip(BOX_COLUMNS, (*finding.box, *finding.crop), strict=True)
    _insert(connection, table, [row for row in rows if row["id"] not in stored])
    if revised := [row | {"revised": row["id"]} for row in rows if row["id"] in stored]:
        connection.execute(table.update().where(table.c.id == sa.bindparam("revised")), revised)
    for found, on_conflict in ((pictures, "REPLACE"), (missing, "IGNORE")):
        _insert(
            connection, schema.pictures, [{"record_id": id, "jpeg": jpeg} for id, jpeg in found.items()], on_conflict
        )
    links = [{"finding_id": finding.id, "view_id": view} for finding in new.values() for view in finding.views]
    _insert(connection, schema.finding_views, links)


def _add_coverage(connection: sa.Connection, arrivals: list[tuple[Coverage, bytes]]) -> None:
    table = schema.coverage
    stored = set(connection.scalars(sa.select(table.c.id).where(table.c.id.in_([one.id for one, _ in arrivals]))))
    new = {one.id: (one, picture) for one, picture in reversed(arrivals) if one.id not in stored}
    stretches = [one for one, _ in reversed(new.values())]
    damaged = [(one.id, view) for one in stretches for view in one.damaged]
    counts = [{"coverage_id": one.id, **vars(views)} for one in stretches for views in one.views]
    views = [{"id": view.id, "coverage_id": id, "status": view.status, "label": view.label} for id, view in damaged]
    links = [{"finding_id": finding, "view_id": view.id} for _, view in damaged for finding in view.findings]
    _insert(connection, table, _rows(connection, stretches))
    _insert(connection, schema.view_counts, counts)
    _insert(connection, schema.damaged_views, views)
    _insert(connection, schema.finding_views, links)
    _insert(connection, schema.pictures, [{"record_id": id, "jpeg": jpeg} for id, (_, jpeg) in new.items() if jpeg])


def _choose_analyses(connection: sa.Connection, records: list[Sighting]) -> None:
    """A file that was processed in more than one way counts once: in the way that arrived last."""
    table, sent = (
        schema.recordings,
        {(one.recording, one.analysis) for one in records if one.recording and one.analysis},
    )
    last = {one.recording: one.analysis for one in records if one.recording and one.analysis}
    before = connection.execute(sa.select(table.c.id, table.c.analysis).where(table.c.id.in_(last))).all()
    changed = {recording for recording, analysis in (*before, *sent) if analysis != last[recording]}
    _insert(connection, table, [{"id": id, "analysis": analysis} for id, analysis in last.items()], "REPLACE")
    for counted in (schema.findings, schema.coverage) if changed else ():
        marking = counted.update().where(counted.c.recording == sa.bindparam("file"))
        marking = marking.values(superseded=counted.c.analysis != sa.bindparam("last"))
        connection.execute(marking, [{"file": recording, "last": last[recording]} for recording in changed])


def _correct_clock(connection: sa.Connection, correction: ClockCorrection) -> None:
    """Put right what was marked in that boot, and what that run had taken for true from a clock that was behind."""
    if not correction.clock_ok:
        return
    boot, offset_ms = {"node": correction.node, "boot": correction.boot}, correction.time_ms - correction.mono_ms
    _insert(connection, schema.clock_offsets, [boot | {"offset_ms": offset_ms}], "REPLACE")
    for table in (schema.findings, schema.coverage):
        true_ms = sa.cast(table.c.mono_ms + offset_ms + 0.5, sa.Integer)
        is_behind = (table.c.run == correction.run) & (table.c.time_ms < true_ms - WRONG_BY_S * 1000)
        wrong = table.update().filter_by(**boot).where(~table.c.clock_ok | is_behind)
        connection.execute(wrong.values(time_ms=true_ms, clock_ok=True))


def _note_seen(connection: sa.Connection, statuses: dict[tuple[str, str], str | None]) -> None:
    now_ms, seen = _now_ms(), insert(schema.nodes)
    latest = {"last_seen_ms": now_ms, "status": sa.func.coalesce(seen.excluded.status, schema.nodes.c.status)}
    rows = [
        {"node": node, "camera": camera, "first_seen_ms": now_ms, "last_seen_ms": now_ms, "status": status}
        for (node, camera), status in statuses.items()
    ]
    if rows:
        connection.execute(seen.on_conflict_do_update(set_=latest), rows)
