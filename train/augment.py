"""The two papers' augmentations, and what a moving camera does to a view."""

import math
from collections.abc import Collection

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from calibrate.evaluation.hardships import motion_blur
from engine.resize import box_side, resize
from train.scenes.textures import blend, clouds, log_uniform, one_of, rough

GREY_LEVELS = np.linspace(0, 1, 256)[:, None]
GLARE_COLOURS = ((255, 255, 255), (255, 245, 233), (255, 235, 211), (200, 228, 245))
LUMA = np.array([0.114, 0.587, 0.299])


def augment(pixels: np.ndarray, size: int, chosen: Collection[str], rng: Generator) -> np.ndarray:
    """A changed view at the network's size, ready for denoising."""
    view = scale(pixels, rng) if "scale" in chosen else pixels
    view = rotate(view, size, rng) if "rotate" in chosen else resize(view, size, size)
    return photograph(view, chosen, rng)


def photograph(view: np.ndarray, chosen: Collection[str], rng: Generator) -> np.ndarray:
    """The changes that move nothing, in the order in which light meets them."""
    for name, change, chance in (
        ("camera", shade, 0.2),
        ("camera", glare, 0.16),
        ("camera", haze, 0.15),
        ("light", relight, 1),
        ("colour", recolour, 1),
        ("blur", blur, 0.25),
        ("camera", smear, 0.12),
        ("camera", coarsen, 0.12),
        ("camera", sharpen, 0.35),
        ("noise", add_noise, 0.15),
        ("camera", compress, 0.3),
    ):
        if name in chosen and rng.random() < chance:
            view = change(view, rng)
    return view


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


def add_noise(view: np.ndarray, rng: Generator) -> np.ndarray:
    noise = rng.uniform(1, 7) * rng.standard_normal(view.shape, np.float32)
    return cv2.add(view, noise, dtype=cv2.CV_8U)


def shade(view: np.ndarray, rng: Generator) -> np.ndarray:
    """Shadows of other things, hard or soft."""
    shadow = np.clip(clouds(len(view), int(rng.integers(1, 6)), rng) * log_uniform(0.5, 8, rng), 0, 1)
    return blend(view, np.zeros_like(view), shadow * rng.uniform(0.25, 0.7))


def glare(view: np.ndarray, rng: Generator) -> np.ndarray:
    """The sky or a lamp on glossy leaves. It is strongest where they are already bright."""
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY).astype(np.float32)
    facing = (grey - cv2.blur(grey, (25, 25))) / 14 + rough(len(view), int(rng.integers(2, 8)), rng)
    sky = np.full_like(view, one_of(GLARE_COLOURS, rng))
    return blend(view, sky, np.clip(0.4 * facing - 0.15, 0, 1) * rng.uniform(0.2, 0.7))


def haze(view: np.ndarray, rng: Generator) -> np.ndarray:
    """Mist or a dusty lens, in light that is warmer or cooler than the camera expects."""
    veil, warmth = rng.uniform(0.05, 0.35), rng.uniform(-0.15, 0.4)
    cast = np.exp([-warmth, 0, warmth / 3])
    return cv2.transform(view, np.column_stack([np.diag((1 - veil) * cast), veil * rng.uniform(60, 190) * cast]))


def smear(view: np.ndarray, rng: Generator) -> np.ndarray:
    return motion_blur(view, log_uniform(2, 9, rng), rng.uniform(0, 180))


def coarsen(view: np.ndarray, rng: Generator) -> np.ndarray:
    """As from a small photo, or a small part of a frame."""
    side = round(len(view) * rng.uniform(0.4, 0.7))
    return resize(compress(cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA), rng, 70), *view.shape[:2])


def sharpen(view: np.ndarray, rng: Generator) -> np.ndarray:
    """As a camera's own processing does. Scenes are softer than photos, so sharpness would otherwise be a clue."""
    amount = rng.uniform(0.3, 1.5)
    return cv2.addWeighted(view, 1 + amount, cv2.GaussianBlur(view, (0, 0), rng.uniform(0.6, 1.6)), -amount, 0)


def compress(view: np.ndarray, rng: Generator, worst: int = 35) -> np.ndarray:
    packed = simplejpeg.encode_jpeg(np.ascontiguousarray(view), int(rng.integers(worst, 92)), "BGR", "420")
    return simplejpeg.decode_jpeg(packed, "BGR")
