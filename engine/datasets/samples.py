"""A labelled photo, and a set of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.images.pictures import read_picture
from engine.spelling import SPLIT_NAMES


class LeafBox(NamedTuple):
    """Centre and size, as shares of the upright photo."""

    cx: float
    cy: float
    w: float
    h: float


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str
    split: str | None = None
    group: str | None = None  # shared by photos of one leaf or shoot, which are never independent
    leaves: tuple[LeafBox, ...] = ()  # where in the photo the labelled leaves are
    crop: LeafBox | None = None  # the part of the photo that the label is for
    digest: str = ""  # of the file, once it has been read
    is_doubtful: bool = False  # a box that is no class: neither damage to be found, nor sound

    def pixels(self, min_side: int) -> np.ndarray:
        """The photo, or the square around its crop. A large JPEG is reduced towards `min_side`."""
        if self.crop is None:
            return read_picture(self.path, min_side).pixels
        cx, cy, w, h = self.crop
        picture = read_picture(self.path, round(min_side / min(max(w, h), 1)))
        return picture.square(cx * picture.width, cy * picture.height, max(w * picture.width, h * picture.height))


@dataclass(frozen=True)
class Dataset:
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...] = ()
    unreadable: tuple[Sample, ...] = ()
    made_splits: bool = False
    twins: tuple[Sample, ...] = ()  # those of val and test that have a copy or near copy in train
    doubtful: tuple[Sample, ...] = ()  # of any split

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Dataset":
        train, val, test = (
            tuple(s for s in samples if s.split == split and not s.is_doubtful) for split in SPLIT_NAMES
        )
        return cls(train, val, test, doubtful=tuple(sample for sample in samples if sample.is_doubtful))

    def with_doubtful(self, split: str) -> tuple[Sample, ...]:
        return (*getattr(self, split), *(sample for sample in self.doubtful if sample.split == split))

    @property
    def has_boxed_pictures(self) -> bool:
        return any(sample.crop for sample in self.train)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({sample.label for sample in self.train}))

    @property
    def left_out(self) -> int:
        """The photos that fitting had to do without."""
        return len({sample.path for sample in self.unreadable if sample.split != "test"})

    def counts(self) -> dict[str, dict[str, int]]:
        train, val = (Counter(sample.label for sample in part) for part in (self.train, self.val))
        return {label: {"train": train[label], "val": val[label]} for label in sorted(train | val)}
