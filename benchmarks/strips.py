"""Patrol videos, made by panning over pictures that are laid side by side and unscaled."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.inputs import write_film

WIDTH, HEIGHT, FPS, STEP_PX = 1920, 1080, 30, 20
SHAKE_PX, SENSOR_NOISE = 4, 2
EXPOSURE = 0.25  # of a frame's time, so 1/120 s: the share of each step that is smeared


def pictures_of(split: Path) -> list[Path]:
    """Shuffled, because neighbours by name are overlapping crops of one picture."""
    pictures = sorted(split.glob("*.jpg"))
    random.Random(0).shuffle(pictures)
    return pictures


@dataclass(frozen=True)
class Pan:
    """Along the middle of a row of pictures of one size. A rough pan has shake, motion blur and a sensor's noise."""

    picture: Callable[[int], np.ndarray]
    count: int
    is_rough: bool = False
    step_px: int = STEP_PX
    size: tuple[int, int] = (WIDTH, HEIGHT)

    @classmethod
    def over(cls, pictures: list[Path], is_rough: bool = False, step_px: int = STEP_PX) -> "Pan":
        return cls(lru_cache(4)(lambda index: cv2.imread(str(pictures[index]))), len(pictures), is_rough, step_px)

    @cached_property
    def corners(self) -> np.ndarray:
        """Where each frame's top left corner is on the row."""
        height, width = self.picture(0).shape[:2]
        room = self.count * width - self.size[0], height - self.size[1]
        corners = np.array([(left, room[1] // 2) for left in range(0, room[0] + 1, self.step_px)])
        shake = np.random.default_rng(0).normal(0, SHAKE_PX * self.is_rough, corners.shape)
        return np.clip(corners + shake.round().astype(int), 0, room)

    def frames(self) -> Iterator[np.ndarray]:
        (width, height), side = self.size, self.picture(0).shape[1]
        grain = np.random.default_rng(0).integers(0, 2 * SENSOR_NOISE + 1, (height + 7, width, 3), np.uint8)
        steps = np.diff(self.corners, axis=0, prepend=self.corners[:1])
        for number, (left, top) in enumerate(self.corners.tolist()):
            shown = range(left // side, (left + width - 1) // side + 1)
            frame = cv2.hconcat(
                [self.picture(n)[top : top + height, max(left - n * side, 0) : left + width - n * side] for n in shown]
            )
            if self.is_rough:
                smear = np.maximum(np.rint(EXPOSURE * np.abs(steps[number])), 1).astype(int).tolist()
                frame = cv2.add(cv2.blur(frame, smear), grain[number % 7 : number % 7 + height])
            yield frame

    def write(self, path: Path) -> Path:
        """As H.264, at a network camera's bit rate. Needs ffmpeg."""
        return write_film(path, self.frames(), *self.size, "H.264", FPS)
