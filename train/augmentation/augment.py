"""The two papers' augmentations, and what a moving camera does to a view."""

from collections.abc import Collection

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from engine.images.changes import LUMA, blur, motion_blur, recolour, relight, rotate, scale
from engine.images.resize import resize
from train.augmentation.textures import blend, clouds, log_uniform, one_of, rough

GLARE_COLOURS = ((255, 255, 255), (255, 245, 233), (255, 235, 211), (200, 228, 245))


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


def recast(view: np.ndarray, foliage: np.ndarray, rng: Generator) -> np.ndarray:
    """As a camera whose white balance follows the canopy shows it: anything from yellow-green to purple."""
    if not foliage.any():
        return view
    blue, green, red = np.array(cv2.mean(view, foliage.view(np.uint8))[:3]) + 5
    greyness = rng.uniform(0.6, 1.12)
    wanted = greyness * np.exp(rng.uniform(-0.15, 0.1, 2))
    gains = np.insert((wanted / (blue / green, red / green)).clip(0.7, 1.45), 1, 1)
    return cv2.transform(view, np.diag(gains / (gains @ LUMA)))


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
