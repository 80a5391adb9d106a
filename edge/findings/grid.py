"""Counting each piece of canopy once.

A grid is laid on the ground, with as many cells to a frame as it has tiles. The cells move with the ground, and a new
one is laid wherever there is room for it: at the edge that the camera moves towards, or between cells that have grown
apart as they came nearer. So the count follows the ground, and not the speed or the frame rate.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any

import numpy as np

from edge.capture.frames import Moment
from edge.findings.motion import Size, carried
from edge.findings.tracks import REMEMBERED_FRAMES
from engine.results import STATUSES, Spot, Status, Tile

DAMAGED = ("diseased", "unknown")
MIN_ROOM = 0.8  # of a cell's side, from every other cell's centre
NEIGHBOURS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


@dataclass(frozen=True)
class View:
    id: str
    moment: Moment
    status: Status
    label: str | None
    area_px: int
    findings: tuple[str, ...] = ()
    damaged_px: int = 0


@dataclass(eq=False)
class Cell:
    id: str
    moment: Moment
    ground: Counter[tuple[Status, str | None]] = field(default_factory=Counter)  # what the searches saw there
    findings: dict[str, Spot] = field(default_factory=dict)
    counted: Status | None = None


class Grid:
    """Places are in the pixels of the last frame that was searched."""

    def __init__(self, name: str, size: Size, tiles: Sequence[Tile]) -> None:
        self._size, self._ids = size, (f"{name}.{number}" for number in count())
        self._shape = len({tile.box.x for tile in tiles}), len({tile.box.y for tile in tiles})
        self._pitch = np.divide(size, self._shape)
        self._tile_centres = np.array([(x + w / 2, y + h / 2) for x, y, w, h in (tile.box for tile in tiles)])
        self._cells: list[Cell] = []
        self._centres = np.zeros((0, 2))

    def see(self, moment: Moment, tiles: Sequence[Tile], motion: np.ndarray) -> None:
        """The tile that has a cell most nearly in its middle says what ground it is."""
        centres = carried(self._centres, motion, self._size)
        is_near = (np.abs(centres / self._size - 0.5) < REMEMBERED_FRAMES + 0.5).all(1)
        kept = [index for index, cell in enumerate(self._cells) if is_near[index] or not cell.counted]
        self._cells, self._centres = [self._cells[index] for index in kept], centres[kept]
        self._grow(moment)
        shown = np.flatnonzero(self._is_within(self._centres))
        nearest = np.square(self._centres[shown, None] - self._tile_centres).sum(2).argmin(1)
        for index, tile in zip(shown.tolist(), (tiles[own] for own in nearest), strict=True):
            if self._cells[index].counted == "unusable" != tile.status:  # counted in the dark, and again by day
                self._cells[index] = Cell(next(self._ids), moment)
            self._cells[index].ground[tile.status, tile.label] += 1

    def place(self, finding: str, spot: Spot, centre: np.ndarray) -> tuple[str, ...]:
        """The view that a finding counts in; none if that was counted as sound before the spot showed."""
        cell = self._cells[np.square((self._centres - centre) / self._pitch).sum(1).argmin()]
        if not cell.counted:
            cell.findings[finding] = spot
        return (cell.id,) if cell.counted in (None, *DAMAGED) else ()

    def close_passed(self) -> list[View]:
        """Count the cells that have left the frame whole, and with them all their tracks."""
        is_shown = self._is_within(self._centres, self._pitch / 2).tolist()
        return self._count([cell for cell, shown in zip(self._cells, is_shown, strict=True) if not shown])

    def close_seen(self, before_s: float, min_searches: int) -> list[View]:
        return self._count(
            [cell for cell in self._cells if cell.moment.at_s <= before_s and cell.ground.total() >= min_searches]
        )

    def counted(self) -> list[list[Any]]:
        """Each counted cell's x, y, status and id."""
        cells = zip(self._centres.round().tolist(), self._cells, strict=True)
        return [[*centre, cell.counted, cell.id] for centre, cell in cells if cell.counted]

    def recall(self, counted: list[list[Any]], moment: Moment) -> None:
        self._cells = [Cell(view, moment, counted=status) for _, _, status, view in counted]
        self._centres = np.reshape([cell[:2] for cell in counted], (-1, 2))

    def _grow(self, moment: Moment) -> None:
        waiting = list(self._beside(self._centres))
        if not waiting and not self._is_within(self._centres).any():
            waiting = [(np.array(cell[::-1]) + 0.5) * self._pitch for cell in product(*map(range, self._shape[::-1]))]
        for centre in waiting:
            if (np.abs(self._centres - centre) >= MIN_ROOM * self._pitch).any(1).all():
                self._cells.append(Cell(next(self._ids), moment))
                self._centres = np.vstack([self._centres, centre])
                waiting += list(self._beside(centre[None]))

    def _beside(self, centres: np.ndarray) -> np.ndarray:
        """The free places in the frame that are next to these."""
        places = (centres[:, None] + NEIGHBOURS * self._pitch).reshape(-1, 2)
        places = places[self._is_within(places)]
        return places[(np.abs(places[:, None] - self._centres) >= MIN_ROOM * self._pitch).any(2).all(1)]

    def _is_within(self, places: np.ndarray, margin: np.ndarray | float = 0) -> np.ndarray:
        return np.asarray(((places >= -margin) & (places < np.add(self._size, margin))).all(1))

    def _count(self, cells: list[Cell]) -> list[View]:
        views = []
        for cell in (cell for cell in cells if not cell.counted):
            spots = cell.findings.values()
            if spots:
                surest = min(spots, key=lambda spot: (STATUSES.index(spot.status), -spot.confidence))
                status, label = surest.status, surest.label
            else:  # one usable search outweighs any that were not
                status, label = max(cell.ground, key=lambda seen: (seen[0] != "unusable", cell.ground[seen]))
            area_px, damaged_px = round(self._pitch.prod()), sum(spot.area_px for spot in spots)
            views.append(View(cell.id, cell.moment, status, label, area_px, tuple(cell.findings), damaged_px))
            cell.counted = status
        return views
