"""Counting each piece of canopy once.

A lattice is laid on the ground, with as many cells to a frame as it has tiles. A cell is a view once its centre has
been in the frame, so the count follows the ground and not the speed or the frame rate.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from edge.capture.frames import Moment
from edge.findings.looks import DAMAGED, Look
from edge.findings.spots import FORGET_FRAMES, Spot
from engine.results import STATUSES, Status

CLOSE_STILL_S = 5.0
LESION_REACH = 1.25  # in tiles

Cell = tuple[int, int]
Verdict = tuple[Status, str | None]


@dataclass(frozen=True)
class View:
    id: str
    moment: Moment
    status: Status
    label: str | None
    findings: tuple[str, ...] = ()


@dataclass
class Tally:
    id: str
    moment: Moment
    weights: defaultdict[Verdict, float] = field(default_factory=lambda: defaultdict(float))


class Lattice:
    def __init__(self, name: str, first: Look) -> None:
        self._name, self._grid = name, first.grid
        self._frame = first.size / first.tile_size
        self._pitch = self._frame / self._grid
        self._tile_centres = np.array([tile.box[:2] for tile in first.tiles]) / first.tile_size + 0.5
        self._open: dict[Cell, Tally] = {}
        self.counted: dict[Cell, tuple[Status, str]] = {}  # with its view's id
        self._opened = 0

    def see(self, look: Look, offset: np.ndarray, weight: float) -> None:
        """The tile that has a cell most nearly in its middle votes for it."""
        cells = self._in_view(offset)
        centres = (np.array(cells) + 0.5) * self._pitch - offset
        nearest = np.square(centres[:, None] - self._tile_centres).sum(-1).argmin(1)
        for cell, index in zip(cells, nearest.tolist(), strict=True):
            tile, before = look.tiles[index], self.counted.get(cell)
            # Canopy that was counted in the dark is counted again by day.
            if cell not in self._open and (not before or before[0] == "unusable" != tile.status):
                self._opened += 1
                self._open[cell] = Tally(f"{self._name}.{self._opened}", look.moment)
            if cell in self._open:
                self._open[cell].weights[tile.status, tile.label] += weight

    def close(self, spots: Sequence[Spot], offset: np.ndarray | None = None, after_s: float = -math.inf) -> list[View]:
        """Count the open views, but for those that are in sight from `offset` and were first seen after `after_s`."""
        in_view = set(self._in_view(offset)) if offset is not None else set()
        done = [cell for cell, tally in self._open.items() if cell not in in_view or tally.moment.at_s <= after_s]
        views = [self._count(cell, spots) for cell in done]
        if views and offset is not None:
            (x, y), (across, down) = offset / self._pitch, FORGET_FRAMES * self._grid
            near = (cell for cell in self.counted if abs(cell[0] - x) < across and abs(cell[1] - y) < down)
            self.counted = {cell: self.counted[cell] for cell in near}
        return views

    def view_at(self, place: np.ndarray) -> list[str]:
        """The view that a spot here counts in; none if that was counted as sound before the spot showed."""
        where = place / self._pitch - 0.5
        cell = min((*self._open, *self.counted), key=lambda cell: math.dist(cell, where), default=None)
        if cell in self._open:
            return [self._open[cell].id]
        return [self.counted[cell][1]] if cell and self.counted[cell][0] in DAMAGED else []

    def _in_view(self, offset: np.ndarray) -> list[Cell]:
        (x, y), (columns, rows) = np.ceil(offset / self._pitch - 0.5).astype(int).tolist(), self._grid.tolist()
        return list(product(range(x, x + columns), range(y, y + rows)))

    def _count(self, cell: Cell, spots: Sequence[Spot]) -> View:
        tally = self._open.pop(cell)
        inside = [spot for spot in spots if tally.id in spot.views]
        status, label = _most_looks(tally.weights)
        if verdicts := [spot.verdict for spot in inside if spot.verdict]:
            surest = min(verdicts, key=lambda verdict: (STATUSES.index(verdict.status), -(verdict.confidence or 0)))
            status, label = surest.status, surest.label
        elif status in DAMAGED:  # a large lesion reaches into the views around its own
            centre = (np.array(cell) + 0.5) * self._pitch
            nearest = min(spots, key=lambda spot: math.dist(spot.centre, centre), default=None)
            inside = [nearest] if nearest and math.dist(nearest.centre, centre) <= LESION_REACH else []
        self.counted[cell] = status, tally.id
        return View(tally.id, tally.moment, status, label, tuple(spot.id for spot in inside if spot.id))


def _most_looks(weights: dict[Verdict, float]) -> Verdict:
    """One usable look outweighs any that were not. Damage is weighed as a whole, whatever it was called."""
    usable = {verdict: weight for verdict, weight in weights.items() if verdict[0] != "unusable"} or weights
    damaged = {verdict: weight for verdict, weight in usable.items() if verdict[0] in DAMAGED}
    is_damaged = 2 * sum(damaged.values()) > sum(usable.values())
    choices = damaged if is_damaged else {verdict: usable[verdict] for verdict in usable if verdict not in damaged}
    return max(choices, key=choices.__getitem__)
