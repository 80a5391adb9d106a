"""The network's damage maps, laid under a finding's evidence."""

import cv2
import numpy as np

from edge.findings.looks import Look
from edge.messages import DAMAGE_MAP_SIDE
from engine.images.tiling import Box

CENTRES = (np.arange(DAMAGE_MAP_SIDE) + 0.5) / DAMAGE_MAP_SIDE


def damage_over(look: Look, crop: Box) -> list[int]:
    """The chance of damage in percent on a grid over `crop`, row by row. Where tiles overlap, the highest."""
    chances = np.zeros((DAMAGE_MAP_SIDE, DAMAGE_MAP_SIDE), np.float32)
    for tile, damage in zip(look.tiles, look.maps, strict=True):
        # Where the cells' centres lie in this tile, from 0 to 1.
        across = (crop.x + CENTRES * crop.width - tile.box.x) / tile.box.width
        down = (crop.y + CENTRES * crop.height - tile.box.y) / tile.box.height
        is_inside = np.outer((down >= 0) & (down < 1), (across >= 0) & (across < 1))
        if damage is not None and is_inside.any():
            own = 1 / (1 + np.exp(-np.clip(np.nan_to_num(damage), -30, 30).astype(np.float32)))
            x, y = np.meshgrid(across * own.shape[1] - 0.5, down * own.shape[0] - 0.5)
            laid = cv2.remap(
                own, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
            )
            np.maximum(chances, laid * is_inside, out=chances)
    return np.rint(100 * chances).astype(int).ravel().tolist()
