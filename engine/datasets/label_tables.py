"""A table of photos and their labels."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from engine.datasets.leaf_boxes import LABEL_HEADINGS, read_leaf_boxes
from engine.datasets.listed_paths import PATH_HEADINGS, PhotoFinder
from engine.datasets.samples import Sample
from engine.datasets.tables import NoHeaderError, read_table, write_table
from engine.errors import DataError
from engine.spelling import SPLITS, Spellings

MANIFEST = "manifest.csv"
COLUMNS = {
    "path": PATH_HEADINGS,
    "label": LABEL_HEADINGS,
    "split": ("split", "subset", "set"),
    "group": ("group",),
}

log = logging.getLogger(__name__)


def read_label_table(table: Path, spellings: Spellings) -> list[Sample]:
    finder, boxes, unlabelled = PhotoFinder(table), read_leaf_boxes(table.parent), []
    samples: dict[Path, Sample] = {}
    for line, cells in read_table(table, COLUMNS, ("path", "label")):
        if not cells["path"] or not cells["label"]:
            unlabelled.append(line)
            continue
        if (split := cells["split"].casefold()) and split not in SPLITS:
            raise DataError(f"{table}, line {line}: the split {cells['split']!r} is none of train, val and test")
        path = finder.find(cells["path"], line)
        leaves = boxes.get(os.path.realpath(path), ())
        sample = Sample(path, spellings.of(cells["label"]), SPLITS.get(split), _group(table, cells), leaves)
        earlier = samples.setdefault(path, sample)
        for first, second in ((earlier.label, sample.label), (earlier.split, sample.split)):
            if first != second:
                raise DataError(f"{table}, line {line}: {cells['path']} is {first} further up; list it once")
    if unlabelled:
        log.warning("%s: %d rows lack a path or a label, the first on line %d", table, len(unlabelled), unlabelled[0])
    if not any(map(os.path.isfile, samples)):
        raise DataError(f"{table}: none of its photos exist; give their paths from {table.parent.absolute()}")
    return list(samples.values())


def read_groups(root: Path) -> dict[str, str | None]:
    """From the `group` column of a folder's manifest, if it has one, by real path."""
    if not (table := root / MANIFEST).is_file():
        return {}
    try:
        rows = read_table(table, {name: COLUMNS[name] for name in ("path", "group")}, ("path", "group"))
    except NoHeaderError:
        log.info("%s has no columns path and group, so it is not used", table)
        return {}
    finder = PhotoFinder(table)
    groups = {os.path.realpath(finder.find(cells["path"], line)): _group(table, cells) for line, cells in rows}
    if missing := [path for path in groups if not os.path.isfile(path)]:
        log.warning("%s: %d of its photos do not exist, such as %s", table, len(missing), missing[0])
    return groups


def _group(table: Path, cells: dict[str, str]) -> str | None:
    return f"{table}:{cells['group']}" if cells["group"] else None  # two sets may each have a group 1


def write_label_table(table: Path, samples: Iterable[Sample]) -> None:
    rows = ((os.path.relpath(s.path, table.parent), s.label, s.split or "", s.group or "") for s in samples)
    write_table(table, list(COLUMNS), rows)
