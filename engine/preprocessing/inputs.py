"""Pixels to network input. Training, calibration and the node all come through here."""

from dataclasses import dataclass

import cv2
import numpy as np

from engine.images.resize import resize
from engine.preprocessing.visushrink import denoise_into_planes

LEAF_CONTEXT, PHOTO_CONTEXT = 1.15, 2.0  # for a classifier that was trained on crops of leaves, and on whole photos


@dataclass(frozen=True)
class Preprocessing:
    """Stored in the bundle. The network takes float32 planes in BGR order, 0 to 255, and normalises them itself."""

    size: int = 224  # a detector was trained at this size, and takes any
    denoise_levels: int = 4  # 0 leaves VisuShrink out
    context: float = PHOTO_CONTEXT  # the side of a spot's crop, in lengths of its leaf

    @property
    def min_side(self) -> int:
        """How far a decoder may reduce a view. Twice the input size leaves the last halving to `resize`."""
        return 2 * self.size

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
        """One network input for each view. They are all of one size."""
        batch = np.empty((len(views), 3, *views[0].shape[:2]), np.float32)
        for view, planes in zip(views, batch, strict=True):
            self.denoise_into(view, planes)
        return batch
