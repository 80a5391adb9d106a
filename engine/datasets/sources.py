"""From what a user names to a checked and split data set."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.datasets.class_folders import read_class_folders
from engine.datasets.grouping import survey
from engine.datasets.label_tables import read_label_table
from engine.datasets.samples import Dataset, Sample, Spellings
from engine.datasets.splitting import SHARES, SHARES_BESIDE_A_TEST, make_splits, report_conflicts, report_crossings
from engine.datasets.yolo import YAML_SUFFIXES, find_names_file, read_yolo
from engine.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_SAMPLES, MAX_CLASSES = 200_000, 1000

log = logging.getLogger(__name__)


def list_sources(sources: Sequence[Path], known_labels: Sequence[str] = ()) -> list[list[Sample]]:
    """Each source's samples as it gives them. No photo is opened."""
    spellings = Spellings(known_labels)
    listed = [_list_source(source, spellings) for source in {os.path.realpath(path): path for path in sources}.values()]
    if (count := sum(map(len, listed))) > MAX_SAMPLES:
        raise DataError(f"{count} photos or boxes are more than the limit of {MAX_SAMPLES}; give a part of them")
    if (count := len({sample.label for samples in listed for sample in samples})) > MAX_CLASSES:
        raise DataError(f"{count} classes are more than the limit of {MAX_CLASSES}; check what is read as the label")
    return listed


def read_dataset(sources: Sequence[Path], known_labels: Sequence[str] = ()) -> Dataset:
    """Pool the sources, name what is wrong with them, and make the splits that they lack."""
    listed = list_sources(sources, known_labels)
    lacking_val: set[Path] = set()
    for samples in listed:
        if (given := {sample.split for sample in samples}) & {"val", None}:
            continue
        if "train" in given:
            lacking_val.update(sample.path for sample in samples if sample.split == "train")
    pooled, unreadable = survey([sample for samples in listed for sample in samples])
    report_conflicts(pooled)
    report_crossings(pooled)
    divided = [replace(sample, split=None) for sample in pooled if sample.path in lacking_val]
    placed = [sample for sample in pooled if sample.split and sample.path not in lacking_val]
    placed += make_splits(divided, SHARES_BESIDE_A_TEST, [sample for sample in placed if sample.split != "test"])
    unsplit = [sample for sample in pooled if sample.split is None]
    return Dataset.of(placed + make_splits(unsplit, SHARES, placed), unreadable, made_splits=bool(divided or unsplit))


def _list_source(source: Path, spellings: Spellings) -> list[Sample]:
    if source.is_dir():
        names_file = find_names_file(source)
        return read_yolo(source, names_file, spellings) if names_file else read_class_folders(source, spellings)
    if not source.is_file():
        raise DataError(f"{source}: no such folder or file; give one that holds a folder of photos for each class")
    if source.suffix.lower() in YAML_SUFFIXES:
        return read_yolo(source.parent, source, spellings)
    if source.suffix.lower() in TABLE_SUFFIXES:
        return read_label_table(source, spellings)
    raise DataError(f"{source}: not a data set; give class folders, a table saved as CSV, or a YOLO data.yaml")
