"""The dashboard's records as files for spreadsheets and maps. Each is written as it is read, in constant memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta, timezone
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO

import sqlalchemy as sa

from edge.clock import time_text
from edge.dashboard import schema

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
PLACE = ("lat", "lon", "accuracy_m", "heading", "row", "node", "camera", "kind", "model", "clock_ok", "source", "frame")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
SHEET_ROWS = 1_048_575  # Excel's limit, less the heading

Rows = Iterable[Sequence[Any]]


def read_table(connection: sa.Connection, name: str) -> tuple[list[str], Rows]:
    """The heading and the rows, by time. Coverage has a row for each status and label in each stretch."""
    if name == "findings":
        table = schema.findings
        own = ("status", "label", "confidence", "looks")
        query = sa.select(table.c.time_ms, *table.c[("id", *own, *PLACE, "box_x", "box_y", "box_w", "box_h")])
    else:
        table, counts = schema.coverage, schema.view_counts
        columns = (table.c.id, counts.c.status, counts.c.label, counts.c["count"].label("views"), *table.c[PLACE])
        query = sa.select(table.c.time_ms, *columns).join(counts, counts.c.coverage_id == table.c.id)
    found = connection.execute(query.where(~table.c.superseded).order_by(table.c.time_ms, table.c.n))
    rows = ((time_text(EPOCH + timedelta(milliseconds=row[0])), *row[1:]) for row in found)
    return ["time", *list(found.keys())[1:]], rows


def write_csv(heading: list[str], rows: Rows, file: BinaryIO, for_excel: bool) -> None:
    """Excel needs a byte order mark to read any script but its own."""
    text = io.TextIOWrapper(file, "utf-8-sig" if for_excel else "utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(heading)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    text.detach()


def write_geojson(heading: list[str], rows: Rows, file: BinaryIO) -> None:
    file.write(b'{"type":"FeatureCollection","features":[')
    for number, row in enumerate(rows):
        properties = dict(zip(heading, row, strict=True))
        lat, lon = properties.pop("lat"), properties.pop("lon")
        geometry = None if lat is None else {"type": "Point", "coordinates": [lon, lat]}
        own_id = {"id": properties["id"]} if "looks" in properties else {}  # a stretch's rows share theirs
        feature = {"type": "Feature", **own_id, "geometry": geometry, "properties": properties}
        file.write(b"," * bool(number) + b"\n" + json.dumps(feature, ensure_ascii=False).encode())
    file.write(b"\n]}\n")


def write_xlsx(heading: list[str], rows: Rows, file: BinaryIO, name: str) -> None:
    import xlsxwriter

    as_text = {"strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True, **as_text}) as book:
        bold, timed = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        remaining = iter(rows)
        for page in count(1):
            sheet, line = book.add_worksheet(name if page == 1 else f"{name} {page}"), 0
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # or {=...} is a formula
            sheet.set_column(0, 0, 20)
            sheet.set_column(1, 1, 38)
            sheet.set_column(2, 3, 16)
            sheet.freeze_panes(1, 0)
            sheet.write_row(0, 0, ["time (UTC)", *heading[1:]], bold)
            for line, row in enumerate(islice(remaining, SHEET_ROWS), 1):
                sheet.write_datetime(line, 0, datetime.fromisoformat(row[0].removesuffix("Z")), timed)
                sheet.write_row(line, 1, row[1:])
            if line < SHEET_ROWS:
                return


def write_pictures(connection: sa.Connection, folder: Path) -> Iterator[Path]:
    """Each finding's evidence, named by its id."""
    findings, pictures = schema.findings, schema.pictures
    folder.mkdir(parents=True, exist_ok=True)
    query = sa.select(findings.c.id, pictures.c.jpeg).join(pictures, pictures.c.record_id == findings.c.id)
    for name, jpeg in connection.execute(query.where(~findings.c.superseded)):
        (path := folder / f"{name}.jpg").write_bytes(jpeg)
        yield path


def _inert(text: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text
