"""A data set's optional `boxes.csv`, which says where in each photo the labelled leaves are."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from engine.errors import DataError

FILE_NAME = "boxes.csv"
COLUMNS = ("path", "cx", "cy", "w", "h")
SEPARATORS = ",;\t"


class LeafBox(NamedTuple):
    """Centre and size, as shares of the upright photo."""

    cx: float
    cy: float
    w: float
    h: float


def read_leaf_boxes(root: Path) -> dict[Path, tuple[LeafBox, ...]]:
    """The boxes of each photo that has any."""
    path = root / FILE_NAME
    if not path.is_file():
        return {}
    boxes: dict[Path, tuple[LeafBox, ...]] = defaultdict(tuple)
    for line, (photo, *numbers) in _rows(path):
        try:
            box = LeafBox(*(float(number.replace(",", ".")) for number in numbers))
        except ValueError:
            box = None
        if box is None or not all(0 <= share <= 1 for share in box) or not box.w * box.h:
            raise DataError(f"{path}, line {line}: cx, cy, w and h must be shares of the photo, like 0.25")
        boxes[root / photo.replace("\\", "/")] += (box,)
    if boxes and not any(photo.is_file() for photo in boxes):
        raise DataError(f"{path}: none of its photos exist; give their paths from {root}")
    return dict(boxes)


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each filled row below the header, with its line number and its cells in the order of COLUMNS."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            header = [cell.strip().lower() for cell in row]
            if set(COLUMNS) <= set(header):
                filled = (dict(zip(header, row, strict=False)) for row in reader if "".join(row).strip())
                return [(reader.line_num, [cells.get(name, "").strip() for name in COLUMNS]) for cells in filled]
    raise DataError(f"{path}: no row names the columns {','.join(COLUMNS)}; add one, and save the file as UTF-8 CSV")
