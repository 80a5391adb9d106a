"""Boxes in YOLO's format. Each box is a sample of its own."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from engine.datasets.listed_paths import PhotoFinder
from engine.datasets.samples import SPLITS, LeafBox, Sample, Spellings
from engine.errors import DataError
from engine.folders import find_pictures, visible_entries

YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "obj.names")
MAX_FILE_BYTES = 64 << 20
OVERHANG = 0.05  # labelling tools let a box run a little past the edge

log = logging.getLogger(__name__)


def find_names_file(root: Path) -> Path | None:
    """The file that makes a folder a YOLO set by naming its classes."""
    files = [root / entry.name for entry in visible_entries(root) if entry.is_file()]
    described = [file for file in files if file.suffix.lower() in YAML_SUFFIXES and "names" in _text(file)]
    if len(described) > 1:
        raise DataError(f"{root}: both {described[0].name} and {described[1].name} name classes; give one of them")
    lists = [file for file in (*files, root / "labels" / NAME_LISTS[0]) if file.name.lower() in NAME_LISTS]
    found = next(filter(Path.is_file, described + lists), None)
    if found and any(isinstance(photo, Path) and _box_file(root, photo) for photo in find_pictures(root)):
        return found
    if (root / "images").is_dir() and (root / "labels").is_dir():
        raise DataError(f"{root}: looks like a YOLO set, but needs both box files and a data.yaml or classes.txt")
    return None  # class folders may keep a list of their classes too


def read_yolo(root: Path, names_file: Path, spellings: Spellings) -> list[Sample]:
    """The photos are found below `root`, because the paths in a data.yaml are seldom right on another machine."""
    is_yaml = names_file.suffix.lower() in YAML_SUFFIXES
    settings = _settings(names_file) if is_yaml else {"names": _text(names_file).strip().splitlines()}
    names, listed = _names(names_file, settings), _listed_splits(root, settings)
    samples: list[Sample] = []
    boxless = 0
    for photo in find_pictures(root):
        if isinstance(photo, DataError):
            raise photo
        folders = (SPLITS.get(part.casefold()) for part in photo.relative_to(root).parts)
        split, before = listed.get(photo) or next(filter(None, folders), None), len(samples)
        if file := _box_file(root, photo):
            samples += [Sample(photo, spellings.of(name), split, crop=box) for name, box in _boxes(file, names)]
        boxless += len(samples) == before
    if not samples:
        raise DataError(f"{root}: no photo has a box; each images/NAME.jpg needs a labels/NAME.txt")
    if boxless:
        log.warning("%s: %d photos are left out, because they have no box", root, boxless)
    return samples


def _text(file: Path) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{file}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return file.read_text("utf-8-sig", errors="replace")


def _settings(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(_text(file), yaml.BaseLoader)  # all as text, or a class called `no` becomes False
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{file}: not valid YAML ({' '.join(str(error).split())})") from error
    return settings if isinstance(settings, dict) else {}


def _names(file: Path, settings: dict[str, Any]) -> dict[str, str]:
    names = settings.get("names")
    numbered = {str(index): name for index, name in enumerate(names)} if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(isinstance(name, str) and name.strip() for name in numbered.values()):
        raise DataError(f"{file}: must name each class in the order of its number, with no empty name")
    if "\ufffd" in "".join(numbered.values()):
        raise DataError(f"{file}: is not UTF-8; save it as that")
    return numbered


def _listed_splits(root: Path, settings: dict[str, Any]) -> dict[Path, str]:
    """Where a split is given as a text file of paths."""
    splits: dict[Path, str] = {}
    for name, split in SPLITS.items():
        if (written := str(settings.get(name))).endswith(".txt") and (file := root / Path(written).name).is_file():
            finder, lines = PhotoFinder(file), enumerate(_text(file).splitlines(), 1)
            splits |= {finder.find(text.strip(), line): split for line, text in lines if text.strip()}
    return splits


def _box_file(root: Path, photo: Path) -> Path | None:
    parts = photo.relative_to(root).parts
    mirrors = [
        root.joinpath(*(folder if part.lower() == "images" else part for part in parts))
        for folder in ("labels", "Labels")
    ]
    files = (path.with_suffix(suffix) for path in (*mirrors, photo) for suffix in (".txt", ".TXT"))
    return next(filter(Path.is_file, files), None)


def _boxes(file: Path, names: dict[str, str]) -> Iterator[tuple[str, LeafBox]]:
    for line, text in enumerate(_text(file).splitlines(), 1):
        if not text.strip():
            continue
        try:
            number, *numbers = map(float, text.replace(",", ".").split())
        except ValueError:
            number, numbers = math.nan, []
        if (box := _box(numbers)) is None:
            raise DataError(f"{file}, line {line}: expected a class number, then cx cy w h as shares of the photo")
        if (key := f"{number:g}") not in names:
            raise DataError(f"{file}, line {line}: class {key} has no name; there are {len(names)}, counted from 0")
        yield names[key], box


def _box(numbers: list[float]) -> LeafBox | None:
    """From a box, which may have a confidence after it, or from the corners of an outline."""
    if not all(-OVERHANG <= number <= 1 + OVERHANG for number in numbers):
        return None
    if len(numbers) in (4, 5):
        box = LeafBox(*numbers[:4])
    elif len(numbers) > 5 and len(numbers) % 2 == 0:
        (left, right), (top, bottom) = ((min(side), max(side)) for side in (numbers[::2], numbers[1::2]))
        box = LeafBox((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
    else:
        return None
    return box if min(box.w, box.h) > 0 else None
