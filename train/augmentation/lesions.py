"""Damage of no disease in particular, so that a network learns to see damage that it cannot name."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from train.augmentation.copy_paste import Lesion, laid_on
from train.augmentation.textures import blend, clouds, colour, log_uniform, one_of, rough, shaded

# The ranges of hue, saturation and value.
BROWN = ((10, 38), (0.3, 0.75), (0.22, 0.65))
BLACK = ((-20, 40), (0.1, 0.6), (0.07, 0.22))
TAN = ((10, 45), (0.05, 0.4), (0.45, 0.9))
RUST = ((12, 40), (0.35, 0.8), (0.5, 0.9))
CREAM = ((20, 70), (0.04, 0.3), (0.7, 0.98))
PURPLE = ((-35, 12), (0.15, 0.6), (0.2, 0.6))
PINK = ((-60, 25), (0.03, 0.2), (0.65, 0.95))
YELLOW = ((45, 65), (0.5, 0.9), (0.55, 0.9))
DEAD_TISSUE = (BROWN, BROWN, BLACK, TAN, TAN, RUST, RUST, CREAM, PURPLE)
MIN_LEAF_PX = 300  # in area. On a smaller leaf a lesion looks like any twig or gap
VISIBLE_CHANGE, MIN_VISIBLE_PX = 24, 70  # how many grey levels, in how many pixels
COPIED = 0.3
# Of a leaf. Healthy leaves on the bush have a nick or two, and the gap between these leaves no doubt which is which.
BLEMISH_SHARES, MIN_SPOTTED_SHARE = (0.0006, 0.004), 0.016
USUAL_LEAF_GREY = 110


def draw_lesions(
    view: np.ndarray, leaf: np.ndarray, donors: Sequence[Lesion], rng: Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """The view with damage where `leaf` is 1, and where that is. None if it would be too slight to see."""
    if (places := _places(leaf)) is None:
        return None
    leaf_px, (light, grey) = math.sqrt(len(places)), _light(view, places, rng)
    drawn, damaged = view, np.zeros(leaf.shape, bool)
    for _ in range(1 + (rng.random() < 0.25)):
        if donors and rng.random() < COPIED:
            donor, place = one_of(donors, rng), places[rng.integers(len(places))]
            tissue, opacity = laid_on(donor, np.sqrt(light), grey, place, leaf_px, rng)
            drawn, where = blend(drawn, tissue, opacity * leaf), opacity * leaf > 0.5
        elif (lot := rng.random()) < 0.05:
            drawn, where = _flush(drawn, leaf, light, leaf_px, rng)
        elif lot < 0.11:
            drawn, where = _specks(drawn, leaf, light, places, rng)
        elif lot < 0.32:
            drawn, where = _lace(drawn, leaf, light, _blotches(len(view), places, leaf_px, rng), leaf_px, rng)
        elif lot < 0.45:
            drawn, where = _mould(drawn, leaf, light, places, rng)
        else:
            depth = (_spots if lot < 0.66 else _blotches)(len(view), places, leaf_px, rng)
            drawn, where = _dead_tissue(drawn, leaf, light, depth, rng)
        damaged |= where
    visible = np.count_nonzero(damaged & (np.maximum.reduce(cv2.split(cv2.absdiff(drawn, view))) > VISIBLE_CHANGE))
    is_plain = visible >= max(MIN_VISIBLE_PX, 3 * BLEMISH_SHARES[1] * len(places))
    return (drawn, damaged) if is_plain else None


def draw_blemishes(view: np.ndarray, leaf: np.ndarray, rng: Generator) -> np.ndarray:
    """With a mark or two that are no disease."""
    if (places := _places(leaf)) is None:
        return view
    centres = places[rng.integers(len(places), size=rng.integers(1, 3))]
    radius = math.sqrt(log_uniform(*BLEMISH_SHARES, rng) * len(places) / len(centres) / math.pi)
    return _dead_tissue(view, leaf, _light(view, places, rng)[0], _dots(len(view), centres, radius, rng), rng)[0]


def _places(leaf: np.ndarray) -> np.ndarray | None:
    """Its pixels as x and y, if they are enough to draw on."""
    places = np.argwhere(leaf > 0.9)[:, ::-1]
    return places if len(places) >= MIN_LEAF_PX else None


def _light(view: np.ndarray, places: np.ndarray, rng: Generator) -> tuple[np.ndarray, float]:
    """How brightly each pixel is lit, and the leaf's mean grey."""
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY).astype(np.float32) + 8
    lit = float(grey[places[:, 1], places[:, 0]].mean())
    return (grey / lit) ** np.float32(rng.uniform(0.3, 0.8)) * np.float32((lit / USUAL_LEAF_GREY) ** 0.45), lit


def _spots(side: int, places: np.ndarray, leaf_px: float, rng: Generator) -> np.ndarray:
    """Like the blotches, a depth: 0 at a lesion's edge, towards 1 inside and -1 outside."""
    radius = max(leaf_px * log_uniform(0.009, 0.075, rng), 1)
    count = math.ceil(log_uniform(MIN_SPOTTED_SHARE, 0.2, rng) * leaf_px**2 / (math.pi * radius**2))
    centres = places[rng.integers(len(places), size=3 * min(count, 150))]
    if rng.random() < 0.5:  # in one part of the leaf
        centres = centres[np.argsort(np.linalg.norm(centres - centres[0], axis=1))]
    return _dots(side, centres[: len(centres) // 3], radius, rng)


def _dots(side: int, centres: np.ndarray, radius: float, rng: Generator) -> np.ndarray:
    dots = np.zeros((side, side), np.uint8)
    for x, y in centres.tolist():
        axes = [round(16 * radius * log_uniform(0.55, 1.5, rng) * stretch) for stretch in (1, rng.uniform(0.7, 1))]
        cv2.ellipse(dots, (16 * x, 16 * y), axes, rng.uniform(0, 180), 0, 360, (255,), -1, cv2.LINE_AA, 4)
    level = cv2.GaussianBlur(dots.astype(np.float32) / 255, (0, 0), min(0.5 * radius, 3))
    return 2.4 * level * (1 + rng.uniform(0.05, 0.3) * clouds(side, round(side / max(radius, 2)), rng)) - 1


def _blotches(side: int, places: np.ndarray, leaf_px: float, rng: Generator) -> np.ndarray:
    most = 0.9 if leaf_px > 70 else 0.55  # a small leaf that is dead all over is litter
    steps, radius = np.arange(side, dtype=np.float32), leaf_px * log_uniform(0.12, most, rng)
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
        view = blend(view, shaded(_tint((YELLOW, YELLOW, BLACK, PURPLE), rng), light), halo)
    texture = light * (1 + rng.uniform(0.03, 0.18) * rough(side, int(rng.integers(8, 40)), rng))
    if rng.random() < 0.5:  # the grain of a sharp close-up, which only roads have in the photos
        texture *= 1 + rng.uniform(0.03, 0.16) * clouds(side, round(side * rng.uniform(0.4, 1)), rng)
    if rng.random() < 0.3:  # rings of growth
        texture *= 1 + rng.uniform(0.04, 0.15) * np.sin(depth * rng.uniform(10, 35))
    if rng.random() < 0.25:  # fruiting bodies
        texture *= 1 - rng.uniform(0.3, 0.8) * _ramp(clouds(side, int(rng.integers(30, 100)), rng), 1.2, 1.8)
    tissue = shaded(_tint(DEAD_TISSUE, rng), texture)
    if rng.random() < 0.55:
        margin = 1 - _ramp(depth, 0.05, rng.uniform(0.15, 0.7))
        tissue = blend(tissue, shaded(_tint((BROWN, BLACK, PURPLE, RUST), rng), texture), margin)
    opacity = _ramp(depth, -(soft := log_uniform(0.02, 0.35, rng)), soft) * leaf
    return blend(view, tissue, opacity * rng.uniform(0.65, 1)), opacity > 0.5


def _lace(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, depth: np.ndarray, leaf_px: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Tissue that is eaten away between the veins: holes or pale windows, in a net of dead rims."""
    side = len(view)
    eaten = np.minimum(
        rough(side, math.ceil(side / leaf_px * rng.uniform(7, 20)), rng) + rng.uniform(0, 0.7), 5 * depth
    )
    rims = _ramp(eaten, -rng.uniform(0.3, 0.8), -0.1) * leaf
    view = blend(view, shaded(_tint((TAN, CREAM, PINK, BROWN), rng), np.sqrt(light)), rims * rng.uniform(0.7, 1))
    holes = _ramp(eaten, start := rng.uniform(0.1, 0.9), start + 0.3) * leaf
    return blend(view, shaded(_tint((BLACK,), rng), light), holes * rng.uniform(0.6, 1)), rims > 0.5


def _flush(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, leaf_px: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A broad bronzing, through which the veins still show."""
    cover = _ramp(rough(len(view), max(round(2.5 * len(view) / leaf_px), 2), rng), -0.8, 0.8) * leaf
    return blend(view, shaded(_tint((BROWN, RUST, PURPLE), rng), light), cover * rng.uniform(0.55, 0.9)), cover > 0.5


def _mould(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, places: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Round, pale, powdery patches, as blister blight makes. Unlike a reflection they are matt and ignore the folds."""
    side, radius = len(view), math.sqrt(len(places)) * log_uniform(0.07, 0.26, rng)
    depth = _dots(side, places[rng.integers(len(places), size=rng.integers(1, 6))], radius, rng)
    grain = clouds(side, int(rng.integers(40, 130)), rng)
    patches = cv2.blur(depth, (math.ceil(radius * rng.uniform(0.1, 0.8)),) * 2) + rng.uniform(0.05, 0.45) * grain
    if rng.random() < 0.4:
        rim = _ramp(patches, -0.9, -0.2) * (depth > -0.99) * leaf * rng.uniform(0.3, 0.8)
        view = blend(view, shaded(_tint((YELLOW, RUST, PURPLE), rng), light), rim)
    opacity = _ramp(patches, -0.3, 0.6) * leaf
    powder = shaded(_tint((CREAM, CREAM, PINK), rng), light**0.3 * (1 + rng.uniform(0.02, 0.1) * grain))
    return blend(view, powder, opacity * rng.uniform(0.7, 1)), opacity > 0.5


def _specks(
    view: np.ndarray, leaf: np.ndarray, light: np.ndarray, places: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pale points a pixel or two across, as many diseases begin."""
    dots = np.zeros(leaf.shape, np.uint8)
    near = np.argsort(np.linalg.norm(places - places[rng.integers(len(places))], axis=1))[: len(places) // 2]
    for x, y in places[rng.choice(near, round(log_uniform(30, 130, rng)))].tolist():
        cv2.circle(dots, (16 * x, 16 * y), round(log_uniform(6, 20, rng)), (rng.uniform(190, 255),), -1, cv2.LINE_AA, 4)
    opacity = cv2.GaussianBlur(dots.astype(np.float32) / 255, (3, 3), 0.4) * leaf
    tissue = shaded(_tint((TAN, RUST, CREAM), rng), np.sqrt(light))
    return blend(view, tissue, opacity * rng.uniform(0.75, 1)), opacity > 0.2


def _ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    return np.clip((values - start) / (end - start), 0, 1).astype(np.float32, copy=False)


def _tint(palette: tuple[tuple[tuple[float, float], ...], ...], rng: Generator) -> np.ndarray:
    return colour(*(rng.uniform(*span) for span in one_of(palette, rng)))
