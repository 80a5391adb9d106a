"""A labelled photo, and a set of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from engine.datasets.spelling import SPLIT_NAMES
from engine.images.pictures import read_picture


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

    def pixels(self, min_side: int) -> np.ndarray:
        """The photo, or its crop padded with black to a square. A large JPEG is reduced towards `min_side`."""
        if self.crop is None:
            return read_picture(self.path, min_side).pixels
        cx, cy, w, h = self.crop
        pixels = read_picture(self.path, round(min_side / max(w, h))).pixels
        rows, columns = (_span(*place) for place in ((cy, h, pixels.shape[0]), (cx, w, pixels.shape[1])))
        height, width = (cut := pixels[rows, columns]).shape[:2]
        down, across = max(width - height, 0), max(height - width, 0)
        return cv2.copyMakeBorder(cut, down // 2, -(-down // 2), across // 2, -(-across // 2), cv2.BORDER_CONSTANT)


def _span(centre: float, size: float, length: int) -> slice:
    start = min(max(round((centre - size / 2) * length), 0), length - 1)
    return slice(start, max(round((centre + size / 2) * length), start + 1))


@dataclass(frozen=True)
class Dataset:
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...] = ()
    unreadable: tuple[Sample, ...] = ()
    made_splits: bool = False
    twins: tuple[Sample, ...] = ()  # those of val and test that have a copy or near copy in train

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Dataset":
        train, val, test = (tuple(sample for sample in samples if sample.split == split) for split in SPLIT_NAMES)
        return cls(train, val, test)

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
