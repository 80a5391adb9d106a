"""Drawn grounds, and what makes a pasted leaf look at home on one."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from engine.images.changes import LUMA
from train.augmentation.textures import blend, clouds, colour, log_uniform, one_of, rough, shaded

# The ranges of saturation and value.
WHITE, PASTEL, COLOURED, DARK = (
    ((0, 0.12), (0.55, 1)),
    ((0.08, 0.4), (0.55, 1)),
    ((0, 0.7), (0.2, 0.9)),
    ((0, 0.4), (0.02, 0.2)),
)
GROUNDS = (WHITE, WHITE, PASTEL, PASTEL, PASTEL, COLOURED, DARK)
LEAF_GREYS = (36, 160)


def plain_ground(side: int, rng: Generator) -> np.ndarray:
    """Paper, cloth or a table, in uneven light and with some dirt on it."""
    tint = colour(rng.uniform(0, 360), *(rng.uniform(*span) for span in one_of(GROUNDS, rng)))
    steps = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    gain = 1 + rng.uniform(0, 0.09) * clouds(side, 2, rng) - rng.uniform(0, 0.2) * (steps + steps[:, None])
    if rng.random() < 0.2:
        gain *= 1 + rng.uniform(0.02, 0.15) * rough(side, int(rng.integers(4, 50)), rng)
    for x, y in rng.integers(side, size=(rng.choice((0, 0, 2, 8)), 2)).tolist():
        cv2.circle(gain, (x, y), int(rng.integers(2)), (rng.uniform(0.3, 0.8),), -1)
    return shaded(tint, gain)


def clutter(side: int, rng: Generator) -> np.ndarray:
    """Things that are not leaves: grains like soil, bark or gravel, and the straight edges of what people build."""
    picture = plain_ground(side, rng)
    for _ in range(rng.integers(1, 7)):
        hue = rng.uniform(5, 45) if rng.random() < 0.6 else rng.uniform(170, 420)
        grain = 1 + rng.uniform(0, 0.45) * rough(side, round(log_uniform(2, 100, rng)), rng)
        corners = rng.integers(-side // 2, 3 * side // 2, (rng.integers(3, 6), 2)).astype(np.int32)
        where = np.zeros((side, side), np.uint8)
        if rng.random() < 0.3:
            cv2.polylines(where, [corners], False, (1,), round(log_uniform(1, 25, rng)))
        else:
            cv2.fillPoly(where, [corners], (1,))
        cv2.copyTo(shaded(colour(hue, rng.uniform(0, 0.7), rng.uniform(0.15, 0.95)), grain), where, picture)
    return cv2.GaussianBlur(picture, (0, 0), log_uniform(0.4, 2, rng))


def retone(pixels: np.ndarray, mask: np.ndarray | None, rng: Generator) -> np.ndarray:
    """Leaves run from a young yellow-green to an old, dark grey-green, whether they are sick or not."""
    grey = float(np.dot(cv2.mean(pixels, mask)[:3], LUMA)) + 1
    gain = min(max(log_uniform(*LEAF_GREYS, rng) / grey, 0.28), 1.7) if rng.random() < 0.7 else 1
    angle, saturation = math.radians(rng.uniform(-16, 12)), log_uniform(0.55, 1.3, rng)
    about_grey = cv2.Rodrigues(np.full(3, angle / math.sqrt(3)))[0]
    matrix = gain * (saturation * np.eye(3) + (1 - saturation) * LUMA) @ about_grey
    sheen = rng.uniform(0, 28) * rng.random() * np.exp(rng.uniform(-0.25, 0.25, 3))
    return cv2.transform(pixels, np.column_stack([matrix, sheen]))


def with_shadow(ground: np.ndarray, opacity: np.ndarray, rng: Generator) -> np.ndarray:
    shift = np.column_stack([np.eye(2), rng.uniform(-0.04, 0.04, 2) * len(ground)])
    shadow = cv2.blur(cv2.warpAffine(opacity, shift, opacity.shape), (int(rng.integers(5, 25)),) * 2)
    return blend(ground, np.zeros_like(ground), shadow * rng.uniform(0.1, 0.6))
