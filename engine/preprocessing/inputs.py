"""Pixels to network input. Training, calibration and the node all come through here."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from engine.images.pictures import Picture, read_picture
from engine.images.resize import resize
from engine.images.tiling import Tiles, photo_grid
from engine.preprocessing.visushrink import denoise_into_planes


@dataclass(frozen=True)
class Preprocessing:
    """Stored in the bundle. The network takes float32 planes in BGR order, 0 to 255, and normalises them itself."""

    size: int = 224
    denoise_levels: int = 4  # 0 leaves VisuShrink out

    @property
    def min_side(self) -> int:
        """How far a decoder may reduce a view. Twice the input size leaves the last halving to `resize`."""
        return 2 * self.size

    def read(self, path: Path, tiles: Tiles = 1) -> Picture:
        """Decode no more pixels than the views need."""
        return read_picture(path, min_side=self.min_side * max(photo_grid(tiles)))

    def resize(self, pixels: np.ndarray) -> np.ndarray:
        return resize(pixels, self.size, self.size)

    def new_batch(self, count: int) -> np.ndarray:
        return np.empty((count, 3, self.size, self.size), np.float32)

    def denoise_into(self, view: np.ndarray, planes: np.ndarray) -> None:
        if self.denoise_levels:
            denoise_into_planes(view, self.denoise_levels, planes)
        else:
            planes[:] = cv2.split(view)

    def batch_of(self, views: list[np.ndarray]) -> np.ndarray:
        """One network input for each resized view."""
        batch = self.new_batch(len(views))
        for view, planes in zip(views, batch, strict=True):
            self.denoise_into(view, planes)
        return batch
