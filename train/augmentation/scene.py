"""A training picture as it is built up, with what is known of each pixel."""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from engine.results import HEALTHY, NOT_TEA
from train.augmentation.outlines import Outline
from train.augmentation.pool import Source
from train.augmentation.textures import blend

# What a pixel of `Scene.damage` is. From FIRST_REGION on, it is part of that region.
SOUND, PRESUMED_SOUND, UNKNOWN, FIRST_REGION = range(4)
NO_TEA, TEA, MAYBE_TEA = range(3)
MIN_LEAF_PX = 42  # on a shorter leaf nobody could tell damage
# How much of a region has to show for its damage to. A plucked leaf may have a single spot.
SHOWN, SHOWN_PLUCKED, FILLING = 0.5, 0.85, 0.5
HIDDEN_LEAF = 0.8  # of the usual length: a shorter outline is of a leaf that is partly hidden
MAX_REGIONS = 250 - FIRST_REGION


class Region(NamedTuple):
    """A box or a leaf that has damage somewhere in it; or, if it `is_exact`, damage all over."""

    label: str | None  # None for damage that has no name
    least_px: float  # of it that must show
    is_exact: bool = False


class Leaf(NamedTuple):
    """One that may be drawn on."""

    edge: np.ndarray  # points in the scene
    length_px: float


@dataclass
class Scene:
    pixels: np.ndarray
    damage: np.ndarray
    tea: np.ndarray
    leaf_px: np.ndarray  # the length of the leaf at each pixel, or 0
    regions: list[Region] = field(default_factory=list)
    leaves: list[Leaf] = field(default_factory=list)

    @classmethod
    def on(cls, ground: np.ndarray) -> "Scene":
        """A ground with no tea on it."""
        blank = np.zeros(ground.shape[:2], np.uint8)
        return cls(ground, blank, blank.copy(), blank.astype(np.float32))

    def lay(self, source: Source, warp: np.ndarray) -> None:
        """The whole picture, over what was there. `warp` takes shares of the picture to the scene's pixels."""
        annotation, label, scale = source.annotation, source.label, scale_of(source, warp)
        self._warp_into(self.pixels, source, warp)
        whole = _points(_corners((0.5, 0.5, 1, 1)), warp)
        is_sick, is_canopy = annotation.is_sick and not source.twin, not annotation.boxes or label is None
        tea = NO_TEA if label == NOT_TEA or source.is_plucked else TEA if is_canopy and not is_sick else MAYBE_TEA
        usual_px = scale * source.leaf_px * (label != NOT_TEA and bool(annotation.boxes or source.outlines))
        self._fill(whole, PRESUMED_SOUND if annotation.is_sick and not source.is_plucked else SOUND, tea, usual_px)
        if label == NOT_TEA:  # other plants have lesions too
            self._fill(whole, PRESUMED_SOUND)
        for outline in source.outlines if is_canopy or not is_sick else ():
            edge, length = _points(outline.edge, warp), scale * outline.length_in(source.size)
            if not self._may_show(edge):
                continue
            if is_sick:
                self._add_region(edge, label, length, SHOWN_PLUCKED, length)
            else:
                length = max(length, HIDDEN_LEAF * usual_px)
                self._fill(edge, None, TEA, length)
                self.leaves.append(Leaf(edge, length))
        if is_sick and not annotation.boxes and not source.outlines:
            self._add_region(whole, label, scale * source.leaf_px, SHOWN_PLUCKED)
        for box, name in sorted(annotation.boxes, key=lambda box: box.is_damage) if not source.twin else ():
            edge, length = _points(_corners(box), warp), scale * max(source.size * box[2:])
            if name not in (HEALTHY, NOT_TEA) and self._may_show(edge):
                length = length if label else max(length, scale * source.leaf_px)
                self._add_region(edge, name, length if name else 0, SHOWN, length if name else None)

    def paste(
        self, source: Source, outline: Outline, warp: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Marks one of a picture's leaves. Gives its pixels and their opacity, to be toned and blended in."""
        scale, edge = scale_of(source, warp), _points(outline.edge, warp)
        length = scale * outline.length_in(source.size)
        mask = cv2.fillPoly(np.zeros_like(self.tea), [edge], (255,), cv2.LINE_AA)
        mask = cv2.erode(mask, np.ones((3, 3)), iterations=max(round(0.8 * scale), 1))  # leave the old ground behind
        if source.annotation.is_sick and not source.twin:
            self._add_region(edge, source.label, length, SHOWN_PLUCKED if outline.is_plucked else SHOWN, length)
        else:
            self._fill(edge, SOUND, TEA, length)
            self.leaves.append(Leaf(edge, length))
        self._warp_into(leaf := self.pixels.copy(), source, warp)
        return leaf, cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 0.9)).astype(np.float32) / 255

    def cover(self, pixels: np.ndarray, opacity: np.ndarray) -> None:
        """With something that is no leaf, and no damage."""
        self.pixels = blend(self.pixels, pixels, opacity)
        hidden = opacity > 0.5
        self.damage[hidden], self.tea[hidden], self.leaf_px[hidden] = SOUND, MAYBE_TEA, 0

    def add_lesion(self, window: tuple[slice, slice], where: np.ndarray) -> None:
        self.damage[window][where] = FIRST_REGION + len(self.regions)
        self.regions.append(Region(None, 0.5 * where.sum(), is_exact=True))

    def shown_regions(self) -> list[tuple[Region, np.ndarray]]:
        """Each with its mask."""
        masks = ((region, self.damage == FIRST_REGION + index) for index, region in enumerate(self.regions))
        return [(region, mask) for region, mask in masks if np.count_nonzero(mask) >= max(region.least_px, 1)]

    def _add_region(
        self, edge: np.ndarray, label: str | None, length: float, shown: float, leaf_px: float | None = None
    ) -> None:
        is_known = length >= MIN_LEAF_PX and len(self.regions) < MAX_REGIONS - 10
        self._fill(edge, FIRST_REGION + len(self.regions) if is_known else UNKNOWN, TEA, leaf_px)
        if is_known:
            least = shown * cv2.contourArea(edge)
            self.regions.append(Region(label, min(least, FILLING * self.tea.size) if shown == SHOWN else least))

    def _fill(self, edge: np.ndarray, damage: int | None, tea: int | None = None, leaf_px: float | None = None) -> None:
        for layer, value in ((self.damage, damage), (self.tea, tea), (self.leaf_px, leaf_px)):
            if value is not None:
                cv2.fillPoly(layer, [edge], (float(value),))

    def _may_show(self, edge: np.ndarray) -> bool:
        x, y, width, height = cv2.boundingRect(edge)
        return max(x, y) < len(self.tea) and min(x + width, y + height) > 0

    @staticmethod
    def _warp_into(canvas: np.ndarray, source: Source, warp: np.ndarray) -> None:
        pixels = source.pixels(scale_of(source, warp))
        matrix = warp / (*pixels.shape[1::-1], 1)
        cv2.warpAffine(pixels, matrix, canvas.shape[:2], canvas, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)


def scale_of(source: Source, warp: np.ndarray) -> float:
    return float(np.sqrt(abs(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]) / source.size.prod()))


def _corners(box: tuple[float, float, float, float]) -> np.ndarray:
    return box[:2] + np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]) * box[2:]


def _points(shares: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return (shares @ warp[:, :2].T + warp[:, 2]).round().astype(np.int32)
