"""One judged frame, as findings and coverage need it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge.capture.frames import Moment
from engine.images.pictures import Picture
from engine.images.tiling import Box
from engine.results import Tile

DAMAGED = ("diseased", "unknown")


@dataclass(frozen=True)
class Look:
    moment: Moment
    picture: Picture  # what was tiled: the frame, or its region of interest
    corner: tuple[int, int]  # of that picture in the frame
    tiles: tuple[Tile, ...]  # with boxes in `picture`
    maps: list[np.ndarray | None]

    @property
    def at_s(self) -> float:
        return self.moment.at_s

    @cached_property
    def size(self) -> np.ndarray:
        return np.array([self.picture.width, self.picture.height], float)

    @cached_property
    def tile_size(self) -> np.ndarray:
        return np.array(self.tiles[0].box[2:], float)

    @cached_property
    def grid(self) -> np.ndarray:
        return np.array([len({tile.box.x for tile in self.tiles}), len({tile.box.y for tile in self.tiles})])

    @property
    def is_blind(self) -> bool:
        return all(tile.status == "unusable" for tile in self.tiles)

    def tile_around(self, centre: np.ndarray) -> Box:
        """Of the size that the network judges, and inside the picture."""
        x, y = np.clip(centre - self.tile_size / 2, 0, self.size - self.tile_size).astype(int).tolist()
        return Box(x, y, *self.tiles[0].box[2:])

    def in_frame(self, box: Box) -> Box:
        return box._replace(x=box.x + self.corner[0], y=box.y + self.corner[1])


def heat_of(damage: np.ndarray, side: int) -> np.ndarray:
    """Where in a damaged tile the damage is, from 0 to 1. The verdict is calibrated and the map's level is not."""
    chance = 1 / (1 + np.exp(-np.clip(np.nan_to_num(damage), -30, 30).astype(np.float32)))
    heat = cv2.resize(chance, (side, side), interpolation=cv2.INTER_LINEAR)
    return heat / heat.max()


def patch_around(heat: np.ndarray, row: int, column: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The low and high corner, as x and y, of the connected cells that are at least `share` as hot as this one."""
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((heat >= share * heat[row, column]).astype(np.uint8))
    x, y, width, height, _ = boxes[parts[row, column]]
    return np.array([x, y], float), np.array([x + width, y + height], float)


def box_between(low: np.ndarray, high: np.ndarray, size: np.ndarray) -> Box:
    low = np.clip(low, 0, size - 1).astype(int)
    return Box(*low.tolist(), *(np.clip(high, low + 1, size).astype(int) - low).tolist())
