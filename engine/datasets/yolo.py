"""Boxes in YOLO's format. Each box is a sample of its own."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from engine.datasets.listed_paths import PhotoFinder
from engine.datasets.samples import LeafBox, Sample
from engine.errors import DataError
from engine.images.folders import find_pictures, visible_entries
from engine.results import HEALTHY
from engine.spelling import SPLITS, Spellings, split_named, undamaged_folder

YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
MAX_FILE_BYTES = 64 << 20
OVERHANG = 0.05  # labelling tools let a box run a little past the edge

log = logging.getLogger(__name__)


def find_names_file(root: Path) -> Path | None:
    """The file that makes a folder a YOLO set by naming its classes."""
    files = [root / entry.name for entry in visible_entries(root) if entry.is_file()]
    described = [file for file in files if file.suffix.lower() in YAML_SUFFIXES and "names" in _text(file)]
    if len(described) > 1:
        raise DataError(f"{root}: both {described[0].name} and {described[1].name} name classes; give one of them")
    below = (root.glob(f"{folders}/{name}") for folders in ("*", "labels/*", "*/labels") for name in NAME_LISTS)
    lists = [file for file in files if file.name.lower() in NAME_LISTS] + sorted(chain.from_iterable(below))
    found = next(iter(described + lists), None)
    if found and any(map(_box_file, _photos(root, _settings(found)))):
        return found
    if (root / "images").is_dir() and (root / "labels").is_dir():
        raise DataError(f"{root}: looks like a YOLO set, but needs both box files and a data.yaml or classes.txt")
    return None  # class folders may keep a list of their classes too


def read_yolo(root: Path, names_file: Path, spellings: Spellings) -> list[Sample]:
    settings = _settings(names_file)
    names = _names(names_file, settings)
    samples: list[Sample] = []
    boxless = 0
    for photo, split in _photos(root, settings).items():
        boxes = list(_boxes(file, names)) if (file := _box_file(photo)) else []
        samples += [Sample(photo, spellings.of(name), split, crop=box) for name, box in boxes]
        if not boxes:
            # An empty file says that somebody looked. A missing one may only not have been labelled yet.
            label = undamaged_folder(photo, root) or (HEALTHY if file and not _text(file).strip() else None)
            samples += [Sample(photo, label, split)] if label else []
            boxless += not label
    if not any(sample.crop for sample in samples):
        raise DataError(f"{root}: no photo has a box; each images/NAME.jpg needs a labels/NAME.txt")
    if boxless:
        log.warning("%s: %d photos are left out, because they have no box, nor an empty box file", root, boxless)
    return samples


def _text(file: Path) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{file}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return file.read_text("utf-8-sig", errors="replace")


def _settings(file: Path) -> dict[str, Any]:
    if file.suffix.lower() not in YAML_SUFFIXES:
        return {"names": _text(file).strip().splitlines()}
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


def _photos(root: Path, settings: dict[str, Any]) -> dict[Path, str | None]:
    """With their splits. A data.yaml's paths are often another machine's, and then all that is below `root` counts."""
    stated = [
        (split, _locate(root, str(settings.get("path", "")), str(written)))
        for name, split in SPLITS.items()
        for written in (settings[name] if isinstance(settings.get(name), list) else [settings.get(name)])
        if written
    ]
    photos: dict[Path, str | None] = {}
    if not stated or not all(place for split, place in stated if split != "test"):
        for photo in _photos_in(root):
            photos[photo] = next(filter(None, map(split_named, photo.relative_to(root).parts[:-1])), None)
        stated = [(split, file) for file in sorted(root.glob("*.txt")) if (split := split_named(file.stem))]
    listed: dict[Path, set[str]] = defaultdict(set)
    for split, place in stated:
        for photo in _photos_in(place) if place else ():
            listed[photo].add(split)
    # Where one folder is given for both train and val, there is no split.
    return photos | {photo: splits.pop() if len(splits) == 1 else None for photo, splits in listed.items()}


def _locate(root: Path, base: str, written: str) -> Path | None:
    written = written.replace("\\", "/")
    # Roboflow writes ../train/images for a folder that is beside the file.
    places = (root / written.removeprefix("../"), root / base / written)
    return next(filter(os.path.exists, places[::-1] if base else places), None)


def _photos_in(place: Path) -> Iterator[Path]:
    """Of a folder, or of a text file of paths."""
    if place.is_file():
        finder, lines = PhotoFinder(place), enumerate(_text(place).splitlines(), 1)
        found = (finder.find(text.strip(), line) for line, text in lines if text.strip())
        # Spelt as a search of the folder would give it.
        yield from (place.parent / os.path.relpath(photo, place.parent) for photo in found)
        return
    for photo in find_pictures(place):
        if isinstance(photo, DataError):
            raise photo
        yield photo


def _box_file(photo: Path) -> Path | None:
    parts = photo.parts
    last = max((index for index, part in enumerate(parts) if part.lower() == "images"), default=None)
    mirrors = [] if last is None else [Path(*parts[:last], name, *parts[last + 1 :]) for name in ("labels", "Labels")]
    files = (path.with_suffix(suffix) for path in (*mirrors, photo) for suffix in (".txt", ".TXT"))
    return next(filter(os.path.isfile, files), None)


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
        if min(box.w, box.h) > 0:
            yield names[key], box
        else:  # a stray click in the labelling tool
            log.warning("%s, line %d: a box of no size is left out", file, line)


def _box(numbers: list[float]) -> LeafBox | None:
    """From a box, which may have a confidence after it, or from the corners of an outline."""
    if not all(-OVERHANG <= number <= 1 + OVERHANG for number in numbers):
        return None
    if len(numbers) in (4, 5):
        return LeafBox(*numbers[:4])
    if len(numbers) < 6 or len(numbers) % 2:
        return None
    (left, right), (top, bottom) = ((min(side), max(side)) for side in (numbers[::2], numbers[1::2]))
    return LeafBox((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
