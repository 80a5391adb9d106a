"""Writing what nodes send. Every record is stored once, however often it comes."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count
from operator import attrgetter
from typing import TypeVar

import sqlalchemy as sa

from edge.clock import WRONG_BY_S, now_ms
from edge.dashboard import schema
from edge.dashboard.answers import HEALTHY, UNKNOWN, answer_of
from edge.dashboard.database import Row, ask, insert_rows
from edge.dashboard.filing import NO_BLOCK, NO_SQUARE, Filing
from edge.dashboard.records import ClockCorrection, Coverage, Envelope, Finding, Sighting
from edge.dashboard.tallies import recounting, stretches_of

Kind = TypeVar("Kind", bound=Envelope)
Arrivals = Sequence[tuple[Envelope, bytes]]  # each with its picture, which may be empty
NOWHERE = dict.fromkeys(("lat", "lon", "accuracy_m", "heading"))
AS_SENT = (
    *("id", "node", "camera", "kind", "model", "clock_ok", "row", "source", "frame", "run", "boot", "mono_ms"),
    *("time_ms", "recording", "analysis", "method"),
)
BOX_COLUMNS = [f"{box}_{part}" for box in ("box", "crop") for part in "xywh"]
AS_A_SAMPLE = {"revision": 0, "status": HEALTHY, "label": HEALTHY, "answer": HEALTHY, "looks": 1}
RECORD_TABLES = {"stretches": "coverage", "findings": "findings"}  # by their names in `recounting`
FILED_BY = "n, node, run, row, recording, time_ms, clock_ok, received_ms, lat, lon, day, square, block"


def add_records(connection: sa.Connection, filing: Filing, arrivals: Arrivals) -> None:
    _add_findings(connection, filing, _of_kind(Finding, arrivals))
    _add_coverage(connection, filing, _of_kind(Coverage, arrivals))
    _choose_analyses(connection, [record for record, _ in _of_kind(Sighting, arrivals)])
    for correction, _ in _of_kind(ClockCorrection, arrivals):
        _correct_clock(connection, filing, correction)


def refile(connection: sa.Connection, filing: Filing, part: str, numbers: Sequence[int]) -> None:
    """Count these `stretches` or `findings` under the day and block that they belong to now."""
    table = RECORD_TABLES[part]
    sql = f"SELECT {FILED_BY} FROM {table} WHERE n IN (SELECT value FROM json_each(:numbers))"
    before = ask(connection, sql, numbers=list(numbers)).all()
    filing.file(after := [row._asdict() for row in before])
    pairs = zip(before, after, strict=True)
    if moved := [new for old, new in pairs if (old.day, old.block) != (new["day"], new["block"])]:
        _follow_assignments(connection, moved)
        with recounting(connection, **{part: [row["n"] for row in moved]}):
            sql = f"UPDATE {table} SET day = ?, block = ? WHERE n = ?"
            connection.exec_driver_sql(sql, [(row["day"], row["block"], row["n"]) for row in moved])


def _of_kind(kind: type[Kind], arrivals: Arrivals) -> list[tuple[Kind, bytes]]:
    return [(record, picture) for record, picture in arrivals if isinstance(record, kind)]


def _next_numbers(connection: sa.Connection, table: str) -> "count[int]":
    return count(ask(connection, f"SELECT coalesce(max(n), 0) + 1 FROM {table}").scalar_one())


def _stored(connection: sa.Connection, table: str, columns: str, records: Iterable[Envelope]) -> dict[str, Row]:
    sql = f"SELECT id, {columns} FROM {table} WHERE id IN (SELECT value FROM json_each(:ids))"
    return {row.id: row._asdict() for row in ask(connection, sql, ids=[record.id for record in records])}


def _rows(connection: sa.Connection, filing: Filing, records: Iterable[Sighting]) -> list[Row]:
    rows, as_sent = [], attrgetter(*AS_SENT)
    as_new = {"received_ms": now_ms(), "superseded": False, "block": NO_BLOCK}
    known: dict[tuple[str, str], float | None] = {}
    for record in records:
        row = dict(zip(AS_SENT, as_sent(record), strict=True), **as_new)
        row |= vars(record.position) if record.position else NOWHERE
        if record.boot and not record.clock_ok:  # its correction may have overtaken it
            if (key := (record.node, record.boot)) not in known:
                sql = "SELECT offset_ms FROM clock_offsets WHERE node = :node AND boot = :boot"
                known[key] = ask(connection, sql, node=record.node, boot=record.boot).scalar()
            if (offset_ms := known[key]) is not None:
                row |= {"time_ms": round(record.mono_ms + offset_ms), "clock_ok": True}
        rows.append(row)
    filing.file(rows)
    _follow_assignments(connection, rows)
    return rows


def _follow_assignments(connection: sa.Connection, rows: list[Row]) -> None:
    """Those with no position join the block that a person gave to their pass, or else to their file in another run."""
    # A block that came with one file says nothing of the other files in the pass.
    of_pass = """INDEXED BY ix_{table}_square WHERE day = :day AND node = :node AND run = :run AND NOT EXISTS (
        SELECT 1 FROM coverage INDEXED BY ix_coverage_recording
        WHERE recording = one.recording AND block = one.block AND run != one.run AND received_ms <= one.received_ms
    )"""
    of_file = "INDEXED BY ix_{table}_recording WHERE recording = :recording"

    @cache
    def block_of(records: str, **given: object) -> int:
        """The newest speaks for them all, since they are assigned together."""
        for table in RECORD_TABLES.values():
            sql = f"""SELECT block FROM {table} AS one {records.format(table=table)}
                AND square = {NO_SQUARE} AND row IS :row ORDER BY n DESC LIMIT 1"""
            if (block := ask(connection, sql, **given).scalar()) is not None:
                return block
        return NO_BLOCK

    for row in rows:
        if (row["square"], row["block"]) == (NO_SQUARE, NO_BLOCK):
            row["block"] = block_of(of_pass, **{name: row[name] for name in ("node", "run", "row", "day")})
            if row["block"] == NO_BLOCK and row["recording"]:
                row["block"] = block_of(of_file, recording=row["recording"], row=row["row"])


def _add_findings(connection: sa.Connection, filing: Filing, arrivals: list[tuple[Finding, bytes]]) -> None:
    """Only the node that made a finding can revise it. A revision leaves a person's review and block as they are."""
    if not arrivals:
        return
    stored = _stored(connection, "findings", "n, node, revision, picture_bytes, block", (one for one, _ in arrivals))
    latest, new, pictured, numbers = dict(stored), {}, {}, _next_numbers(connection, "findings")
    for finding, picture in arrivals:
        if finding.id not in latest:
            latest[finding.id] = {"n": next(numbers), "node": finding.node, "revision": -1, "picture_bytes": 0}
        if (known := latest[finding.id])["node"] != finding.node:
            continue
        # An earlier copy may have lost its picture to the node's quota.
        if picture and (known["revision"] < finding.revision or not known["picture_bytes"]):
            damage_map = bytes(finding.damage_map) if finding.damage_map else None
            pictured[finding.id] = {"finding": known["n"], "damage_map": damage_map, "jpeg": picture}
            known["picture_bytes"] = len(picture)
        if known["revision"] < finding.revision:
            known["revision"], new[finding.id] = finding.revision, finding
    rows = _rows(connection, filing, new.values())
    for row, finding in zip(rows, new.values(), strict=True):
        row |= {name: latest[finding.id][name] for name in ("n", "revision", "picture_bytes")}
        row |= {"status": finding.status, "label": finding.label, "answer": answer_of(finding.status, finding.label)}
        row |= {name: getattr(finding, name) for name in ("confidence", "looks", "area_px", "track")}
        guesses = [vars(one) for one in finding.candidates]
        row["candidates"] = json.dumps(guesses, ensure_ascii=False, separators=(",", ":")) if guesses else None
        row |= zip(BOX_COLUMNS, (*finding.box, *finding.crop), strict=True)
        if finding.id in stored and not finding.position and stored[finding.id]["block"] > NO_BLOCK:
            row["block"] = stored[finding.id]["block"]
    links = [{"finding_id": finding.id, "view_id": view} for finding in new.values() for view in finding.views]
    insert_rows(connection, schema.finding_views, links)
    with recounting(connection, _reviewed_stretches(connection, list(new), stored), [row["n"] for row in rows]):
        insert_rows(connection, schema.findings, [row for row in rows if row["id"] not in stored])
        if revised := [row | {"revised": row["id"]} for row in rows if row["id"] in stored]:
            connection.execute(schema.findings.update().where(schema.findings.c.id == sa.bindparam("revised")), revised)
    insert_rows(connection, schema.pictures, list(pictured.values()), "REPLACE")
    if late := [(len(row["jpeg"]), row["finding"]) for id, row in pictured.items() if id in stored]:
        connection.exec_driver_sql("UPDATE findings SET picture_bytes = ? WHERE n = ?", late)


def _reviewed_stretches(connection: sa.Connection, ids: list[str], stored: dict[str, Row]) -> list[int]:
    """Those in which the arrival of these findings can change what a review has settled."""
    sql = """SELECT stretch FROM finding_views CROSS JOIN single_views ON id = view_id
        WHERE finding_id IN (SELECT value FROM json_each(:ids)) AND reviewed IS NOT NULL"""
    revised = [id for id in ids if id in stored]
    return [*ask(connection, sql, ids=ids).scalars(), *(stretches_of(connection, revised) if revised else ())]


def _add_coverage(connection: sa.Connection, filing: Filing, arrivals: list[tuple[Coverage, bytes]]) -> None:
    if not arrivals:
        return
    stored = _stored(connection, "coverage", "n", (one for one, _ in arrivals))
    new: dict[str, tuple[Coverage, bytes]] = {}
    for stretch, picture in arrivals:
        if stretch.id not in stored:
            new.setdefault(stretch.id, (stretch, picture))
    rows = _rows(connection, filing, (stretch for stretch, _ in new.values()))
    stretches, counts, views, links, samples = [], [], [], [], []
    for number, row, (stretch, picture) in zip(_next_numbers(connection, "coverage"), rows, new.values(), strict=False):
        row["n"] = number
        stretches.append(row | {name: getattr(stretch, name) for name in schema.AREAS})
        answers: Counter[tuple[str, str]] = Counter()
        for alike in stretch.views:
            answer = answer_of(alike.status, alike.label)
            answers[answer, UNKNOWN if answer == UNKNOWN else alike.status] += alike.count
        counts += [{"stretch": number, "answer": key[0], "status": key[1], "count": n} for key, n in answers.items()]
        for view in stretch.damaged:
            views.append({"id": view.id, "stretch": number, "answer": answer_of(view.status, view.label)})
            links += [{"finding_id": finding, "view_id": view.id} for finding in view.findings]
        if picture:
            views.append({"id": stretch.id, "stretch": number, "answer": HEALTHY})
            links.append({"finding_id": stretch.id, "view_id": stretch.id})
            samples.append((row, picture))
    with recounting(connection, [row["n"] for row in rows]):
        insert_rows(connection, schema.coverage, stretches)
        insert_rows(connection, schema.view_counts, counts)
        insert_rows(connection, schema.single_views, views)
        insert_rows(connection, schema.finding_views, links)
    if samples:
        _add_samples(connection, samples)


def _add_samples(connection: sa.Connection, samples: list[tuple[Row, bytes]]) -> None:
    numbered = list(zip(_next_numbers(connection, "findings"), samples, strict=False))
    own = AS_A_SAMPLE | dict.fromkeys(BOX_COLUMNS, 0)
    rows = [row | own | {"n": n, "picture_bytes": len(picture)} for n, (row, picture) in numbered]
    insert_rows(connection, schema.findings, rows)
    insert_rows(connection, schema.pictures, [{"finding": n, "jpeg": jpeg} for n, (_, jpeg) in numbered], "REPLACE")


def _choose_analyses(connection: sa.Connection, records: list[Sighting]) -> None:
    """A file that was processed in more than one way counts once: in the way that arrived last."""
    sent = [(one.recording, one.analysis) for one in records if one.recording and one.analysis]
    if not (last := dict(sent)):
        return
    sql = "SELECT id, analysis FROM recordings WHERE id IN (SELECT value FROM json_each(:ids))"
    before = ask(connection, sql, ids=list(last)).all()
    insert_rows(connection, schema.recordings, [{"id": id, "analysis": way} for id, way in last.items()], "REPLACE")
    for recording in {recording for recording, analysis in (*before, *sent) if analysis != last[recording]}:
        for part, table in RECORD_TABLES.items():
            wrong = "recording = :recording AND superseded != (analysis IS NOT :last)"
            given = {"recording": recording, "last": last[recording]}
            with recounting(
                connection, **{part: ask(connection, f"SELECT n FROM {table} WHERE {wrong}", **given).scalars()}
            ):
                ask(connection, f"UPDATE {table} SET superseded = NOT superseded WHERE {wrong}", **given)


def _correct_clock(connection: sa.Connection, filing: Filing, correction: ClockCorrection) -> None:
    """Put right what was marked in that boot, and what that run had taken for true from a clock that was behind."""
    if not correction.clock_ok:
        return
    boot = {"node": correction.node, "boot": correction.boot, "offset_ms": correction.time_ms - correction.mono_ms}
    insert_rows(connection, schema.clock_offsets, [boot], "REPLACE")
    true_ms = "CAST(mono_ms + :offset_ms + 0.5 AS INTEGER)"
    is_behind = f"run = :run AND time_ms < {true_ms} - {WRONG_BY_S * 1000}"
    for part, table in RECORD_TABLES.items():
        sql = f"""UPDATE {table} SET time_ms = {true_ms}, clock_ok = 1
            WHERE boot = :boot AND node = :node AND (NOT clock_ok OR {is_behind}) RETURNING n"""
        refile(connection, filing, part, ask(connection, sql, run=correction.run, **boot).scalars().all())
