"""What a bush holds that is not green, and is no damage either: flowers, buds, stems, and gaps to the ground or sky.

Each gives its colours and their opacity over the whole view, for leaves that are `leaf_px` long.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from train.augmentation.textures import blend, clouds, colour, log_uniform, one_of, rough, shaded

Drawn = tuple[np.ndarray, np.ndarray]
FINE = 4  # bits below a pixel, for OpenCV's shapes


def flower(view: np.ndarray, place: np.ndarray, leaf_px: float, rng: Generator) -> Drawn:
    """White petals around yellow stamens, open or in bud, fresh or browning."""
    side, radius, is_bud = len(view), leaf_px * log_uniform(0.12, 0.42, rng), rng.random() < 0.3
    petal = colour(rng.uniform(30, 75), log_uniform(0.03, 0.45 if is_bud else 0.25, rng), rng.uniform(0.55, 1))
    drawn, mask = shaded(petal, np.ones((side, side), np.float32)), np.zeros((side, side), np.uint8)
    squash, first = np.array([1, rng.uniform(0.55, 1)])[:: rng.choice((-1, 1))], rng.uniform(0, 2 * math.pi)
    for angle in first + np.linspace(0, 2 * math.pi, 1 if is_bud else int(rng.integers(4, 8)), endpoint=False):
        centre = place + (not is_bud) * rng.uniform(0.35, 0.6) * radius * squash * (math.cos(angle), math.sin(angle))
        axes = radius * rng.uniform(0.35, 0.55, 2)
        _ellipse(drawn, centre, 1.08 * axes, angle, petal * rng.uniform(0.6, 0.9))
        _ellipse(drawn, centre, axes, angle, petal * rng.uniform(0.85, 1.05))
        _ellipse(mask, centre, axes, angle, (255,))
    if not is_bud and rng.random() < 0.85:
        stamens, spread = (
            colour(rng.uniform(35, 56), rng.uniform(0.5, 0.95), rng.uniform(0.65, 1)),
            rng.uniform(0.3, 0.6),
        )
        middle = place + radius * rng.uniform(-0.25, 0.25, 2)
        for canvas, tint in ((drawn, 0.85 * stamens), (mask, (255,))):
            _ellipse(canvas, middle, spread * radius * squash, 0, tint)
        for tip in middle + rng.normal(0, 0.5 * spread * radius, (30, 2)) * squash:
            _ellipse(drawn, tip, np.full(2, 0.05 * radius), 0, stamens * rng.uniform(0.55, 1.15))
    light = 1 + rng.uniform(0.04, 0.16) * rough(side, max(round(1.5 * side / radius), 2), rng)
    return cv2.convertScaleAbs(cv2.GaussianBlur(drawn, (0, 0), 0.7) * light[..., None]), _soft(mask, rng)


def stem(view: np.ndarray, place: np.ndarray, leaf_px: float, rng: Generator) -> Drawn:
    """A woody one that ends here in a pale cut, or goes on."""
    side, width = len(view), max(leaf_px * log_uniform(0.025, 0.13, rng), 1.5)
    bark = colour(rng.uniform(0, 45), rng.uniform(0.1, 0.65), rng.uniform(0.25, 0.85))
    mask, angle, is_cut = np.zeros((side, side), np.uint8), rng.uniform(0, 2 * math.pi), rng.random() < 0.6
    angles = angle + np.cumsum(rng.normal(0, 0.15, 6))
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) * leaf_px * rng.uniform(0.1, 0.4)
    path = np.vstack([(0, 0), np.cumsum(steps, 0)])
    path += place - (0 if is_cut else path[3])
    cv2.polylines(mask, [(path * 2**FINE).astype(np.int32)], False, (255,), round(width), cv2.LINE_AA, FINE)
    roundness = 0.45 + 0.7 * cv2.blur(mask, (round(width) + 1,) * 2).astype(np.float32) / 255
    drawn = shaded(bark, roundness * (1 + 0.15 * rough(side, int(rng.integers(15, 50)), rng)))
    if is_cut:
        wood = colour(rng.uniform(15, 50), rng.uniform(0.05, 0.45), rng.uniform(0.6, 1))
        for canvas, tint in ((drawn, wood), (mask, (255,))):
            _ellipse(canvas, place, width * np.array([0.8, 0.62]), angle, tint)
    return drawn, _soft(mask, rng)


def gap(view: np.ndarray, place: np.ndarray, leaf_px: float, rng: Generator) -> Drawn:
    """Sunlit soil, litter or sky where the view is darkest, since that is where it looks between the leaves."""
    side = len(view)
    grey = cv2.GaussianBlur(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), (0, 0), 0.8).astype(np.float32)
    dark = np.clip((np.quantile(grey[::4, ::4], rng.uniform(0.08, 0.25)) - grey) / 4, 0, 1).astype(np.float32)
    near = np.zeros((side, side), np.uint8)
    _ellipse(near, place, leaf_px * rng.uniform(0.4, 1.2, 2), 0, (1,))
    is_sky = rng.random() < 0.35
    hue, saturation, value = ((190, 230), (0, 0.25), (0.8, 1)) if is_sky else ((10, 50), (0.1, 0.6), (0.3, 0.95))
    tint = colour(*(rng.uniform(*span) for span in (hue, saturation, value)))
    drawn = shaded(tint, 1 + rng.uniform(0, 0.1 if is_sky else 0.3) * rough(side, int(rng.integers(6, 40)), rng))
    drawn = blend(drawn, view, np.clip(clouds(side, int(rng.integers(8, 25)), rng) * 2 - rng.uniform(0, 3), 0, 1))
    return drawn, _soft(255 * cv2.morphologyEx(dark * near, cv2.MORPH_OPEN, np.ones((3, 3))), rng)


def any_distractor(rng: Generator) -> Callable[[np.ndarray, np.ndarray, float, Generator], Drawn]:
    return one_of((flower, flower, stem, gap, gap), rng)


def _ellipse(canvas: np.ndarray, centre: np.ndarray, axes: np.ndarray, angle: float, tint: object) -> None:
    middle, sizes = ((pair * 2**FINE).astype(int).tolist() for pair in (centre, axes))
    cv2.ellipse(canvas, middle, sizes, math.degrees(angle), 0, 360, np.ravel(tint).tolist(), -1, cv2.LINE_AA, FINE)  # type: ignore[call-overload]


def _soft(mask: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), log_uniform(0.4, 1.5, rng))
