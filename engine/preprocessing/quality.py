"""The quality gate: views that are too dark, bright, flat or blurred to judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np

from engine.images.pictures import Picture
from engine.images.resize import resize
from engine.images.tiling import Box
from engine.runtime.kernels import kernel

Fault = Literal["dark", "bright", "flat", "blurred"]

VIEW_PX = 224
SIDE_PX = VIEW_PX // 2  # which averages away most sensor noise
BLOCKS = 8
# The darkest and brightest half percent are ignored, so that a small leaf on plain paper still counts.
TAIL_SHARE = 0.005


@dataclass(frozen=True)
class QualityLimits:
    """In grey levels. `edge calibrate camera` fits them to one camera."""

    min_highlight: float = 36
    max_shadow: float = 200
    min_contrast: float = 14
    min_sharpness: float = 0.025  # just under the softest of the starter's training and validation photos


USUAL_LIMITS, NO_LIMITS = QualityLimits(), QualityLimits(0, 255, 0, 0)


class Quality(NamedTuple):
    shadow: int
    highlight: int
    sharpness: float  # the finest detail, as a share of the contrast


def measure_quality(view: np.ndarray) -> Quality:
    grey = cv2.resize(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_LINEAR)
    shadow, highlight, detail = _measure(grey)
    return Quality(shadow, highlight, detail / max(highlight - shadow, 1))


def is_usable(picture: Picture, copies: Sequence[np.ndarray], box: Box, limits: QualityLimits) -> bool:
    """`copies` are the picture's pixels at falling sizes. The view is made from the smallest that has enough."""
    enough = [pixels for pixels in copies if min(box.width, box.height) * len(pixels) >= VIEW_PX * picture.height]
    part = replace(picture, pixels=(enough or copies[:1])[-1]).crop(box)
    return not find_fault(resize(part, VIEW_PX, VIEW_PX), limits)


def find_fault(view: np.ndarray, limits: QualityLimits = USUAL_LIMITS) -> Fault | None:
    """Why a resized BGR view cannot be judged, or None if it can."""
    shadow, highlight, sharpness = measure_quality(view)
    if highlight < limits.min_highlight:
        return "dark"
    if shadow > limits.max_shadow:
        return "bright"
    if highlight - shadow < limits.min_contrast:
        return "flat"
    if sharpness < limits.min_sharpness:
        return "blurred"
    return None


@kernel
def _measure(grey: np.ndarray) -> tuple[int, int, float]:
    counts = np.zeros(256, np.int32)
    for y in range(SIDE_PX):
        for x in range(SIDE_PX):
            counts[grey[y, x]] += 1
    shadow = highlight = below = 0
    for level in range(256):
        below += counts[level]
        shadow += below < TAIL_SHARE * grey.size
        highlight += below < (1 - TAIL_SHARE) * grey.size
    return shadow, highlight, _finest_detail(grey)


@kernel
def _finest_detail(grey: np.ndarray) -> float:
    """Sobel's second derivative, along the worse axis, since motion smears only one.

    It is that of the best block, since backgrounds are out of focus.
    """
    block, last = SIDE_PX // BLOCKS, SIDE_PX - 1
    smooth, bent = np.empty(SIDE_PX + 2, np.int32), np.empty(SIDE_PX + 2, np.int32)
    best_across = best_down = 0
    for top in range(0, SIDE_PX, block):
        across, down = np.zeros(SIDE_PX, np.int32), np.zeros(SIDE_PX, np.int32)
        for y in range(top, top + block):
            above, row, under = grey[abs(y - 1)], grey[y], grey[last - abs(last - y - 1)]
            for x in range(SIDE_PX):
                outer, inner = np.int32(above[x]) + np.int32(under[x]), 2 * np.int32(row[x])
                smooth[x + 1], bent[x + 1] = outer + inner, outer - inner
            smooth[0], smooth[-1], bent[0], bent[-1] = smooth[2], smooth[-3], bent[2], bent[-3]
            for x in range(SIDE_PX):
                across[x] += np.int32(smooth[x] - 2 * smooth[x + 1] + smooth[x + 2]) ** 2
                down[x] += np.int32(bent[x] + 2 * bent[x + 1] + bent[x + 2]) ** 2
        for left in range(0, SIDE_PX, block):
            best_across = max(best_across, across[left : left + block].sum())
            best_down = max(best_down, down[left : left + block].sum())
    return min(best_across, best_down) ** 0.5 / (4 * block)
