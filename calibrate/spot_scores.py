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
    """Over the boxed pictures among these, each diagnosed as one view."""
    counts = [_counts_in(annotation, diagnosis) for annotation, diagnosis in diagnosed if annotation.label is None]
    return SpotCounts(*map(sum, zip(*counts, strict=True)))


def _counts_in(annotation: Annotation, diagnosis: Diagnosis) -> SpotCounts:
    sides = diagnosis.tiles[0].box[2:]
    scale = max(max(sides) / FRAME_PX, 1)
    centres = [spot.box.centre for spot in diagnosis.spots if max(spot.box[2:]) <= scale * LARGEST_SPOT_PX]

    def spots_in(box: LeafBox, margin_px: float) -> set[int]:
        reach_x, reach_y = box.w * sides[0] / 2 + scale * margin_px, box.h * sides[1] / 2 + scale * margin_px
        x, y = box.cx * sides[0], box.cy * sides[1]
        return {n for n, at in enumerate(centres) if abs(at[0] - x) <= reach_x and abs(at[1] - y) <= reach_y}

    hits = [spots_in(labelled.box, HIT_MARGIN_PX) for labelled in annotation.boxes if labelled.is_damage]
    true, found = set().union(*hits), sum(map(bool, hits))
    doubtful = {n for box, label in annotation.boxes if label is None for n in spots_in(box, DOUBTFUL_MARGIN_PX)} - true
    false = len(diagnosis.spots) - len(true) - len(doubtful)
    return SpotCounts(1, len(hits), found, false, len(doubtful), max(len(true) - found, 0))
