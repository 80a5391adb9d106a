"""From what a user names to a checked and split data set."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.datasets.boxed_pictures import read_boxed_pictures
from engine.datasets.class_folders import read_class_folders
from engine.datasets.grouping import survey
from engine.datasets.label_tables import read_label_table
from engine.datasets.samples import Dataset, Sample
from engine.datasets.splitting import SHARES, SHARES_BESIDE_A_TEST, make_splits, report_conflicts, report_crossings
from engine.datasets.yolo import YAML_SUFFIXES, find_names_file, read_yolo
from engine.errors import DataError
from engine.spelling import Spellings, split_named

if TYPE_CHECKING:  # it loads numba, which the dashboard starts without
    from engine.bundle import Bundle

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_SAMPLES, MAX_CLASSES = 200_000, 1000

log = logging.getLogger(__name__)


def list_sources(sources: Sequence[Path], known_labels: Sequence[str] = ()) -> list[list[Sample]]:
    """Each source's samples as it gives them. No photo is opened."""
    spellings = Spellings(known_labels)
    distinct = list({os.path.realpath(path): path for path in sources}.values())
    named = {split_named(source.stem) for source in distinct}
    listed = []
    for source in distinct:
        # As in `edge train train/ val/`, or train.csv and test.csv.
        split = split_named(source.stem) if len(named - {None}) > 1 else None
        listed.append([replace(sample, split=sample.split or split) for sample in _list_source(source, spellings)])
    if (count := sum(map(len, listed))) > MAX_SAMPLES:
        raise DataError(f"{count} photos or boxes are more than the limit of {MAX_SAMPLES}; give a part of them")
    if (count := len({sample.label for samples in listed for sample in samples})) > MAX_CLASSES:
        raise DataError(f"{count} classes are more than the limit of {MAX_CLASSES}; check what is read as the label")
    return listed


def read_dataset(sources: Sequence[Path], *parents: "Bundle") -> Dataset:
    """Pool the sources, name what is wrong with them, and make the splits that they lack.

    `parents` are networks that the work builds on. Their spellings hold, and what they trained on stays in train.
    """
    listed = list_sources(sources, [label for parent in parents for label in parent.labels])
    lacking_val = _lacking_val(listed)
    pooled, unreadable, links = survey([sample for samples in listed for sample in samples])
    report_conflicts(pooled)
    twins = report_crossings(pooled, links)
    seen = {digest: split for split in ("val", "train") for parent in parents for digest in parent.digests(split)}
    before = [replace(sample, split=seen[sample.digest]) for sample in pooled if sample.digest in seen]
    divided = [replace(sample, split=None) for sample in pooled if sample.path in lacking_val]
    placed = [sample for sample in pooled if sample.split and sample.path not in lacking_val]
    placed += make_splits(divided, SHARES_BESIDE_A_TEST, before + [s for s in placed if s.split != "test"])
    unsplit = [sample for sample in pooled if sample.split is None]
    dataset = Dataset.of(placed + make_splits(unsplit, SHARES, before + placed))
    if count := sum(seen.get(sample.digest) == "train" for sample in dataset.val):
        log.warning("the given network was trained on %d of the validation photos, so scores will be too high", count)
    return replace(dataset, unreadable=tuple(unreadable), made_splits=bool(divided or unsplit), twins=twins)


def read_unsplit(sources: Sequence[Path], bundle: "Bundle") -> Dataset:
    """For work that makes no splits. Photos without one count as train, and a given test part is not opened."""
    listed = [sample for samples in list_sources(sources, bundle.labels) for sample in samples]
    pooled, unreadable, links = survey([sample for sample in listed if sample.split != "test"])
    report_conflicts(pooled)
    report_crossings(pooled, links)
    dataset = Dataset.of([replace(sample, split=sample.split or "train") for sample in pooled])
    return replace(dataset, unreadable=tuple(unreadable))


def _lacking_val(listed: list[list[Sample]]) -> set[Path]:
    """The training photos of sources without a val part, but for the classes that another source validates."""
    validated = {sample.label for samples in listed for sample in samples if sample.split == "val"}
    without = (samples for samples in listed if all(sample.split != "val" for sample in samples))
    return {s.path for samples in without for s in samples if s.split == "train" and s.label not in validated}


def _list_source(source: Path, spellings: Spellings) -> list[Sample]:
    if source.is_dir():
        if names_file := find_names_file(source):
            return read_yolo(source, names_file, spellings)
        return read_boxed_pictures(source, spellings) or read_class_folders(source, spellings)
    if not source.is_file():
        raise DataError(f"{source}: no such folder or file; give one that holds a folder of photos for each class")
    if source.suffix.lower() in YAML_SUFFIXES:
        return read_yolo(source.parent, source, spellings)
    if source.suffix.lower() in TABLE_SUFFIXES:
        return read_label_table(source, spellings)
    raise DataError(f"{source}: not a data set; give class folders, a table saved as CSV, or a YOLO data.yaml")
