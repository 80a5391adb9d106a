"""Random fields, colours and turns, for what is drawn."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

Choice = TypeVar("Choice")


def clouds(side: int, cells: int, rng: Generator) -> np.ndarray:
    """Smooth noise with about `cells` bumps across, and a deviation near 1."""
    coarse = rng.standard_normal((cells + 1, cells + 1), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def rough(side: int, cells: int, rng: Generator) -> np.ndarray:
    """Clouds with finer clouds on them."""
    return sum(0.8 * 0.55**octave * clouds(side, min(cells * 3**octave, side), rng) for octave in range(3))  # type: ignore[return-value]


def colour(hue: float, saturation: float, value: float) -> np.ndarray:
    """BGR from 0 to 255, for a hue in degrees and the others from 0 to 1."""
    return 255 * cv2.cvtColor(np.array([[[hue % 360, saturation, value]]], np.float32), cv2.COLOR_HSV2BGR)[0, 0]


def shaded(tint: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """A picture of one colour, as bright as `gain` says."""
    return cv2.merge([cv2.convertScaleAbs(np.maximum(gain, 0), alpha=float(level)) for level in tint])


def blend(under: np.ndarray, over: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(over, under, opacity, 1 - opacity)


def turn_of(degrees: float, scale: float, rng: Generator, stretch: tuple[float, float] = (1, 1)) -> np.ndarray:
    """A 2x2 matrix that stretches x and y, turns and scales. Half of the time it mirrors too."""
    return cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2] * stretch * (rng.choice((-1, 1)), 1)


def one_of(choices: Sequence[Choice], rng: Generator) -> Choice:
    return choices[int(rng.integers(len(choices)))]


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(low * (high / low) ** rng.random())
