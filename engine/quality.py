"""The quality gate: views that are too dark, bright, flat or blurred to judge."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

Fault = Literal["dark", "bright", "flat", "blurred"]

SIDE_PX = 112  # half a view, which averages away most sensor noise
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


USUAL_LIMITS = QualityLimits()


class Quality(NamedTuple):
    shadow: int
    highlight: int
    sharpness: float  # the finest detail, as a share of the contrast


def measure_quality(view: np.ndarray) -> Quality:
    grey = cv2.resize(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_LINEAR)
    below = cv2.calcHist([grey], [0], None, [256], [0, 256]).cumsum()
    shadow, highlight = below.searchsorted((TAIL_SHARE * grey.size, (1 - TAIL_SHARE) * grey.size)).tolist()
    detail = min(_finest_detail(grey, 2, 0), _finest_detail(grey, 0, 2))
    return Quality(shadow, highlight, detail / max(highlight - shadow, 1))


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


def _finest_detail(grey: np.ndarray, x_order: int, y_order: int) -> float:
    """Along one axis, since motion smears only one; and in the best block, since backgrounds are out of focus."""
    curvature = cv2.Sobel(grey, cv2.CV_32F, x_order, y_order, ksize=3, scale=0.25)
    return float(cv2.resize(curvature * curvature, (BLOCKS, BLOCKS), interpolation=cv2.INTER_AREA).max()) ** 0.5
