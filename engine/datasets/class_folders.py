"""Labelled photos laid out as ROOT/CLASS or ROOT/SPLIT/CLASS."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from engine.datasets.label_tables import read_groups
from engine.datasets.leaf_boxes import read_leaf_boxes
from engine.datasets.samples import Sample
from engine.errors import DataError
from engine.images.folders import PICTURE_SUFFIXES, find_pictures, visible_entries
from engine.results import HEALTHY, is_damage
from engine.spelling import SPLIT_NAMES, Spellings, means_healthy, split_named

log = logging.getLogger(__name__)


def read_class_folders(root: Path, spellings: Spellings) -> list[Sample]:
    folders, boxes, groups = _split_folders(root), read_leaf_boxes(root), read_groups(root)
    if not groups and split_named(root.name):  # one part of a set, named alone
        groups = read_groups(root.parent)
    return [
        Sample(path, label, split, groups.get(real := os.path.realpath(path)), boxes.get(real, ()))
        for split, folder in folders.items()
        for path, label in _photos(folder, spellings)
    ]


def _split_folders(root: Path) -> dict[str | None, Path]:
    splits: dict[str, Path] = {}
    for folder in _subfolders(root):
        if split := split_named(folder.name):
            if split in splits:
                raise DataError(f"{root}: both {splits[split].name} and {folder.name} are its {split} part; merge them")
            splits[split] = folder
    for folder in _subfolders(root) if splits else ():
        if folder not in splits.values() and any(find_pictures(folder)):
            log.warning("%s is left out, because it lies beside %s and not in it", folder, min(splits.values()).name)
    if "test" in splits and not _subfolders(splits["test"]):  # as competitions publish it
        log.warning("%s is left out, because it has no class folders", splits.pop("test"))
    ordered: dict[str | None, Path] = {split: splits[split] for split in SPLIT_NAMES if split in splits}
    return ordered or {None: root}


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in visible_entries(folder) if os.path.isdir(entry)]


def _photos(split: Path, spellings: Spellings) -> Iterator[tuple[Path, str]]:
    folders = _subfolders(split)
    if not folders and means_healthy(split.name):  # as for setting the alarm
        yield from ((path, HEALTHY) for path in _pictures(split))
        return
    if not folders:
        raise DataError(
            f"{split}: no class folders; sort the photos into a folder for each class, such as healthy/, "
            "or name a CSV file of their paths and labels"
        )
    if loose := sum(Path(entry).suffix.lower() in PICTURE_SUFFIXES for entry in visible_entries(split)):
        log.warning("%s: %d pictures are left out, because they are in no class folder", split, loose)
    for folder in folders:
        is_lone_stranger = len(folders) == 1 and not spellings.knows(folder.name)
        _check_is_a_class(folder, is_damage(label := spellings.of(folder.name)), is_lone_stranger)
        yield from ((path, label) for path in _pictures(folder))


def _check_is_a_class(folder: Path, is_disease: bool, is_lone_stranger: bool) -> None:
    inner = [part.name for part in _subfolders(folder)]
    if telling := [name for name in inner if split_named(name) or (is_disease and means_healthy(name))]:
        raise DataError(f"{folder}: holds {telling[0]}, so it is a data set and not a class; name each set itself")
    if is_lone_stranger and is_disease and len(inner) == len(visible_entries(folder)) > 1:
        raise DataError(
            f"{folder}: is it one class, or are {inner[0]} and {inner[1]} the classes? Name this folder itself if they "
            "are, and otherwise move the photos up into it"
        )


def _pictures(folder: Path) -> Iterator[Path]:
    found = None
    for found in find_pictures(folder):
        if isinstance(found, DataError):
            raise found
        yield found
    if found is None:
        log.warning("%s has no pictures", folder)
