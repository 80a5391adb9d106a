"""WaveLiteNet's five augmentations: scaling, rotation, lightening and darkening, blurring, and noise."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from engine.preprocessing import Preprocessing

GREY_LEVELS = np.linspace(0, 1, 256)[:, None]


def augment(pixels: np.ndarray, preprocessing: Preprocessing, rng: Generator) -> np.ndarray:
    """A changed view at the network's size, ready for denoising."""
    # The geometry changes before the resize, so that a view is as sharp as one that the node makes.
    view = relight(preprocessing.resize(rotate(scale(pixels, rng), rng)), rng)
    if rng.random() < 0.25:
        view = blur(view, rng)
    if rng.random() < 0.15:
        view = add_noise(view, rng)
    return view


def scale(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """A crop of 35 to 100% of the area. It stays near the middle, where the photographer put the damage."""
    height, width = pixels.shape[:2]
    side, stretch = math.sqrt(rng.uniform(0.35, 1.1)), math.exp(rng.uniform(-0.2, 0.2))
    rows, columns = min(height, math.ceil(height * side / stretch)), min(width, math.ceil(width * side * stretch))
    top, left = (round(spare * rng.beta(2, 2)) for spare in (height - rows, width - columns))
    return pixels[top : top + rows, left : left + columns]


def rotate(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Any of the eight quarter turns and mirrors, and half of the time a tilt as well."""
    if rng.random() < 0.5:
        pixels = cv2.transpose(pixels)
    if (flip := int(rng.integers(-1, 3))) < 2:
        pixels = cv2.flip(pixels, flip)
    if rng.random() < 0.5:
        height, width = pixels.shape[:2]
        tilt = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-45, 45), 1)
        pixels = cv2.warpAffine(pixels, tilt, (width, height), borderMode=cv2.BORDER_REFLECT)
    return pixels


def relight(view: np.ndarray, rng: Generator) -> np.ndarray:
    """Exposure, contrast, the colour of the light and its saturation."""
    gain = math.exp(rng.uniform(-0.35, 0.35)) * np.exp(rng.uniform(-0.12, 0.12, 3))
    curve = np.clip(255 * gain * GREY_LEVELS ** math.exp(rng.uniform(-0.3, 0.3)), 0, 255)
    saturation = rng.uniform(0.6, 1.35)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    return cv2.transform(cv2.LUT(view, curve.round().astype(np.uint8)[None]), mix)


def blur(view: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(view, (0, 0), sigmaX=rng.uniform(0.3, 1.4), sigmaY=rng.uniform(0.3, 1.4))


def add_noise(view: np.ndarray, rng: Generator) -> np.ndarray:
    noise = rng.uniform(1, 7) * rng.standard_normal(view.shape, np.float32)
    return np.clip(view + noise, 0, 255).round().astype(np.uint8)
