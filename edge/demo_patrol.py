"""The demo's robot: a made-up track through made-up blocks, and frames of drawn canopy."""

import json
import threading
import time
from functools import cache
from typing import Any

import numpy as np
import zmq

from edge.evidence import jpeg_of
from edge.position.fixes import Position, position_fields
from engine.images.drawing import draw_blighted, draw_canopy

WIDTH, HEIGHT, FPS, STEP_PX, LEAF_PX = 1280, 720, 8, 128, 130
PANELS, PANEL_PX = 5, 640
LESIONS = ((170, 180), (450, 520)), ((320, 360),), ((480, 150), (140, 400), (400, 590))  # on each spotted panel
PANELS_A_ROW, ROWS_A_BLOCK = 4, 3
FRAMES_A_ROW = PANELS_A_ROW * PANEL_PX // STEP_PX
SPOTTED_ONE_IN = (6, 2, 0, 4, 12)  # of the panels in each block that is visited
COLUMNS, BLOCKS, BLOCK_M, PATH_M = 3, 6, (80, 60), 5
ORIGIN = Position(26.75, 94.2, 1.5, heading=0)


def _place(east_m: float, north_m: float, block: int) -> Position:
    row, column = divmod(block, COLUMNS)
    return ORIGIN.offset_by(north_m - row * (BLOCK_M[1] + PATH_M), east_m + column * (BLOCK_M[0] + PATH_M))


def made_up_blocks() -> bytes:
    """As GeoJSON. The last is never visited."""
    (east, north), features = BLOCK_M, []
    for block in range(BLOCKS):
        corners = [_place(*corner, block) for corner in ((0, 0), (east, 0), (east, north), (0, north), (0, 0))]
        outline = {"type": "Polygon", "coordinates": [[(corner.lon, corner.lat) for corner in corners]]}
        features.append({"type": "Feature", "properties": {"name": f"Made-up {'ABCDEF'[block]}"}, "geometry": outline})
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


@cache
def drawn_panels() -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The clean ones, and the same with lesions."""
    clean = np.hsplit(draw_canopy(PANELS * PANEL_PX, HEIGHT, 3, LEAF_PX), PANELS)
    return clean, [draw_blighted(one, LESIONS[n % len(LESIONS)], LEAF_PX, n) for n, one in enumerate(clean)]


class DemoRobot:
    """Goes round for ever, and speaks as docs/cameras.md asks of a real one."""

    def __init__(self, has_camera: bool) -> None:
        self._has_camera, self._done = has_camera, threading.Event()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        self._socket.linger, self._socket.sndhwm = 0, 2
        self.endpoint = f"tcp://127.0.0.1:{self._socket.bind_to_random_port('tcp://127.0.0.1')}"
        self.may_start = threading.Event()
        self._thread = threading.Thread(target=self._drive, name="demo robot", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._done.set()
        self._thread.join(1)

    def _drive(self) -> None:
        number = 0
        with self._context, self._socket:
            while not self._done.is_set():
                began = time.monotonic()
                parts = [json.dumps(_note(number)).encode(), *([self._frame(number)] if self._has_camera else [])]
                self._socket.send_multipart([b"frame", *parts])
                number += self.may_start.is_set()
                self._done.wait(1 / FPS - (time.monotonic() - began))

    def _frame(self, number: int) -> bytes:
        first, left = divmod(number * STEP_PX, PANEL_PX)
        panels = [_panel_at(place) for place in range(first, first + WIDTH // PANEL_PX + 1)]
        return jpeg_of(np.hstack(panels)[:, left : left + WIDTH])


def _panel_at(place: int) -> np.ndarray:
    one_in = SPOTTED_ONE_IN[place // (PANELS_A_ROW * ROWS_A_BLOCK) % len(SPOTTED_ONE_IN)]
    return drawn_panels()[bool(one_in and place % one_in == one_in // 2)][place % PANELS]


def _note(number: int) -> dict[str, Any]:
    rows, step = divmod(number, FRAMES_A_ROW)
    block, row = divmod(rows % (ROWS_A_BLOCK * len(SPOTTED_ONE_IN)), ROWS_A_BLOCK)
    along = (step + 0.5) / FRAMES_A_ROW
    place = _place(
        BLOCK_M[0] * (1 - along if row % 2 else along), BLOCK_M[1] * (1 - (row + 1) / (ROWS_A_BLOCK + 1)), block
    )
    return {"position": position_fields(place), "row": str(row + 1)}
