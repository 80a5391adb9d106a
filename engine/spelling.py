"""Names as people spell and order them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from engine.results import HEALTHY, NOT_TEA, UNNAMED

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
SPLITS = {name: split for split, names in SPLIT_NAMES.items() for name in names}
SPLIT_FOLDER = re.compile(rf"(?:[a-z0-9]+_)?({'|'.join(SPLITS)})[-_ ]?(?:set|data|dataset|images|\d{{4}})?")
FILLERS = {"tea", "leaf", "leaves"}


def split_named(folder: str) -> str | None:
    """`Valid`, `training_set` and `val2017` each name one."""
    return SPLITS[found[1]] if (found := SPLIT_FOLDER.fullmatch(folder.casefold())) else None


class Spellings:
    """`Leaf Rust` and `leaf_rust` are one class, spelt as it was first met. So are two ways of storing an accent."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._first = {plain_name(label): label for label in (HEALTHY, NOT_TEA, UNNAMED, *known)}

    def knows(self, name: str) -> bool:
        return plain_name(name) in self._first

    def of(self, name: str) -> str:
        if not self.knows(name) and means_healthy(name):
            return HEALTHY  # or `Healthy leaves` would be learnt as a disease
        return self._first.setdefault(plain_name(name), unicodedata.normalize("NFC", name).strip())


def means_healthy(name: str) -> bool:
    return set(plain_name(name).split()) - FILLERS == {HEALTHY}


def undamaged_folder(photo: Path, root: Path) -> str | None:
    """The label, if a folder between `root` and the photo says that it is healthy or not tea."""
    names = Path(os.path.relpath(photo.parent, root)).parts
    return (
        HEALTHY
        if any(map(means_healthy, names))
        else NOT_TEA
        if plain_name(NOT_TEA) in map(plain_name, names)
        else None
    )


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()
