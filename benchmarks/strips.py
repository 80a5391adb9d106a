"""Patrol videos made by panning over real photos that are laid side by side."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from engine.results import HEALTHY, is_damage

FPS = 10
STOP_FRAMES = 50
SHAKE_SHARE, SENSOR_NOISE = 0.008, 2


def photos_of(split: Path, sick: bool) -> list[Path]:
    """Shuffled, because neighbours by name are bursts of one leaf."""
    photos = sorted(split.glob("*/*.jpg"))
    photos = [path for path in photos if (is_damage(path.parent.name) if sick else path.parent.name == HEALTHY)]
    random.Random(0).shuffle(photos)
    return photos


@dataclass(frozen=True)
class Strip:
    """One row of photos as high as the 16:9 frame. The camera shakes throughout, and stops once halfway."""

    photos: list[Path]
    height: int
    frames_a_photo: float

    @property
    def width(self) -> int:
        return self.height * 16 // 9 // 2 * 2

    def corners(self) -> list[tuple[int, int]]:
        """Where each frame's top left corner is on the strip."""
        end = len(self.photos) * self.height - self.width
        lefts = np.linspace(0, end, round(end / self.height * self.frames_a_photo) + 1)
        lefts = np.insert(lefts, len(lefts) // 2, [lefts[len(lefts) // 2]] * STOP_FRAMES)
        shake = np.random.default_rng(0).normal(0, SHAKE_SHARE * self.height, (len(lefts), 2))
        return [(int(np.clip(left + x, 0, end)), round(y)) for left, (x, y) in zip(lefts, shake, strict=True)]

    def frames(self) -> Iterator[np.ndarray]:
        side = self.height
        photo = lru_cache(8)(lambda index: cv2.resize(cv2.imread(str(self.photos[index])), (side, side)))
        grain = np.random.default_rng(0).integers(0, 2 * SENSOR_NOISE + 1, (side + 7, self.width, 3), np.uint8)
        for number, (left, top) in enumerate(self.corners()):
            row = cv2.hconcat([photo(index) for index in range(left // side, (left + self.width - 1) // side + 1)])
            frame = row[max(top, 0) : side + min(top, 0), left % side : left % side + self.width]
            frame = cv2.copyMakeBorder(frame, max(-top, 0), max(top, 0), 0, 0, cv2.BORDER_REFLECT)
            yield cv2.add(frame, grain[number % 7 : number % 7 + side])

    def write(self, path: Path) -> None:
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), FPS, (self.width, self.height))
        for frame in self.frames():
            writer.write(frame)
        writer.release()
