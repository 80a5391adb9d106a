"""Drawn close-ups of one tea leaf, healthy or with plain lesions.

The bundles in tests/fixtures were trained on these, so a change to the drawing means making the fixtures again.
"""

import zlib

import cv2
import numpy as np

SIDE_PX = 448
HEALTHY = "healthy"
GREENS_BGR = np.array([(46, 104, 52), (44, 124, 70), (52, 136, 92), (58, 100, 54)], np.float32)
# How many lesions, their radius as a share of the leaf's length, and the colours of their middle, rim and halo.
LESIONS = {
    "brown_blight": ((1, 3), (0.09, 0.13), (62, 98, 146), (30, 46, 80), (48, 150, 160)),
    "grey_blight": ((1, 3), (0.09, 0.13), (172, 182, 190), (40, 52, 74), (50, 104, 104)),
    "mosquito_bug": ((40, 60), (0.010, 0.020), (24, 30, 44), (22, 32, 50), (36, 84, 92)),
    "red_rust": ((7, 12), (0.028, 0.045), (38, 104, 204), (34, 62, 150), (44, 132, 140)),
}
LABELS = (HEALTHY, *LESIONS)


def close_up(label: str, seed: int) -> np.ndarray:
    """A BGR picture: one sharp leaf over others that are out of focus."""
    rng = np.random.default_rng([seed, zlib.crc32(label.encode())])
    picture = np.full((SIDE_PX // 4, SIDE_PX // 4, 3), (22, 40, 26), np.float32)
    for _ in range(14):
        leaf, cover = _leaf(rng, len(picture), rng.uniform(0.4, 0.7), rng.uniform(-0.5, 0.5, 2), HEALTHY)
        picture += (leaf * rng.uniform(0.45, 0.9) - picture) * cover
    picture = cv2.GaussianBlur(cv2.resize(picture, (SIDE_PX, SIDE_PX)), (0, 0), 3)
    leaf, cover = _leaf(rng, SIDE_PX, rng.uniform(0.85, 1.15), rng.uniform(-0.05, 0.05, 2), label)
    picture *= 1 - 0.5 * cv2.blur(cover, (41, 41))[..., None]
    picture += (leaf - picture) * cover
    picture = cv2.GaussianBlur(picture, (0, 0), 0.6) * rng.uniform(0.9, 1.15) + rng.normal(0, 2, (*cover.shape[:2], 1))
    return picture.clip(0, 255).astype(np.uint8)


def _leaf(rng, side, length, centre, label):
    """Its colours and opacity on a square. `length` and `centre` are shares of the side."""
    y, x = (np.mgrid[:side, :side].astype(np.float32) / side - 0.5 - centre[:, None, None].astype(np.float32)) / length
    turn = rng.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    along = x * cos + y * sin + 0.5
    across = y * cos - x * sin + rng.uniform(-0.15, 0.15) * (along - 0.5) ** 2
    outline = np.abs(np.sin(np.pi * along.clip(0, 1) ** 0.9)) ** 0.85
    half_width = outline * (rng.uniform(0.21, 0.25) + 0.006 * (along * 36 % 1))
    cover = ((half_width - np.abs(across)) * side * length - 0.1).clip(0, 1)
    between_veins = np.abs(np.sin(np.pi * 8 * (along - 1.2 * np.abs(across) ** 0.85)))
    veins = np.maximum(np.exp(-((across / 0.006) ** 2)), 0.3 * np.exp(-((between_veins / 0.1) ** 2)))
    light = 0.86 + 0.14 * np.sqrt(between_veins) + rng.uniform(-0.1, 0.1) * np.tanh(across * 40)
    light += 0.04 * _noise(rng, side, 8) + 0.02 * _noise(rng, side, 90)
    gloss = np.exp(-(((across - rng.uniform(-0.1, 0.1)) / 0.07) ** 2) - ((along - rng.uniform(0.3, 0.7)) / 0.25) ** 2)
    leaf = rng.choice(GREENS_BGR) + veins[..., None] * (22, 48, 48) + 26 * (gloss * between_veins)[..., None]
    if label != HEALTHY:
        leaf = _with_lesions(rng, leaf, along, across, *LESIONS[label])
    return (leaf * light[..., None]).astype(np.float32), cover[..., None].astype(np.float32)


def _with_lesions(rng, leaf, along, across, counts, radii, middle, rim, halo):
    side = len(leaf)
    distance = np.full(along.shape, np.inf, np.float32)  # from the nearest lesion's centre, in its radii
    for _ in range(rng.integers(*counts)):
        x, y, radius = rng.uniform(0.27, 0.73), rng.uniform(-0.15, 0.15), rng.uniform(*radii)
        distance = np.minimum(distance, np.hypot((along - x) / 1.2, across - y) / radius)
    distance *= 1 + 0.1 * _noise(rng, side, 12) + 0.07 * _noise(rng, side, 45)
    dead = np.array(middle) + (np.array(rim) - middle) * ((distance[..., None] - 0.7) / 0.2).clip(0, 1)
    dead *= (1 + 0.07 * np.sin(distance * 22) + 0.09 * _noise(rng, side, 30) + 0.07 * _noise(rng, side, 150))[..., None]
    leaf = leaf + (halo - leaf) * ((1.45 - distance[..., None]) / 0.5).clip(0, 0.8)
    return leaf + (dead - leaf) * ((1.05 - distance[..., None]) / 0.1).clip(0, 1)


def _noise(rng, side, cells):
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
