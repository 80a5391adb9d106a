"""Real lesions, lifted off one leaf and laid on another.

Drawn lesions lack the grain of real ones, and real ones come with their own leaf, light and ground.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from engine.images.resize import resize
from train.augmentation.inpainting import tints
from train.augmentation.outlines import Outline
from train.augmentation.textures import log_uniform, turn_of

LEAST_PX, MOST_PX = 70, 200  # a donor's length: smaller has no grain, and larger only takes memory
LIVING_SHARE = 0.25  # the greenest part of a leaf, which shows its colour in health
MAX_LIVING_REDNESS, MIN_DEAD_REDNESS, MIN_REDDENING = -0.03, 0.06, 0.18  # as logs of ratios
DEAD_SHARES = (0.012, 0.7)  # of a donor
ENLARGING = (0.7, 2.6)  # of a donor, against the leaf that takes its lesions


class Lesion(NamedTuple):
    pixels: np.ndarray  # BGR, and the lesions' opacity
    middles: np.ndarray  # points inside the lesions, as x and y
    leaf_px: float  # the root of its leaf's area
    grey: float  # of its leaf's living part


def lesion_of(photo: np.ndarray, outline: Outline) -> Lesion | None:
    """None unless the leaf is green in part, and redder than grey in part, which a reflection is not."""
    edge = (outline.edge * photo.shape[1::-1]).astype(np.int32)
    left, top, width, height = cv2.boundingRect(edge)
    if max(width, height) < LEAST_PX:
        return None
    scale = min(MOST_PX / max(width, height), 1)
    view = resize(photo[top : top + height, left : left + width], *(math.ceil(scale * n) for n in (width, height)))
    leaf = cv2.fillPoly(np.zeros(view.shape[:2], np.uint8), [((edge - (left, top)) * scale).astype(np.int32)], (1,))
    leaf = cv2.erode(leaf, np.ones((7, 7)), borderValue=(0,))
    if not leaf.any():
        return None
    redness = tints(cv2.GaussianBlur(view, (3, 3), 0))[2]
    usual = np.quantile(redness[leaf > 0], LIVING_SHARE)
    dead = (redness > max(usual + MIN_REDDENING, MIN_DEAD_REDNESS)) * leaf
    # Filled, because a lesion's middle is often grey.
    cv2.drawContours(dead, cv2.findContours(dead, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (1,), -1)
    if usual > MAX_LIVING_REDNESS or not DEAD_SHARES[0] < dead.sum() / leaf.sum() < DEAD_SHARES[1]:
        return None
    opacity = cv2.GaussianBlur(255 * cv2.dilate(dead, np.ones((3, 3))) * leaf, (0, 0), 1)
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)[(leaf > 0) & (redness <= usual)].mean()
    middles = np.argwhere(dead)[:: dead.sum() // 32 + 1, ::-1].copy()
    return Lesion(np.dstack([view, opacity]), middles, math.sqrt(leaf.sum()), float(grey) + 8)


def laid_on(
    donor: Lesion, light: np.ndarray, grey: float, place: np.ndarray, leaf_px: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Its tissue and opacity in a view, with a lesion at `place`. `grey` and `light` are those of the leaf there."""
    middle = donor.middles[rng.integers(len(donor.middles))]
    scale = min(max(log_uniform(*ENLARGING, rng) * leaf_px / donor.leaf_px, 0.5), 3.5)
    turn = turn_of(rng.uniform(0, 360), scale, rng)
    laid = cv2.warpAffine(donor.pixels, np.column_stack([turn, place - turn @ middle]), light.shape[::-1])
    gain = light * np.float32((grey / donor.grey) ** rng.uniform(0.3, 0.9) * log_uniform(0.8, 1.3, rng))
    return cv2.convertScaleAbs(laid[..., :3] * gain[..., None]), laid[..., 3] / np.float32(255)
