"""A data set's optional `boxes.csv`, which says where in each photo the labelled leaves are."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from engine.errors import DataError

FILE_NAME = "boxes.csv"
COLUMNS = ("path", "cx", "cy", "w", "h")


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
    with path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
        rows = csv.reader(file, skipinitialspace=True)
        filled = ([cell.strip() for cell in row] for row in rows if "".join(row).strip())
        header = next((names for row in filled if set(COLUMNS) <= set(names := [cell.lower() for cell in row])), None)
        if header is None:
            raise DataError(f"{path}: no row names the columns {','.join(COLUMNS)}; save it as UTF-8 with commas")
        for row in filled:
            try:
                photo, *numbers = (row[header.index(name)] for name in COLUMNS)
                box = LeafBox(*map(float, numbers))
            except (IndexError, ValueError):
                box = None
            if box is None or not all(0 <= share <= 1 for share in box) or not box.w * box.h:
                raise DataError(f"{path}, line {rows.line_num}: cx, cy, w and h must be shares of the photo, like 0.25")
            boxes[root / photo.replace("\\", "/")] += (box,)
    if boxes and not any(photo.is_file() for photo in boxes):
        raise DataError(f"{path}: none of its photos exist; give their paths from {root}")
    return dict(boxes)
