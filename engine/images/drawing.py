"""Drawn tea canopy, for the demo and for a bundle's reference inputs, where no photo may be shipped."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

LEAF_GREENS_BGR = np.array([(52, 112, 48), (48, 140, 72), (44, 160, 104), (60, 176, 132), (64, 104, 52)])
SHADE_BGR = (18, 34, 20)
LAYERS = 3
DEAD_BGR, RIM_BGR, HALO_BGR = (70, 112, 164), (30, 44, 78), (48, 150, 150)


def draw_canopy(width: int, height: int, seed: int, leaf_px: int = 260, spotted_from_x: float = math.inf) -> np.ndarray:
    """Layers of leaves, darker and softer with depth. The top ones from `spotted_from_x` on have brown spots."""
    rng = np.random.default_rng(seed)
    canopy: np.ndarray = np.full((height, width, 3), SHADE_BGR, np.uint8)
    for layer in range(1, LAYERS + 1):
        canopy = cv2.GaussianBlur(canopy, (0, 0), leaf_px / 110)
        on_top = layer == LAYERS
        for _ in range(1 + (2 if on_top else 5) * width * height // leaf_px**2):
            length = round(leaf_px * rng.uniform(0.7, 1.2))
            x, y = rng.integers(0, (width, height)).tolist()
            leaf, cover = _draw_leaf(rng, length, spotted=on_top and x >= spotted_from_x)
            _lay_on(
                canopy, leaf * (layer / LAYERS) ** 0.7, cover, x - length // 2, y - length // 2, rng.uniform(0, 360)
            )
    return canopy


def draw_blighted(canopy: np.ndarray, centres: Iterable[tuple[int, int]], leaf_px: int, seed: int = 0) -> np.ndarray:
    """A copy, with a further leaf on top at each centre. It has a dead patch there, a third of its length across."""
    rng, canopy = np.random.default_rng(seed), canopy.copy()
    for x, y in centres:
        length = round(leaf_px * rng.uniform(1.0, 1.2))
        leaf, cover = _draw_leaf(rng, length, spotted=False)
        _blight(rng, leaf)
        _lay_on(canopy, leaf, cover, x - length // 2, y - length // 2, rng.uniform(0, 360))
    return canopy


def _blight(rng: np.random.Generator, leaf: np.ndarray) -> None:
    """Mottled, with a ragged dark rim and a yellow halo."""
    side = len(leaf)
    ragged, mottle = (cv2.resize(rng.normal(size=(cells, cells)), (side, side)) for cells in (20, 70))
    across, along = np.mgrid[-0.5 : 0.5 : side * 1j, -0.5 : 0.5 : side * 1j]
    reach = np.hypot(across / 0.12, along / 0.17) + 0.25 * ragged  # 1 at the patch's edge
    for colour, edge, softness in ((HALO_BGR, 1.3, 0.35), (RIM_BGR, 1.05, 0.1), (DEAD_BGR, 0.9, 0.3)):
        opacity = np.clip((edge - reach) / softness, 0, 1)[..., None]
        leaf += opacity * (np.multiply.outer(1 + 0.14 * mottle, colour) - leaf)


def _draw_leaf(rng: np.random.Generator, length: int, spotted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Colours and opacity on a square, with the midrib along its middle row."""
    across, along = np.mgrid[-0.5 : 0.5 : length * 1j, 0 : 1 : length * 1j].astype(np.float32)
    teeth = 0.004 * (along * 34 % 1)
    half_width = rng.uniform(0.17, 0.23) * np.abs(np.sin(np.pi * along**0.9)) ** 0.9 + teeth
    cover = np.clip((half_width - np.abs(across)) * length, 0, 1)
    between_veins = np.abs(np.sin(np.pi * 8 * (along - 1.4 * np.abs(across) ** 0.85)))
    veins = np.maximum(np.exp(-((across / 0.007) ** 2)), 0.3 * np.exp(-((between_veins / 0.12) ** 2)))
    light = 0.9 + 0.1 * np.sqrt(between_veins) + rng.uniform(-0.12, 0.12) * np.tanh(across * 40)
    gloss = np.exp(-(((across - rng.uniform(-0.1, 0.1)) / 0.06) ** 2) - ((along - rng.uniform(0.3, 0.7)) / 0.25) ** 2)
    leaf = light[..., None] * rng.choice(LEAF_GREENS_BGR) + (48 * veins + 42 * gloss * between_veins)[..., None]
    for _ in range(rng.integers(18, 45) if spotted else 0):
        centre = (round(length * rng.uniform(0.2, 0.8)), round(length * rng.normal(0.5, 0.07)))
        radius = max(1, round(length * rng.uniform(0.006, 0.018)))
        cv2.circle(leaf, centre, radius + 1, (40, 92, 108), cv2.FILLED)
        cv2.circle(leaf, centre, radius, (24, 36, 54), cv2.FILLED)
    return leaf.astype(np.float32), cover.astype(np.float32)


def _lay_on(canopy: np.ndarray, leaf: np.ndarray, cover: np.ndarray, x: int, y: int, degrees: float) -> None:
    side = len(leaf)
    under = canopy[max(y, 0) : y + side, max(x, 0) : x + side]
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, 1)
    turn[:, 2] += (min(x, 0), min(y, 0))
    leaf, cover = (cv2.warpAffine(layer, turn, under.shape[1::-1]) for layer in (leaf, cover))
    shaded = under * (1 - 0.45 * cv2.blur(cover, (side // 10 + 1,) * 2))[..., None]
    under[:] = np.clip(shaded + (leaf - shaded) * cover[..., None], 0, 255)
