"""The quality gate: views that are too dark, bright, flat or blurred to judge."""

from typing import Literal

import cv2
import numpy as np

Fault = Literal["dark", "bright", "flat", "blurred"]

SIDE_PX = 112  # half a view, which averages away most sensor noise
BLOCKS = 8
# The darkest and brightest half percent are ignored, so that a small leaf on plain paper still counts.
TAIL_SHARE = 0.005
MIN_HIGHLIGHT, MAX_SHADOW, MIN_CONTRAST = 36, 200, 14
MIN_SHARPNESS = 0.025  # just under the softest of the starter's training and validation photos


def find_fault(view: np.ndarray) -> Fault | None:
    """Why a resized BGR view cannot be judged, or None if it can."""
    grey = cv2.resize(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_LINEAR)
    below = cv2.calcHist([grey], [0], None, [256], [0, 256]).cumsum()
    shadow, highlight = below.searchsorted((TAIL_SHARE * grey.size, (1 - TAIL_SHARE) * grey.size)).tolist()
    if highlight < MIN_HIGHLIGHT:
        return "dark"
    if shadow > MAX_SHADOW:
        return "bright"
    if highlight - shadow < MIN_CONTRAST:
        return "flat"
    if min(_finest_detail(grey, 2, 0), _finest_detail(grey, 0, 2)) < MIN_SHARPNESS * (highlight - shadow):
        return "blurred"
    return None


def _finest_detail(grey: np.ndarray, x_order: int, y_order: int) -> float:
    """Along one axis, since motion smears only one; and in the best block, since backgrounds are out of focus."""
    curvature = cv2.Sobel(grey, cv2.CV_32F, x_order, y_order, ksize=3, scale=0.25)
    return float(cv2.resize(curvature * curvature, (BLOCKS, BLOCKS), interpolation=cv2.INTER_AREA).max()) ** 0.5
