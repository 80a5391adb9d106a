"""The day, square and block under which a record is counted.

`day` is the date's ordinal in the estate's time zone. `square` numbers the cells of a grid of 0.001 degrees, and is 0
without a position. `block` is a row of `blocks`, or 0 for none; while there are no outlines it is minus the square.
"""

import math
from collections.abc import Sequence
from datetime import datetime

import shapely
import sqlalchemy as sa

from edge.dashboard.database import Row, ask
from edge.dashboard.estate import Estate, MissingError

SQUARES_A_DEGREE = 1000
SQUARES_AROUND = 360 * SQUARES_A_DEGREE + 1
NO_BLOCK = NO_SQUARE = 0

Bounds = tuple[float, float, float, float]  # west, south, east, north


def square_at(lat: float, lon: float) -> int:
    return math.floor((lat + 90) * SQUARES_A_DEGREE) * SQUARES_AROUND + math.floor((lon + 180) * SQUARES_A_DEGREE) + 1


def square_bounds(square: int) -> Bounds:
    y, x = divmod(square - 1, SQUARES_AROUND)
    y, x = y - 90 * SQUARES_A_DEGREE, x - 180 * SQUARES_A_DEGREE
    return x / SQUARES_A_DEGREE, y / SQUARES_A_DEGREE, (x + 1) / SQUARES_A_DEGREE, (y + 1) / SQUARES_A_DEGREE


def look_swapped(outlines: list[shapely.Geometry], squares: list[int]) -> bool:
    """Whether records lie around the outlines only once latitude and longitude change places."""
    if not outlines:
        return False
    around = shapely.box(*shapely.total_bounds(outlines)).buffer(0.05)
    corners = [square_bounds(square)[:2] for square in squares]
    as_given, swapped = (shapely.intersects_xy(around, [corner[::way] for corner in corners]).any() for way in (1, -1))
    return bool(swapped and not as_given)


class Filing:
    """The estate's settings and blocks at one moment. It never changes, so any thread can use it."""

    def __init__(self, connection: sa.Connection, estate: Estate) -> None:
        self.estate = estate
        stored = ask(connection, "SELECT id, name, outline FROM blocks").all()
        self.names: dict[int, str] = {block.id: block.name for block in stored}
        shapes = ((block.id, shapely.from_wkb(block.outline)) for block in stored if block.outline)
        self.outlines: dict[int, shapely.Geometry] = dict(sorted(shapes, key=lambda pair: pair[1].area))
        self._ids, self._tree = list(self.outlines), shapely.STRtree(list(self.outlines.values()))

    def name_of(self, block: int) -> str | None:
        if block >= NO_BLOCK:
            return self.names.get(block)
        west, south, east, north = square_bounds(-block)
        lat, lon = (south + north) / 2, (west + east) / 2
        return f"{abs(lat):.4f}°{'NS'[lat < 0]} {abs(lon):.4f}°{'EW'[lon < 0]}"

    def outline_of(self, block: int) -> shapely.Geometry | None:
        return shapely.box(*square_bounds(-block)) if block < NO_BLOCK else self.outlines.get(block)

    def require(self, block: int | None) -> None:
        if block is not None and not self.name_of(block):
            raise MissingError(f"there is no block {block}")

    def file(self, rows: Sequence[Row]) -> None:
        """A record with no position keeps its block. One with no true time counts on the day that it arrived."""
        zone, placed = self.estate.zone, []
        for row in rows:
            time_ms = row["time_ms"] if row["clock_ok"] else row["received_ms"]
            row["day"] = datetime.fromtimestamp(time_ms / 1000, zone).toordinal()
            row["square"] = NO_SQUARE if row["lat"] is None else square_at(row["lat"], row["lon"])
            if row["square"]:
                row["block"] = NO_BLOCK if self.outlines else -row["square"]
                placed.append(row)
        if placed and self.outlines:
            points = shapely.points([(row["lon"], row["lat"]) for row in placed])
            # Where outlines overlap, the smallest is written last.
            for point, outline in sorted(self._tree.query(points, "intersects").T.tolist(), reverse=True):
                placed[point]["block"] = self._ids[outline]
