"""Random changes to a view that leave its meaning as it is. Training, adapting and evaluation share them."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from engine.images.resize import box_side, resize

GREY_LEVELS = np.linspace(0, 1, 256)[:, None]
LUMA = np.array([0.114, 0.587, 0.299])


def scale(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """A crop of 35 to 100% of the area. It stays near the middle, where the photographer put the damage."""
    height, width = pixels.shape[:2]
    side, stretch = math.sqrt(rng.uniform(0.35, 1.1)), math.exp(rng.uniform(-0.2, 0.2))
    rows, columns = min(height, math.ceil(height * side / stretch)), min(width, math.ceil(width * side * stretch))
    top, left = (round(spare * rng.beta(2, 2)) for spare in (height - rows, width - columns))
    return pixels[top : top + rows, left : left + columns]


def rotate(pixels: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """At `size`: any of the eight quarter turns and mirrors, and half of the time a tilt as well."""
    view = tilt(pixels, size, rng.uniform(-45, 45)) if rng.random() < 0.5 else resize(pixels, size, size)
    if rng.random() < 0.5:
        view = cv2.transpose(view)
    return cv2.flip(view, flip) if (flip := int(rng.integers(-1, 3))) < 2 else view


def tilt(pixels: np.ndarray, size: int, degrees: float) -> np.ndarray:
    """It takes the place of the resize's last step, so that the view is as sharp as one that the node makes."""
    width, height = (side // box_side(side, size) for side in pixels.shape[1::-1])
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1) * [[size / width], [size / height]]
    return cv2.warpAffine(resize(pixels, width, height), turn, (size, size), borderMode=cv2.BORDER_REFLECT)


def relight(view: np.ndarray, rng: Generator) -> np.ndarray:
    """Exposure and contrast."""
    curve = 255 * math.exp(rng.uniform(-0.35, 0.35)) * GREY_LEVELS ** math.exp(rng.uniform(-0.3, 0.3))
    return cv2.LUT(view, np.clip(curve, 0, 255).round().astype(np.uint8))


def recolour(view: np.ndarray, rng: Generator) -> np.ndarray:
    """The colour of the light, and saturation."""
    saturation = rng.uniform(0.6, 1.35)
    return cv2.transform(view, (saturation * np.eye(3) + (1 - saturation) * LUMA) * np.exp(rng.uniform(-0.12, 0.12, 3)))


def blur(view: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(view, (0, 0), sigmaX=rng.uniform(0.3, 1.4), sigmaY=rng.uniform(0.3, 1.4))


def motion_blur(view: np.ndarray, length_px: float, degrees: float) -> np.ndarray:
    """As if the camera moved in a straight line while its shutter was open."""
    reach = math.ceil(length_px / 2)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    along, across = np.abs(x * cosine + y * sine), np.abs(y * cosine - x * sine)
    kernel = np.clip(length_px / 2 + 0.5 - along, 0, 1) * np.clip(1 - across, 0, 1)
    return cv2.filter2D(view, -1, (kernel / kernel.sum()).astype(np.float32))
