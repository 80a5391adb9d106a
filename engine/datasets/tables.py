"""CSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from engine.errors import DataError
from engine.runtime.atomic import replacing
from engine.spelling import plain_name

SEPARATORS = ",;\t"
MAX_BYTES, MAX_TITLE_ROWS = 256 << 20, 50
FORMULA_START = re.compile(r"^(?='*[-+=@\t\r])")  # a spreadsheet would run such a cell
FORMULA_GUARD = re.compile(r"^'(?='*[-+=@\t\r])")

# For each column, the headings that it goes by, the best first.
Columns = Mapping[str, Sequence[str]]
Row = tuple[int, dict[str, str]]


class NoHeaderError(DataError):
    pass


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[Row]:
    """Each filled row below the header, with its line number. A column that the file lacks is empty."""
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            for _, heading in zip(range(MAX_TITLE_ROWS), reader, strict=False):
                if set(required) <= set(places := _places(heading, columns)):
                    filled = (row for row in reader if "".join(row).strip())
                    return [(reader.line_num, _cells(path, reader.line_num, row, columns, places)) for row in filled]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}; save the file as UTF-8 CSV") from error
    raise NoHeaderError(f"{path}: no row names the columns {','.join(required)}; add one, and save it as UTF-8 CSV")


def _places(heading: list[str], columns: Columns) -> dict[str, int]:
    cells = [plain_name(cell) for cell in heading]
    found = {column: [cells.index(name) for name in names if name in cells] for column, names in columns.items()}
    return {column: places[0] for column, places in found.items() if places}


def _cells(path: Path, line: int, row: list[str], columns: Columns, places: dict[str, int]) -> dict[str, str]:
    cells = {column: FORMULA_GUARD.sub("", row[place].strip()) for column, place in places.items() if place < len(row)}
    if any("\ufffd" in cell for cell in cells.values()):
        raise DataError(f"{path}, line {line}: this is not UTF-8; save the file as CSV UTF-8")
    if any("\n" in cell for cell in cells.values()):
        raise DataError(f"{path}, line {line}: a cell runs over several lines; look for a stray quotation mark above")
    return dict.fromkeys(columns, "") | cells


def write_table(path: Path, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """So that Excel opens it in any script, and takes no cell for a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([FORMULA_START.sub("'", cell) for cell in row] for row in (heading, *rows))
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig", errors="replace"))
