"""The scales at which a picture is searched."""

import math

import cv2
import numpy as np

from engine.images.resize import resize

SEARCHED_PIXELS = 960 * 540  # at the finest level: half of a 1080p frame each way
LONGEST_SIDE = 2048
LEVEL_RATIO = 3  # the detector knows leaves over a wider range of lengths than this
CELL_PX, SIDE_STEP = 8, 16  # of the detector's maps, and of its input
DECODED_SIDE = 1000  # how far a decoder may reduce a photo, and still leave the crops twice the search's resolution
LEAF_M = 0.08
KNOWN_LEAF_PX = (40, 240)

Size = tuple[int, int]


def level_sizes(width: int, height: int, canopy_width_m: float | None = None) -> list[Size]:
    """The finest first. With the picture's width on the ground, only those at which its leaves can be judged."""
    finest = min(math.sqrt(SEARCHED_PIXELS / (width * height)), LONGEST_SIDE / max(width, height), 1)
    scales = [finest, finest / LEVEL_RATIO]
    if canopy_width_m:
        leaf_px = LEAF_M / canopy_width_m * width
        fitting = [scale for scale in scales if KNOWN_LEAF_PX[0] <= scale * leaf_px <= KNOWN_LEAF_PX[1]]
        scales = fitting or [scales[finest * leaf_px > KNOWN_LEAF_PX[1]]]
    return [(max(round(width * scale), 1), max(round(height * scale), 1)) for scale in scales]


def levels_of(pixels: np.ndarray, sizes: list[Size]) -> list[np.ndarray]:
    """Each is made from the one before."""
    return [pixels := resize(pixels, *size) for size in sizes]


def padded(level: np.ndarray) -> np.ndarray:
    """On the right and below, to sides that the detector takes."""
    down, across = (-side % SIDE_STEP for side in level.shape[:2])
    return cv2.copyMakeBorder(level, 0, down, 0, across, cv2.BORDER_REFLECT) if down or across else level
