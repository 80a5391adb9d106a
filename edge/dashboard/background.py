"""The map's background, from an MBTiles file of picture tiles."""

import sqlite3
from contextlib import closing
from pathlib import Path

from engine.errors import TeascoutError

MEDIA_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"RIFF": "image/webp"}


class Background:
    def __init__(self, path: Path) -> None:
        self._address = f"{path.absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(self._address, uri=True)) as file:
                sql = "SELECT (SELECT min(zoom_level) FROM tiles), (SELECT max(zoom_level) FROM tiles), tile_data"
                first = file.execute(f"{sql} FROM tiles LIMIT 1").fetchone()
                about = dict(file.execute("SELECT name, value FROM metadata"))
        except sqlite3.Error as error:
            raise TeascoutError(f"{path}: cannot be read as MBTiles ({error}); QGIS can make such a file") from None
        if not first or not media_type(first[2]):
            raise TeascoutError(f"{path}: holds no picture tiles; vector tiles are not drawn, so make PNG or JPEG ones")
        self.min_zoom, self.max_zoom, self.attribution = first[0], first[1], str(about.get("attribution") or "")

    def tile(self, zoom: int, x: int, y: int) -> bytes | None:
        """`y` counts from the north, as a browser's map does. The file counts from the south."""
        sql = "SELECT tile_data FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?"
        with closing(sqlite3.connect(self._address, uri=True)) as file:
            found = file.execute(sql, (zoom, x, (1 << zoom) - 1 - y)).fetchone()
        return found and found[0]


def media_type(tile: object) -> str | None:
    return next(
        (kind for start, kind in MEDIA_TYPES.items() if isinstance(tile, bytes) and tile.startswith(start)), None
    )
