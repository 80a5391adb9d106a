"""The damage that has been seen on the ground around the camera, averaged over every look at each place.

Tiles and frames vanish here: a lesion is one hill in the field, whichever of them saw it. Places are in tiles.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge.findings.looks import DAMAGED, heat_of, patch_around
from engine.results import Tile

CELLS = 12  # along a tile
SMOOTHING = 0.1  # in tiles
# Belief decides whether there is damage: the share of looks that saw some, each weighed by its confidence.
# Heat, from the network's map, only says where.
MIN_HEAT = 0.15
BOX_SHARE = 0.7
ALONG = np.linspace(0, 1, 2 * CELLS)[:, None]
WEIGHT, HEAT, BELIEF, LOOKS = range(4)


class Peak(NamedTuple):
    centre: np.ndarray
    heat: float
    looks: int  # that saw damage here


class DamageField:
    def __init__(self, frame_tiles: np.ndarray) -> None:
        self._frame = np.ceil(frame_tiles * CELLS).astype(int)
        self._sums = np.zeros((4, 3 * self._frame[1], 3 * self._frame[0]), np.float32)
        self._origin = -self._frame  # the cell at the arrays' corner
        self._heat = np.zeros_like(self._sums[0])
        self._corner = self._frame

    def add(
        self, offset: np.ndarray, tiles: Sequence[Tile], maps: Sequence[np.ndarray | None], weight: float, fade: float
    ) -> None:
        """What was seen here before keeps `fade` of its weight."""
        self._keep_in_view(np.round(offset * CELLS).astype(int))
        look = np.zeros((4, self._frame[1], self._frame[0]), np.float32)
        for tile, damage in zip(tiles, maps, strict=True):
            if tile.status == "unusable" or damage is None:
                continue
            x, y = round(tile.box.x / tile.box.width * CELLS), round(tile.box.y / tile.box.height * CELLS)
            part = look[:, y : y + CELLS, x : x + CELLS]
            part[WEIGHT] = weight
            if tile.status in DAMAGED:
                # Where tiles overlap, one is enough: the other may have cut the lesion in two.
                sure = weight * (1 if tile.label else tile.confidence or 0)  # a doubt of the name is none of the damage
                np.maximum(part[HEAT], sure * heat_of(damage, CELLS), out=part[HEAT])
                np.maximum(part[BELIEF], sure, out=part[BELIEF])
                part[LOOKS] = 1
        (x, y), (width, height) = self._corner, self._frame
        seen = self._sums[:, y : y + height, x : x + width]
        seen[:LOOKS, look[WEIGHT] > 0] *= fade
        seen += look

    def peaks(self, min_belief: float) -> list[Peak]:
        """The hills that most looks agree on, in the last frame or within a tile of it, hottest first."""
        low = np.maximum(self._corner - 2 * CELLS, 0)
        near = np.s_[low[1] : low[1] + self._frame[1] + 4 * CELLS, low[0] : low[0] + self._frame[0] + 4 * CELLS]
        weight, heat, belief, looks = (layer[near] for layer in self._sums)
        if not belief.any():
            self._heat[near] = 0
            return []
        seen = (weight > 0).astype(np.float32)
        mean, share = (cv2.GaussianBlur(layer, (0, 0), SMOOTHING * CELLS) for layer in (heat / (weight + 1e-9), seen))
        self._heat[near] = smooth = seen * mean / np.maximum(share, 0.8)
        is_top = smooth >= cv2.dilate(smooth, np.ones((5, 5), np.uint8))
        rows, columns = np.nonzero(is_top & (smooth >= MIN_HEAT) & (belief >= min_belief * weight))
        found = [
            Peak((self._origin + low + (column + 0.5, row + 0.5)) / CELLS, smooth[row, column], int(looks[row, column]))
            for row, column in zip(rows, columns, strict=True)
        ]
        return sorted(found, key=lambda peak: -peak.heat)

    def lowest_between(self, start: np.ndarray, end: np.ndarray) -> float:
        cells = (self._cell(start) + ALONG * (self._cell(end) - self._cell(start)) + 0.5).astype(int)
        return float(self._heat[cells[:, 1], cells[:, 0]].min())

    def extent(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The low and high corner of a hill's top, at most a tile across."""
        cell = self._cell(centre)
        (x, y), (right, bottom) = np.maximum(cell - CELLS // 2, 0), cell + CELLS // 2
        low, high = patch_around(self._heat[y:bottom, x:right], cell[1] - y, cell[0] - x, BOX_SHARE)
        start = self._origin + np.array([x, y])
        return (start + low) / CELLS, (start + high) / CELLS

    def _cell(self, place: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(place * CELLS - self._origin, 0).astype(int), 3 * self._frame - 1)

    def _keep_in_view(self, corner: np.ndarray) -> None:
        """The arrays move with the camera, and what falls off them is forgotten."""
        shift = corner - self._origin - self._frame
        if (np.abs(shift) > self._frame // 2).any():
            move, size = np.array([[1, 0, -shift[0]], [0, 1, -shift[1]]], float), self._heat.shape[::-1]
            *sums, self._heat = (
                cv2.warpAffine(layer, move, size, flags=cv2.INTER_NEAREST) for layer in (*self._sums, self._heat)
            )
            self._sums, self._origin = np.stack(sums), self._origin + shift
        self._corner = corner - self._origin
