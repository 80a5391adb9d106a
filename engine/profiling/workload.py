"""The pictures that a profile runs on, and what the node gives each network for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from engine.diagnoser import Diagnoser
from engine.errors import DataError
from engine.images.drawing import draw_canopy
from engine.images.folders import find_pictures
from engine.images.pictures import Picture, read_picture
from engine.images.tiling import Tiles, photo_grid
from engine.preprocessing.pyramid import DECODED_SIDE
from engine.results import Diagnosis
from engine.runners.base import Outputs, Runner
from engine.runtime.trace import Trace

WIDTH, HEIGHT, DRAWN_FRAMES, STEP_PX, LEAF_PX = 1920, 1080, 4, 40, 160
MAX_PHOTOS, MAX_RECORDED = 64, 8  # a frame's levels are 7 MB

# For one picture: by role, the batches that the network was run on. A classifier has none where nothing was proposed.
Inputs = dict[str, list[np.ndarray]]


@dataclass(frozen=True)
class Workload:
    description: str
    files: list[Path]
    tiles: Tiles
    are_frames: bool

    @classmethod
    def drawn(cls, folder: Path, tiles: Tiles) -> "Workload":
        """1080p JPEGs, as a USB camera sends them, with spotted leaves at one end."""
        width = WIDTH + STEP_PX * (DRAWN_FRAMES - 1)
        strip = draw_canopy(width, HEIGHT, seed=5, leaf_px=LEAF_PX, spotted_from_x=WIDTH * 7 // 8)
        files = [folder / f"{index}.jpg" for index in range(DRAWN_FRAMES)]
        for index, file in enumerate(files):
            file.write_bytes(cv2.imencode(".jpg", strip[:, STEP_PX * index :][:, :WIDTH])[1].tobytes())
        return cls(f"{DRAWN_FRAMES} drawn {WIDTH}x{HEIGHT} JPEG frames", files, tiles, are_frames=True)

    @classmethod
    def of_photos(cls, path: Path, tiles: Tiles) -> "Workload":
        """Spread evenly over a folder, so that each class or row has its share."""
        files = [found for found in find_pictures(path) if isinstance(found, Path)] if path.is_dir() else [path]
        if not files:
            raise DataError(f"{path}: no pictures in this folder; give one with photos, or leave --photos out")
        files = files[:: -(-len(files) // MAX_PHOTOS)]
        return cls(f"{len(files)} photos from {path}", files, photo_grid(tiles), are_frames=False)

    def decode(self, file: Path) -> Picture:
        return read_picture(file, None if self.are_frames else DECODED_SIDE)

    def diagnoses(self, diagnoser: Diagnoser) -> Iterator[Diagnosis]:
        return (diagnoser.examine(diagnoser.search(self.decode(file), self.tiles)) for file in self.files)

    def inputs(self, diagnoser: Diagnoser) -> list[Inputs]:
        """For some of the pictures that pass the quality gate. No other thread may be using `diagnoser`."""
        runners, stride = diagnoser.runners, -(-len(self.files) // MAX_RECORDED)
        spread = [file for start in range(stride) for file in self.files[start::stride]]
        recorders = {role: _Recorder(runner) for role, runner in runners.items()}
        diagnoser.runners = dict(recorders)
        try:
            diagnosed = replace(self, files=spread).diagnoses(diagnoser)
            taken = ({role: recorder.take() for role, recorder in recorders.items()} for _ in diagnosed)
            usable = list(islice((inputs for inputs in taken if inputs["detector"]), MAX_RECORDED))
        finally:
            diagnoser.runners = runners
        if not usable:
            raise DataError(f"none of the {self.description} passes the quality gate; give sharp, well-lit photos")
        return usable


class _Recorder(Runner):
    """Keeps what passes through it to another runner, in the parts that a runner is given at once."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self.input_shape = runner, runner.input_shape
        self._batches: list[np.ndarray] = []

    def take(self) -> list[np.ndarray]:
        taken, self._batches = self._batches, []
        return taken

    def _run(self, batch: np.ndarray, trace: Trace, alone: bool) -> Outputs:
        self._batches.append(batch)
        return self._runner.run(batch, trace, alone)

    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        return self._runner.time_layers(batch, runs)

    def _release(self) -> None:
        self._runner.close()
