"""What the field does to a picture, applied at the size at which a network sees it."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from engine.images.changes import motion_blur

Corruption = Callable[[np.ndarray, Generator], np.ndarray]


def _occlude(share: float, view: np.ndarray, rng: Generator) -> np.ndarray:
    sides, hidden = np.array(view.shape[:2]), view.copy()
    height, width = (sides * share**0.5).round().astype(int)
    top, left = rng.integers(sides - (height, width) + 1)
    hidden[top : top + height, left : left + width] = view.mean((0, 1))
    return hidden


def _add_noise(sigma: float, view: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.add(view, sigma * rng.standard_normal(view.shape, np.float32), dtype=cv2.CV_8U)


def _defocus(sigma: float, view: np.ndarray, _: Generator) -> np.ndarray:
    return cv2.GaussianBlur(view, (0, 0), sigma)


def _smear(length: int, view: np.ndarray, rng: Generator) -> np.ndarray:
    return motion_blur(view, length, 0 if rng.random() < 0.5 else 90)


def _expose(gain: float, view: np.ndarray, _: Generator) -> np.ndarray:
    return cv2.convertScaleAbs(view, alpha=gain)


CORRUPTIONS: dict[str, Corruption] = {
    "occlusion, 10% of the view": partial(_occlude, 0.1),
    "occlusion, 25% of the view": partial(_occlude, 0.25),
    "noise, sigma 10": partial(_add_noise, 10),
    "noise, sigma 25": partial(_add_noise, 25),
    "blur, sigma 1.5 px": partial(_defocus, 1.5),
    "blur, 9 px of motion": partial(_smear, 9),
    "dim light, 0.35 times": partial(_expose, 0.35),
    "harsh light, 1.8 times": partial(_expose, 1.8),
}
