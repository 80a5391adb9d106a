"""A data set's `boxes.csv`: where the labelled leaves are in class folders, or else the labels of whole pictures."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from engine.datasets.listed_paths import PATH_HEADINGS, PhotoFinder
from engine.datasets.samples import LeafBox
from engine.datasets.tables import read_table
from engine.errors import DataError

FILE_NAME = "boxes.csv"
LABEL_HEADINGS = ("label", "class", "class name", "disease", "category", "diagnosis", "labels")
COLUMNS = {"path": PATH_HEADINGS} | {name: (name,) for name in LeafBox._fields}

Row = tuple[Path, str, LeafBox | None]  # a row without a box says that its picture has none


def read_leaf_boxes(root: Path) -> dict[str, tuple[LeafBox, ...]]:
    """The boxes of each photo that has any, by its real path."""
    boxes: dict[str, tuple[LeafBox, ...]] = defaultdict(tuple)
    for path, _, box in read_box_rows(root):
        if box:
            boxes[os.path.realpath(path)] += (box,)
    return dict(boxes)


def read_box_rows(root: Path) -> list[Row]:
    rows = list(_rows(table)) if (table := root / FILE_NAME).is_file() else []
    if rows and not any(os.path.isfile(path) for path, _, _ in rows):
        raise DataError(f"{table}: none of its photos exist; give their paths from {root}")
    return rows


def _rows(table: Path) -> Iterator[Row]:
    finder = PhotoFinder(table)
    for line, cells in read_table(table, COLUMNS | {"label": LABEL_HEADINGS}, list(COLUMNS)):
        box, numbers = None, [cells[name].replace(",", ".") for name in LeafBox._fields]
        if any(numbers):
            try:
                box = LeafBox(*map(float, numbers))
            except ValueError:
                box = LeafBox(0, 0, 0, 0)
            if not all(0 <= share <= 1 for share in box) or not box.w * box.h:
                raise DataError(f"{table}, line {line}: cx, cy, w and h must be shares of the photo, like 0.25")
        yield finder.find(cells["path"], line), cells["label"], box
