"""The pictures that a profile runs on."""

from dataclasses import dataclass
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

WIDTH, HEIGHT, DRAWN_FRAMES = 1920, 1080, 4
MAX_PHOTOS, MAX_VIEWS = 64, 256


@dataclass(frozen=True)
class Workload:
    description: str
    files: list[Path]
    tiles: Tiles
    are_frames: bool

    @classmethod
    def drawn(cls, folder: Path, tiles: Tiles) -> "Workload":
        """1080p JPEGs, as a USB camera sends them."""
        strip = draw_canopy(WIDTH + 150 * DRAWN_FRAMES, HEIGHT, seed=5, leaf_px=330, spotted_from_x=WIDTH * 3 // 4)
        files = [folder / f"{index}.jpg" for index in range(DRAWN_FRAMES)]
        for index, file in enumerate(files):
            file.write_bytes(cv2.imencode(".jpg", strip[:, 150 * index :][:, :WIDTH])[1].tobytes())
        return cls(f"{DRAWN_FRAMES} drawn {WIDTH}x{HEIGHT} JPEG frames", files, tiles, are_frames=True)

    @classmethod
    def of_photos(cls, path: Path, tiles: Tiles) -> "Workload":
        """Spread evenly over a folder, so that each class or row has its share."""
        files = [found for found in find_pictures(path) if isinstance(found, Path)] if path.is_dir() else [path]
        if not files:
            raise DataError(f"{path}: no pictures in this folder; give one with photos, or leave --photos out")
        files = files[:: -(-len(files) // MAX_PHOTOS)]
        return cls(f"{len(files)} photos from {path}", files, photo_grid(tiles), are_frames=False)

    def decode(self, file: Path, diagnoser: Diagnoser) -> Picture:
        return read_picture(file) if self.are_frames else diagnoser.bundle.preprocessing.read(file, self.tiles)

    def batches(self, diagnoser: Diagnoser) -> list[np.ndarray]:
        """The network's input for each picture that has a usable view."""
        made = (diagnoser.prepare(self.decode(file, diagnoser), self.tiles).batch for file in self.files)
        usable = filter(len, made)
        if (first := next(usable, None)) is None:
            raise DataError(f"none of the {self.description} passes the quality gate; give sharp, well-lit photos")
        return [first, *islice(usable, MAX_VIEWS // len(first))]
