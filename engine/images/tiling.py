"""Cutting a frame into overlapping views that leave nothing out."""

import math
from typing import Literal, NamedTuple

import numpy as np

OVERLAP = 0.2
TWO_ROWS_FROM_PX = 720
MAX_TILES = 256
# A grid that is further from square than this keeps oblong tiles; square ones would mostly repeat each other.
MAX_SQUARING = 1.5

Tiles = Literal["auto", 1] | tuple[int, int]


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def holds(self, x: float, y: float) -> bool:
        return self.x <= x <= self.x + self.width and self.y <= y <= self.y + self.height


def parse_tiles(text: str) -> Tiles:
    """`auto`, `1` or `COLSxROWS`, as typed on a command line."""
    words = text.strip().lower().replace("\N{MULTIPLICATION SIGN}", "x").split("x")
    if words == ["auto"]:
        return "auto"
    if words == ["1"]:
        return 1
    if len(words) != 2 or not all(word.strip().isdecimal() for word in words):
        raise ValueError(f"tiles must be auto, 1 or COLSxROWS such as 4x2, got {text!r}")
    return grid_of((int(words[0]), int(words[1])))


def grid_of(tiles: object) -> tuple[int, int]:
    """The columns and rows of any choice but "auto"."""
    match tiles:
        case 1:
            return 1, 1
        case (int() | np.integer() as columns, int() | np.integer() as rows) if min(columns, rows) >= 1:
            if int(columns) * int(rows) > MAX_TILES:
                raise ValueError(f"{columns}x{rows} is more than the limit of {MAX_TILES} tiles")
            return int(columns), int(rows)
    raise ValueError(f'tiles must be "auto", 1 or (columns, rows) from 1 up, got {tiles!r}')


def tile_boxes(width: int, height: int, tiles: Tiles) -> list[Box]:
    """Boxes in reading order."""
    if tiles == "auto":
        short, long = sorted((width, height))
        across = 2 if short >= TWO_ROWS_FROM_PX else 1
        side = _tile_length(short, across)
        along = min(1 + math.ceil((long - side) / (side * (1 - OVERLAP))), MAX_TILES // across)
        columns, rows = (along, across) if width >= height else (across, along)
    else:
        columns, rows = grid_of(tiles)
        shorter, longer = sorted((_tile_length(width, columns), _tile_length(height, rows)))
        side = longer if longer <= MAX_SQUARING * shorter else 0
    return [Box(x, y, w, h) for y, h in _spans(height, rows, side) for x, w in _spans(width, columns, side)]


def grid_for_side(width: int, height: int, side: float) -> tuple[int, int]:
    """The columns and rows whose tiles come nearest to `side` pixels, within the limit on tiles."""
    while True:
        columns, rows = (max(1, round((length / side - OVERLAP) / (1 - OVERLAP))) for length in (width, height))
        if columns * rows <= MAX_TILES:
            return columns, rows
        side *= 1.05


def _tile_length(length: int, count: int) -> int:
    return math.ceil(round(length / (count - (count - 1) * OVERLAP), 6))


def _spans(length: int, count: int, at_least: int) -> list[tuple[int, int]]:
    size = min(length, max(at_least, _tile_length(length, count)))
    return [(index * (length - size) // max(count - 1, 1), size) for index in range(count)]


def photo_grid(tiles: Tiles) -> tuple[int, int]:
    """The columns and rows for a photo, to which "auto" gives one view."""
    return grid_of(1 if tiles == "auto" else tiles)
