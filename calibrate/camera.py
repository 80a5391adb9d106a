"""Fitting white balance and the quality gate to one camera."""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from engine.images.tiling import tile_boxes
from engine.preprocessing.inputs import Preprocessing
from engine.preprocessing.quality import USUAL_LIMITS, Quality, QualityLimits, find_fault, measure_quality

CARD_LEVELS = (50, 245)  # neither lost in noise nor clipped
MAX_CARD_TEXTURE = 0.08
MAX_CAST, MAX_GREEN_CAST = 1.7, 1.25  # past these it is not a grey card, but sky or a leaf out of focus
MIN_CARD_FRAMES, FRAMES_KEPT = 3, 20
# Shares of what this camera shows of canopy when it is in focus, and how far the limits may move.
SHARPNESS_SHARE, SHARPNESS_RANGE = 0.35, (0.015, 0.04)
HIGHLIGHT_SHARE, HIGHLIGHT_RANGE = 0.22, (24, 48)
LENIENT = replace(USUAL_LIMITS, min_highlight=HIGHLIGHT_RANGE[0], min_sharpness=SHARPNESS_RANGE[0])


class CameraFit:
    """The last frames decide, since the lens is being turned in the first.

    White balance comes from a grey or white card alone. The usual guess, that a scene averages to grey, would take
    the green out of a tea bush.
    """

    def __init__(self) -> None:
        self._cards: deque[np.ndarray] = deque(maxlen=FRAMES_KEPT)
        self._canopy: deque[Quality] = deque(maxlen=FRAMES_KEPT)

    def see(self, pixels: np.ndarray) -> str:
        """What the frame was taken for: `card`, `canopy`, or its fault."""
        if (colour := _card_colour(pixels)) is not None:
            self._cards.append(colour)
            return "card"
        boxes = tile_boxes(pixels.shape[1], pixels.shape[0], "auto")
        views = [Preprocessing().resize(pixels[y : y + height, x : x + width]) for x, y, width, height in boxes]
        faults = [find_fault(view, LENIENT) for view in views]
        if usable := [measure_quality(view) for view, fault in zip(views, faults, strict=True) if not fault]:
            self._canopy.append(Quality(*np.median(usable, 0)))
            return "canopy"
        return str(faults[0])

    def gains_bgr(self) -> tuple[float, ...] | None:
        if len(self._cards) < MIN_CARD_FRAMES:
            return None
        colour = np.median(self._cards, 0)
        return tuple(np.round(colour[1] / colour, 3).tolist())

    def limits(self) -> QualityLimits | None:
        if not self._canopy:
            return None
        _, highlight, sharpness = np.median(self._canopy, 0)
        return replace(
            USUAL_LIMITS,
            min_highlight=round(float(np.clip(HIGHLIGHT_SHARE * highlight, *HIGHLIGHT_RANGE))),
            min_sharpness=round(float(np.clip(SHARPNESS_SHARE * sharpness, *SHARPNESS_RANGE)), 4),
        )


def _card_colour(pixels: np.ndarray) -> np.ndarray | None:
    height, width = pixels.shape[:2]
    middle = pixels[height // 3 : height - height // 3, width // 3 : width - width // 3]
    colour, spread = (
        part.ravel() for part in cv2.meanStdDev(cv2.resize(middle, (32, 32), interpolation=cv2.INTER_AREA))
    )
    is_lit = CARD_LEVELS[0] <= colour.min() and colour.max() <= CARD_LEVELS[1]
    is_grey = colour.max() <= MAX_CAST * colour.min() and colour[1] <= MAX_GREEN_CAST * colour[::2].mean()
    return colour if is_lit and is_grey and (spread <= MAX_CARD_TEXTURE * colour).all() else None
