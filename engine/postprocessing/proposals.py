"""From the detector's maps to the places that are worth a closer look."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from engine.images.tiling import Box
from engine.preprocessing.pyramid import CELL_PX, KNOWN_LEAF_PX

USUAL_LEAF_PX = 64  # the detector gives a leaf's length as the log of its ratio to this
LEAF_PX = (32, 640)  # the range that it was taught
LEAST_LOGIT = -1.0  # a weaker peak seldom passes, and each costs a crop
SAME_LEAF = 0.6  # of a leaf's length: a weaker peak that is nearer than this is the same damage
EDGE_DROPS = (1.25, 5)  # a spot ends where the logit falls under zero, kept within these distances of its peak's
MAX_PROPOSALS = 256  # a frame holds up to 300 leaves


class Level(NamedTuple):
    """The detector's maps at one scale, with a cell for each CELL_PX of its input."""

    damage: np.ndarray  # logits
    tea: np.ndarray
    leaf: np.ndarray
    cell_px: float  # in the picture

    @classmethod
    def of(cls, maps: np.ndarray, size: tuple[int, int], picture_width: int) -> "Level":
        """Without the cells that hold only padding. One that overflowed in half precision says nothing."""
        columns, rows = (math.ceil(side / CELL_PX) for side in size)
        damage, tea, leaf = np.nan_to_num(maps[:, :rows, :columns], nan=-10, posinf=-10, neginf=-10)
        return cls(damage, tea, leaf, CELL_PX * picture_width / size[0])

    def cells_in(self, box: Box) -> tuple[slice, slice]:
        top, left = (int(start / self.cell_px) for start in (box.y, box.x))
        bottom, right = (math.ceil(end / self.cell_px) for end in (box.y + box.height, box.x + box.width))
        return np.s_[min(top, len(self.tea) - 1) : bottom, min(left, self.tea.shape[1] - 1) : right]


class Proposal(NamedTuple):
    """In the picture's pixels."""

    box: Box
    area_px: int
    leaf_px: float  # the length of the leaf that it is on
    logit: float
    tea_logit: float


def proposals_in(levels: Sequence[Level], width: int, height: int) -> list[Proposal]:
    """The strongest peak on each leaf, at whichever scale; the strongest first."""
    peaks = np.concatenate([_peaks(levels, index) for index in range(len(levels))])
    peaks = peaks[np.argsort(-peaks[:, 0], kind="stable")]
    proposals: list[Proposal] = []
    while len(peaks) and len(proposals) < MAX_PROPOSALS:
        _, x, y, leaf_px, index, row, column = peaks[0].tolist()
        proposals.append(_outlined(levels[int(index)], int(row), int(column), leaf_px, width, height))
        # The mean length, so that one wrong guess at a huge leaf does not swallow its neighbours.
        peaks = peaks[np.hypot(peaks[:, 1] - x, peaks[:, 2] - y) > SAME_LEAF * np.sqrt(peaks[:, 3] * leaf_px)]
    return proposals


def _peaks(levels: Sequence[Level], index: int) -> np.ndarray:
    """A row for each: its logit, x, y, leaf's length, level, row and column.

    A leaf that is too long to be seen whole is left to the next level, where a nick on it does not look like a lesion.
    """
    level, is_last = levels[index], index == len(levels) - 1
    is_peak = level.damage >= np.maximum(cv2.dilate(level.damage, np.ones((3, 3))), LEAST_LOGIT)
    rows, columns = np.nonzero(is_peak & (is_last | (level.leaf < math.log(KNOWN_LEAF_PX[1] / USUAL_LEAF_PX))))
    leaf_px = (USUAL_LEAF_PX * np.exp(level.leaf[rows, columns].clip(-9, 9))).clip(*LEAF_PX) * level.cell_px / CELL_PX
    x, y = ((cells + 0.5) * level.cell_px for cells in (columns, rows))
    return np.column_stack([level.damage[rows, columns], x, y, leaf_px, np.full(len(x), index), rows, columns])


def _outlined(level: Level, row: int, column: int, leaf_px: float, width: int, height: int) -> Proposal:
    """The cells that hang together with the peak, as far as its leaf can reach."""
    reach, logit = round(SAME_LEAF * leaf_px / level.cell_px), float(level.damage[row, column])
    top, left = max(row - reach, 0), max(column - reach, 0)
    near = level.damage[top : row + reach + 1, left : column + reach + 1]
    is_damaged = near >= np.clip(0, logit - EDGE_DROPS[1], logit - EDGE_DROPS[0])
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(is_damaged.view(np.uint8))
    x, y, across, down, cells = sizes[parts[row - top, column - left]].tolist()
    corners = np.array([left + x, top + y, left + x + across, top + y + down]) * level.cell_px
    x0, y0, x1, y1 = np.minimum(corners.round(), (width - 1, height - 1, width, height)).astype(int).tolist()
    box = Box(x0, y0, max(x1 - x0, 1), max(y1 - y0, 1))
    area_px = min(round(cells * level.cell_px**2), box.width * box.height)
    return Proposal(box, area_px, leaf_px, logit, float(level.tea[row, column]))
