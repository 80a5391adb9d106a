"""Finding the pictures in a folder."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from engine.errors import DataError

PICTURE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .tif .tiff .heic .heif .hif .avif .bmp .gif".split()
)
# Hidden on the systems that make them, though their names have no leading dot.
SYSTEM_NAMES = frozenset({"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"})
MAX_DEPTH = 64

log = logging.getLogger(__name__)


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a file manager would show, in its order: IMG_2 before IMG_10."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if entry.name[0] != "." and entry.name.casefold() not in SYSTEM_NAMES]
    return sorted(shown, key=lambda entry: (in_natural_order(entry.name), entry.name))


def find_pictures(folder: Path) -> Iterator[Path | DataError]:
    """Every picture below `folder`, and an error in place of a folder that cannot be searched.

    Other kinds of file are counted in the log.
    """
    others: Counter[str] = Counter()
    for path in _walk(folder, set(), 0):
        if isinstance(path, DataError) or path.suffix.lower() in PICTURE_SUFFIXES:
            yield path
        else:
            others[path.suffix.lower() or "no ending"] += 1
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
        log.info("%s: passed over files that are not pictures: %s", folder, kinds)


def _walk(folder: Path, visited: set[str], depth: int) -> Iterator[Path | DataError]:
    real = os.path.realpath(folder)
    if real in visited:  # a link back to a folder already read
        return
    visited.add(real)
    if depth > MAX_DEPTH:
        yield DataError(f"{folder}: nested more than {MAX_DEPTH} folders deep; name a folder nearer to the photos")
        return
    try:
        entries = visible_entries(folder)
    except OSError as error:
        yield DataError(f"{folder}: cannot list this folder ({error.strerror})")
        return
    for entry in entries:
        if os.path.isdir(entry):  # unlike entry.is_dir, false for a link to itself
            yield from _walk(folder / entry.name, visited, depth + 1)
        else:
            yield folder / entry.name


def in_natural_order(name: str) -> list[int | str]:
    """A key that puts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]
