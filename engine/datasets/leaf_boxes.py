"""A data set's optional `boxes.csv`, which says where in each photo the labelled leaves are."""

import os
from collections import defaultdict
from pathlib import Path

from engine.datasets.listed_paths import PATH_HEADINGS, PhotoFinder
from engine.datasets.samples import LeafBox
from engine.datasets.tables import read_table
from engine.errors import DataError

FILE_NAME = "boxes.csv"
COLUMNS = {"path": PATH_HEADINGS} | {name: (name,) for name in LeafBox._fields}


def read_leaf_boxes(root: Path) -> dict[str, tuple[LeafBox, ...]]:
    """The boxes of each photo that has any, by its real path."""
    if not (table := root / FILE_NAME).is_file():
        return {}
    finder = PhotoFinder(table)
    boxes: dict[str, tuple[LeafBox, ...]] = defaultdict(tuple)
    for line, cells in read_table(table, COLUMNS, list(COLUMNS)):
        try:
            box = LeafBox(*(float(cells[name].replace(",", ".")) for name in LeafBox._fields))
        except ValueError:
            box = None
        if box is None or not all(0 <= share <= 1 for share in box) or not box.w * box.h:
            raise DataError(f"{table}, line {line}: cx, cy, w and h must be shares of the photo, like 0.25")
        boxes[os.path.realpath(finder.find(cells["path"], line))] += (box,)
    if boxes and not any(map(os.path.isfile, boxes)):
        raise DataError(f"{table}: none of its photos exist; give their paths from {root}")
    return dict(boxes)
