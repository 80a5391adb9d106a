"""Labelled photos in class folders."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.errors import DataError
from engine.folders import PICTURE_SUFFIXES, find_pictures, visible_entries
from engine.leaf_boxes import LeafBox, read_leaf_boxes
from engine.verdicts import HEALTHY, NOT_TEA

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
SPLIT_FOLDERS = {name: split for split, names in SPLIT_NAMES.items() for name in names}
VALIDATION_SHARE = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    leaves: tuple[LeafBox, ...] = ()


@dataclass(frozen=True)
class Dataset:
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    left_out: int = 0  # photos found to be unreadable

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({sample.label for sample in self.train}))

    def counts(self) -> dict[str, dict[str, int]]:
        train, val = (Counter(sample.label for sample in part) for part in (self.train, self.val))
        return {label: {"train": train[label], "val": val[label]} for label in sorted(train | val)}


def read_dataset(roots: Sequence[Path], known_labels: Sequence[str] = ()) -> Dataset:
    """Pool folders laid out as ROOT/CLASS or ROOT/{train,val}/CLASS. A `test` folder is never read."""
    spellings = {_class_key(label): label for label in (HEALTHY, NOT_TEA, *known_labels)}
    train: list[Sample] = []
    val: list[Sample] = []
    for root in roots:
        splits, boxes = _split_folders(root), read_leaf_boxes(root)
        for samples in _classes(splits["train"], spellings, boxes):
            # Bursts of one leaf have neighbouring names, so the end of the list leaks less than a random share.
            kept = len(samples) - (0 if "val" in splits else round(VALIDATION_SHARE * len(samples)))
            train += samples[:kept]
            val += samples[kept:]
        if "val" in splits:
            val += [sample for samples in _classes(splits["val"], spellings, boxes) for sample in samples]
    return Dataset(tuple(train), tuple(val))


def _split_folders(root: Path) -> dict[str, Path]:
    if not root.is_dir():
        raise DataError(f"{root}: no such folder; give one that holds a folder of photos for each class")
    splits: dict[str, Path] = {}
    for folder in _subfolders(root):
        if split := SPLIT_FOLDERS.get(folder.name.casefold()):
            if split in splits:
                raise DataError(f"{root}: both {splits[split].name} and {folder.name} are its {split} part; merge them")
            splits[split] = folder
    if splits and "train" not in splits:
        raise DataError(f"{root}: has {' and '.join(splits)} but no train folder; put the class folders in train/")
    for folder in _subfolders(root) if splits else ():
        if folder not in splits.values() and any(find_pictures(folder)):
            log.warning("%s is left out, because it lies beside %s and not in it", folder, splits["train"].name)
    return splits or {"train": root}


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in visible_entries(folder) if os.path.isdir(entry)]


def _classes(split: Path, spellings: dict[str, str], boxes: dict[Path, tuple[LeafBox, ...]]) -> Iterator[list[Sample]]:
    folders = _subfolders(split)
    if not folders:
        raise DataError(f"{split}: no class folders; sort the photos into a folder for each class, such as healthy/")
    if loose := sum(Path(entry).suffix.lower() in PICTURE_SUFFIXES for entry in visible_entries(split)):
        log.warning("%s: %d pictures are left out, because they are in no class folder", split, loose)
    for folder in folders:
        if inner := [part.name for part in _subfolders(folder) if part.name.casefold() in SPLIT_FOLDERS]:
            raise DataError(f"{folder}: holds {inner[0]}, so it is a data set and not a class; name each set itself")
        label = spellings.setdefault(_class_key(folder.name), unicodedata.normalize("NFC", folder.name).strip())
        samples = []
        for found in find_pictures(folder):
            if isinstance(found, DataError):
                raise found
            samples.append(Sample(found, label, boxes.get(found, ())))
        if not samples:
            log.warning("%s has no pictures", folder)
        yield samples


def _class_key(name: str) -> str:
    """`Leaf Rust` and `leaf_rust` are one class, and so are the two ways that systems spell an accent."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()
