"""Drawn damage of no disease in particular, so that a network learns to see damage that it cannot name."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from train.scenes.textures import blend, clouds, colour, log_uniform, rough, shaded

# The ranges of hue, saturation and value.
BROWN = ((10, 38), (0.3, 0.75), (0.22, 0.65))
BLACK = ((-20, 40), (0.1, 0.6), (0.07, 0.22))
TAN = ((10, 45), (0.05, 0.4), (0.45, 0.9))
RUST = ((12, 40), (0.35, 0.8), (0.5, 0.9))
CREAM = ((20, 70), (0.04, 0.3), (0.7, 0.98))
PURPLE = ((-35, 12), (0.15, 0.6), (0.2, 0.6))
YELLOW = ((45, 65), (0.5, 0.9), (0.55, 0.9))
DEAD_TISSUE = (BROWN, BROWN, BLACK, TAN, TAN, RUST, RUST, CREAM, PURPLE)
MIN_LEAF_SHARE = 0.012  # of the view
MIN_VISIBLE_CHANGE = 0.025  # in grey levels, averaged over the view
USUAL_LEAF_GREY = 110


def draw_lesions(view: np.ndarray, leaf: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray] | None:
    """The view with damage where `leaf` is 1, and where that is. None if it would be too slight to see."""
    rows, columns = np.nonzero(leaf > 0.9)
    if len(rows) < MIN_LEAF_SHARE * leaf.size:
        return None
    places, leaf_px = np.stack([columns, rows], 1), math.sqrt(len(rows))
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY).astype(np.float32) + 8
    lit = float(grey[rows, columns].mean())
    light = (grey / lit) ** np.float32(rng.uniform(0.3, 0.8)) * np.float32((lit / USUAL_LEAF_GREY) ** 0.45)
    drawn, damaged = view, np.zeros(leaf.shape, bool)
    for _ in range(1 + (rng.random() < 0.25)):
        if (lot := rng.random()) < 0.1:
            drawn, where = _flush(drawn, leaf, light, leaf_px, rng)
        elif lot < 0.26:
            drawn, where = _specks(drawn, leaf, light, places, rng)
        else:
            depth = (_spots if lot < 0.6 else _blotches)(len(view), places, leaf_px, rng)
            drawn, where = _dead_tissue(drawn, leaf, light, depth, rng)
        damaged |= where
    change = cv2.norm(drawn, view, cv2.NORM_L1) / view.size
    return (drawn, damaged.astype(np.float32)) if change >= MIN_VISIBLE_CHANGE and damaged.any() else None


def _spots(side: int, places: np.ndarray, leaf_px: float, rng: Generator) -> np.ndarray:
    """Like the blotches, a depth: 0 at a lesion's edge, towards 1 inside and -1 outside."""
    radius = max(leaf_px * log_uniform(0.008, 0.055, rng), 0.9)
    count = max(round(log_uniform(0.006, 0.16, rng) * leaf_px**2 / (math.pi * radius**2)), 1)
    centres = places[rng.integers(len(places), size=3 * min(count, 150))]
    if rng.random() < 0.5:  # in one part of the leaf
        centres = centres[np.argsort(np.linalg.norm(centres - centres[0], axis=1))]
    dots = np.zeros((side, side), np.uint8)
    for x, y in centres[: len(centres) // 3].tolist():
        axes = [round(16 * radius * log_uniform(0.55, 1.5, rng) * stretch) for stretch in (1, rng.uniform(0.7, 1))]
        cv2.ellipse(dots, (16 * x, 16 * y), axes, rng.uniform(0, 180), 0, 360, (255,), -1, cv2.LINE_AA, 4)
    level = cv2.GaussianBlur(dots.astype(np.float32) / 255, (0, 0), min(0.5 * radius, 3))
    return 2.4 * level * (1 + rng.uniform(0.05, 0.3) * clouds(side, round(side / max(radius, 2)), rng)) - 1


def _blotches(side: int, places: np.ndarray, leaf_px: float, rng: Generator) -> np.ndarray:
    steps, radius = np.arange(side, dtype=np.float32), leaf_px * log_uniform(0.06, 0.55, rng)
    depth = np.full((side, side), -2, np.float32)
    for _ in range(rng.integers(1, 2 if radius > 0.25 * leaf_px else 5)):
        some = places[rng.integers(len(places), size=rng.choice((1, 12)))]
        x, y = some[np.linalg.norm(some - some.mean(0), axis=1).argmax()].tolist()  # often at a tip or an edge
        across, down = (radius * log_uniform(0.65, 1.3, rng) for _ in range(2))
        depth = np.maximum(depth, 1 - np.sqrt(((steps - x) / across) ** 2 + ((steps[:, None] - y) / down) ** 2))
    return depth + rng.uniform(0.04, 0.25) * rough(side, max(round(side / radius), 2), rng)


def _dead_tissue(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, depth: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    side = len(view)
    if rng.random() < 0.4:
        halo = _ramp(depth, -rng.uniform(0.3, 0.9), 0) * leaf * rng.uniform(0.3, 0.85)
        view = blend(view, shaded(_one_of((YELLOW, YELLOW, BLACK, PURPLE), rng), light), halo)
    texture = light * (1 + rng.uniform(0.03, 0.18) * rough(side, int(rng.integers(8, 40)), rng))
    if rng.random() < 0.3:  # rings of growth
        texture *= 1 + rng.uniform(0.04, 0.15) * np.sin(depth * rng.uniform(10, 35))
    tissue = shaded(_one_of(DEAD_TISSUE, rng), texture)
    if rng.random() < 0.55:
        margin = 1 - _ramp(depth, 0.05, rng.uniform(0.15, 0.7))
        tissue = blend(tissue, shaded(_one_of((BROWN, BLACK, PURPLE, RUST), rng), texture), margin)
    opacity = _ramp(depth, -(soft := log_uniform(0.02, 0.35, rng)), soft) * leaf
    return blend(view, tissue, opacity * rng.uniform(0.65, 1)), opacity > 0.5


def _flush(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, leaf_px: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A broad bronzing, through which the veins still show."""
    cover = _ramp(rough(len(view), max(round(2.5 * len(view) / leaf_px), 2), rng), -0.8, 0.8) * leaf
    return blend(view, shaded(_one_of((BROWN, RUST, PURPLE), rng), light), cover * rng.uniform(0.55, 0.9)), cover > 0.5


def _specks(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, places: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pale points a pixel or two across, as many diseases begin."""
    dots = np.zeros(leaf.shape, np.uint8)
    near = np.argsort(np.linalg.norm(places - places[rng.integers(len(places))], axis=1))[: int(0.15 * leaf.size)]
    for x, y in places[rng.choice(near, round(log_uniform(15, 70, rng)))].tolist():
        cv2.circle(dots, (16 * x, 16 * y), round(log_uniform(6, 20, rng)), (rng.uniform(190, 255),), -1, cv2.LINE_AA, 4)
    opacity = cv2.GaussianBlur(dots.astype(np.float32) / 255, (3, 3), 0.4) * leaf
    tissue = shaded(_one_of((TAN, RUST, CREAM), rng), np.sqrt(light))
    return blend(view, tissue, opacity * rng.uniform(0.75, 1)), opacity > 0.2


def _ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    return np.clip((values - start) / (end - start), 0, 1).astype(np.float32, copy=False)


def _one_of(palette: tuple[tuple[tuple[float, float], ...], ...], rng: Generator) -> np.ndarray:
    return colour(*(rng.uniform(*span) for span in palette[rng.integers(len(palette))]))
