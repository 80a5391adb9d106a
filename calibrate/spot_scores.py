"""Spots against the boxes of boxed pictures."""

from collections.abc import Iterable
from typing import NamedTuple

from engine.datasets import LeafBox
from engine.datasets.annotations import Annotation
from engine.results import Diagnosis

# In a picture no longer than a 1080p frame. In a longer one they grow with it.
HIT_MARGIN_PX, DOUBTFUL_MARGIN_PX, LARGEST_SPOT_PX, FRAME_PX = 24, 12, 300, 1920


class SpotCounts(NamedTuple):
    pictures: int = 0
    boxes: int = 0  # of damage
    found: int = 0  # of those
    false: int = 0  # spots on no box, or too large to point at anything
    doubtful: int = 0  # spots on a doubtful box only
    doubled: int = 0  # further spots on boxes that were found

    @property
    def f1(self) -> float:
        return 2 * self.found / max(self.boxes + self.found + self.false, 1)


def count_spots(diagnosed: Iterable[tuple[Annotation, Diagnosis]]) -> SpotCounts:
    """Of pictures that have no damage outside their boxes, each diagnosed as one view."""
    counts = [_counts_in(annotation, diagnosis) for annotation, diagnosis in diagnosed]
    return SpotCounts(*map(sum, zip(*counts, strict=True)))


def spots_in(box: LeafBox, diagnosis: Diagnosis, margin_px: float = HIT_MARGIN_PX) -> list[int]:
    """The indices of those whose centres are in it, or near it."""
    width, height = diagnosis.tiles[0].box[2:]
    scale = max(width / FRAME_PX, height / FRAME_PX, 1)
    return [
        index
        for index, spot in enumerate(diagnosis.spots)
        if max(spot.box[2:]) <= scale * LARGEST_SPOT_PX
        and abs(spot.box.centre[0] - box.cx * width) <= box.w * width / 2 + scale * margin_px
        and abs(spot.box.centre[1] - box.cy * height) <= box.h * height / 2 + scale * margin_px
    ]


def _counts_in(annotation: Annotation, diagnosis: Diagnosis) -> SpotCounts:
    hits = [spots_in(labelled.box, diagnosis) for labelled in annotation.boxes if labelled.is_damage]
    true, found = set().union(*hits), sum(map(bool, hits))
    near = (spots_in(box, diagnosis, DOUBTFUL_MARGIN_PX) for box, label in annotation.boxes if label is None)
    doubtful = set().union(*near) - true
    false = len(diagnosis.spots) - len(true) - len(doubtful)
    return SpotCounts(1, len(hits), found, false, len(doubtful), max(len(true) - found, 0))
