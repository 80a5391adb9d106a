"""Moving a leaf into another photo, so that its surroundings say nothing about its class.

Each disease tends to be photographed in a few places on a few days, and a network learns the place if it can.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from engine.datasets import LeafBox
from engine.images.resize import resize

MARGIN = 1.2  # the box grows by this, and the added border fades out
MAX_STRETCH = 1.3


def transplant(
    donor: np.ndarray, leaves: Sequence[LeafBox], host: np.ndarray, covered: Sequence[LeafBox], rng: Generator
) -> np.ndarray:
    """A copy of `host` in which each of its boxed leaves is hidden under one of `donor`'s."""
    result = host.copy()
    for box in covered:
        leaf = _cut_out(donor, leaves[int(rng.integers(len(leaves)))])
        width, height = MARGIN * box.w * host.shape[1], MARGIN * box.h * host.shape[0]
        if (width > height) != (leaf.shape[1] > leaf.shape[0]):
            leaf = cv2.transpose(leaf)
        aspect = leaf.shape[1] / leaf.shape[0]
        aspect = min(max(width / height, aspect / MAX_STRETCH), aspect * MAX_STRETCH)
        size = (min(max(width, height * aspect), 2 * width), min(max(height, width / aspect), 2 * height))
        _blend(result, resize(leaf, *(round(side) + 1 for side in size)), box)
    return result


def _cut_out(pixels: np.ndarray, box: LeafBox) -> np.ndarray:
    rows, columns = pixels.shape[:2]
    size = (round(MARGIN * box.w * columns) + 1, round(MARGIN * box.h * rows) + 1)
    return cv2.getRectSubPix(pixels, size, (round(box.cx * (columns - 1)), round(box.cy * (rows - 1))))


def _blend(canvas: np.ndarray, patch: np.ndarray, box: LeafBox) -> None:
    spans = []
    for centre, length, room in zip((box.cy, box.cx), patch.shape, canvas.shape, strict=False):
        start = round(centre * (room - 1)) - length // 2
        inside = slice(max(-start, 0), min(length, room - start))
        fade = np.clip((1 - np.abs(np.linspace(-1, 1, length, dtype=np.float32))) / (1 - 1 / MARGIN), 0, 1)
        spans.append((slice(start + inside.start, start + inside.stop), inside, fade[inside]))
    onto, taken, fades = zip(*spans, strict=True)
    opacity = np.outer(*fades)
    canvas[onto] = cv2.blendLinear(patch[taken], canvas[onto], opacity, 1 - opacity)
