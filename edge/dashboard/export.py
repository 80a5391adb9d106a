"""The dashboard's records as files for spreadsheets and maps. Each is written as it is read."""

import csv
import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count, islice
from typing import IO, Any

import sqlalchemy as sa

from edge.clock import time_at, time_text
from edge.dashboard.answers import HEALTHY, IS_DAMAGE
from edge.dashboard.database import ask
from edge.dashboard.figures.incidence import Share
from edge.dashboard.figures.ranking import Order, rank_blocks
from edge.dashboard.figures.scope import Scope, Seen
from edge.dashboard.filing import Filing

PLACE = "lat, lon, accuracy_m, heading, row, node, camera, kind, model, clock_ok, source, frame"
IS_FINDING = f"(answer != '{HEALTHY}' OR {IS_DAMAGE})"  # a sample is one once a reviewer has seen damage on it
# Only on one of a stretch's rows, so that a spreadsheet's sum is right.
IS_FIRST_ROW = "answer = (SELECT min(answer) FROM view_counts WHERE stretch = n)"
AREAS = ", ".join(f"iif({IS_FIRST_ROW}, {name}, NULL) AS {name}" for name in ("damaged_px", "viewed_px"))
# What follows each record's time, day, block and id; and where that is found.
QUERIES = {
    "findings": (
        f"status, label, confidence, reviewed, looks, {PLACE}, box_x, box_y, box_w, box_h, "
        "method, area_px, track, candidates",
        f"findings INDEXED BY ix_findings_time_ms WHERE {IS_FINDING} AND :label IN ('', coalesce(reviewed, answer))",
    ),
    "coverage": (
        f"status, iif(status IN ('diseased', '{HEALTHY}'), answer, NULL) AS label, count AS views, {PLACE}, "
        f"method, {AREAS}",
        "coverage INDEXED BY ix_coverage_time_ms CROSS JOIN view_counts WHERE stretch = n",
    ),
}
SHARE = ("views", "damaged", "incidence", "low", "high")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
SHEET_ROWS = 1_048_575  # Excel's limit, less the heading
ROWS_AT_ONCE, PIECE_BYTES = 500, 1 << 18


@dataclass(frozen=True)
class Table:
    name: str
    heading: list[str]
    rows: Iterable[Sequence[Any]]
    outlines: Iterable[Any] | None = None  # one for each row, where the rows have no `lat` and `lon`


def record_table(connection: sa.Connection, filing: Filing, name: str, scope: Scope) -> Table:
    """By time. Coverage has a row for each status and label in each stretch."""
    columns, source = QUERIES[name]
    sql = f"SELECT time_ms, id, day, block, {columns} FROM {source} AND NOT superseded AND {scope.of_records}"
    found = scope.ask(connection, f"{sql} ORDER BY time_ms, n")
    heading = ["time", *list(found.keys())[1:]]
    flag = heading.index("clock_ok")

    def rows() -> Iterator[Sequence[Any]]:
        for stored in found:
            row: list[Any] = [time_text(time_at(stored[0])), *stored[1:]]
            row[2:4], row[flag] = (str(date.fromordinal(row[2])), filing.name_of(row[3])), bool(row[flag])
            yield row

    return Table(name, heading, rows())


def block_table(connection: sa.Connection, filing: Filing, scope: Scope, order: Order = "incidence") -> Table:
    """As on the pages, a poorly seen block has its counts and its interval, but no incidence."""

    def cells(share: Share | None, seen: Seen) -> list[float | None]:
        if not share:
            return [0, 0, None, None, None]
        return [None if name == "incidence" and seen != "seen" else round(getattr(share, name), 5) for name in SHARE]

    blocks = rank_blocks(connection, filing, scope, order).blocks
    heading = ["block", "since", "until", "kind", "label", "seen", *SHARE, *(f"raw_{name}" for name in SHARE)]
    heading += ["share_reviewed", "change", "change_low", "change_high", "findings", "unusable_views", "last_visit"]
    heading += ["method", "method_before", "views_left_out", "damaged_area"]
    rows = [
        [
            *(row.name, str(scope.since), str(scope.until), scope.kind, scope.label or None, row.now.seen),
            *cells(row.now.reviewed, row.now.seen),
            *cells(row.now.raw, row.now.seen),
            row.now.share_reviewed and round(row.now.share_reviewed, 5),
            *([round(part, 5) for part in vars(row.change).values()] if row.change else [None] * 3),
            *(row.now.findings, row.now.unusable, row.last_visit and str(row.last_visit)),
            *(row.now.method, row.before.method, row.now.views_left_out),
            row.now.damaged_area and round(row.now.damaged_area, 6),
        ]
        for row in blocks
    ]
    return Table("blocks", heading, rows, (filing.outline_of(row.block) for row in blocks))


def encoded(table: Table, form: str, for_excel: bool = True) -> Iterator[bytes]:
    if form == "xlsx":
        return through_a_file(lambda file: _write_xlsx(table, file))
    return _csv(table, for_excel) if form == "csv" else _geojson(table)


def through_a_file(write: Callable[[IO[bytes]], None]) -> Iterator[bytes]:
    """For zip files, whose writers go back over what they wrote."""
    with tempfile.TemporaryFile() as file:
        write(file)
        file.seek(0)
        yield from iter(lambda: file.read(PIECE_BYTES), b"")


def evidence_photos(connection: sa.Connection) -> Iterator[tuple[str, bytes]]:
    """Each finding's, with a file's name."""
    sql = f"SELECT id, jpeg FROM findings JOIN pictures ON finding = n WHERE NOT superseded AND {IS_FINDING}"
    return ((f"{id}.jpg", jpeg) for id, jpeg in ask(connection, sql))


def _in_batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(rows)
    return iter(lambda: list(islice(remaining, ROWS_AT_ONCE)), [])


def _csv(table: Table, for_excel: bool) -> Iterator[bytes]:
    """Excel needs a byte order mark to read any script but its own."""
    yield (",".join(table.heading) + "\r\n").encode("utf-8-sig" if for_excel else "utf-8")
    for rows in _in_batches(table.rows):
        text = io.StringIO()
        csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        yield text.getvalue().encode()


def _geojson(table: Table) -> Iterator[bytes]:
    outlines = iter(table.outlines) if table.outlines else None

    def feature(row: Sequence[Any]) -> str:
        properties = dict(zip(table.heading, row, strict=True))
        if outlines:
            geometry = outline.__geo_interface__ if (outline := next(outlines)) else None
        else:
            lat, lon = properties.pop("lat"), properties.pop("lon")
            geometry = None if lat is None else {"type": "Point", "coordinates": [lon, lat]}
        own_id = {"id": properties["id"]} if table.name == "findings" else {}  # a stretch's rows share theirs
        return json.dumps(
            {"type": "Feature", **own_id, "geometry": geometry, "properties": properties}, ensure_ascii=False
        )

    yield b'{"type":"FeatureCollection","features":['
    for number, rows in enumerate(_in_batches(table.rows)):
        yield ("," * bool(number) + "\n" + ",\n".join(map(feature, rows))).encode()
    yield b"\n]}\n"


def _write_xlsx(table: Table, file: IO[bytes]) -> None:
    import xlsxwriter

    as_text = {"strings_to_formulas": False, "strings_to_urls": False}
    is_timed = table.heading[0] == "time"
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True, **as_text}) as book:
        bold, timed = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        remaining = iter(table.rows)
        for page in count(1):
            sheet, line = book.add_worksheet(table.name if page == 1 else f"{table.name} {page}"), 0
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # or {=...} is a formula
            sheet.set_column(0, 0, 20)
            sheet.set_column(1, 1, 38 if is_timed else 14)
            sheet.set_column(2, len(table.heading) - 1, 14)
            sheet.freeze_panes(1, 0)
            sheet.write_row(0, 0, ["time (UTC)" if is_timed else table.heading[0], *table.heading[1:]], bold)
            for line, row in enumerate(islice(remaining, SHEET_ROWS), 1):
                if is_timed:
                    sheet.write_datetime(line, 0, datetime.fromisoformat(row[0].removesuffix("Z")), timed)
                sheet.write_row(line, int(is_timed), row[is_timed:])
            if line < SHEET_ROWS:
                return


def _inert(text: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text
