"""A picture in, a diagnosis out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.bundle import Bundle
from engine.errors import TeascoutError
from engine.images.pictures import Picture
from engine.images.tiling import Box, Tiles, photo_grid, tile_boxes
from engine.postprocessing.postprocessor import Judge
from engine.postprocessing.second_look import look_at
from engine.preprocessing.quality import NO_LIMITS, USUAL_LIMITS, QualityLimits, find_fault
from engine.preprocessing.visushrink import check_image
from engine.results import Diagnosis, Tile
from engine.runners.choice import open_runner
from engine.runtime.cores import share_out
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace, timed


@dataclass(frozen=True)
class Views:
    """A picture made ready for the network. `batch` has one input for each box that is `usable`."""

    boxes: list[Box]
    usable: list[bool]
    batch: np.ndarray


class Diagnoser:
    """Runs a bundle, or the starter for None. Safe to call from several threads; results are the caller's to keep."""

    def __init__(
        self, model: str | Path | Bundle | None = None, backend: str = "auto", precision: str | None = None
    ) -> None:
        self.bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        self.runner = open_runner(self.bundle, Backend(backend), Precision(precision) if precision else None)
        self._judge = Judge(self.bundle)
        # Load or compile the kernels now, and not inside the first frame's latency.
        side = self.bundle.preprocessing.size
        self.prepare(Picture.from_frame(np.zeros((4 * side, 2 * side, 3), np.uint8)), 1, limits=NO_LIMITS)

    def diagnose(self, frame: np.ndarray, tiles: Tiles = 1) -> Diagnosis:
        """Diagnose a uint8 BGR frame as one view, as `"auto"` tiles or as a `(columns, rows)` grid."""
        if isinstance(frame, str | Path):
            raise TypeError("diagnose takes pixels; give a path to diagnose_file")
        check_image(frame)
        return self.judge(self.prepare(Picture.from_frame(frame), tiles))

    def diagnose_file(self, path: str | Path, tiles: Tiles = 1) -> Diagnosis:
        """Diagnose a photo as `edge diagnose` does. Raises PictureError for a file that cannot be read whole."""
        picture = self.bundle.preprocessing.read(Path(path), tiles)
        return self.judge(self.prepare(picture, photo_grid(tiles)))

    def prepare(
        self, picture: Picture, tiles: Tiles, trace: Trace = None, limits: QualityLimits = USUAL_LIMITS
    ) -> Views:
        """The first half of `diagnose`. One thread can prepare a frame while another judges the one before."""
        self._check_open()
        preprocessing = self.bundle.preprocessing
        boxes = tile_boxes(picture.width, picture.height, tiles)
        batch = preprocessing.new_batch(len(boxes))

        def prepare_tile(index: int) -> bool:
            with timed("resize", trace):
                view = preprocessing.resize(picture.crop(boxes[index]))
            with timed("quality", trace):
                if find_fault(view, limits):
                    return False
            with timed("visushrink", trace):
                preprocessing.denoise_into(view, batch[index])
            return True

        usable = share_out(prepare_tile, range(len(boxes)))
        return Views(boxes, usable, batch if all(usable) else batch[usable])

    def judge(self, views: Views) -> Diagnosis:
        """The second half of `diagnose`: all of a frame's usable tiles go through the network as one batch."""
        return self.examine(views, alone=True)[0]

    def examine(
        self, views: Views, trace: Trace = None, alone: bool = False
    ) -> tuple[Diagnosis, list[np.ndarray | None]]:
        """As `judge`, and each usable tile's map of damage logits. `alone` if no other work wants the cores."""
        self._check_open()
        tiles = [Tile.unusable(box) for box in views.boxes]
        maps: list[np.ndarray | None] = [None] * len(tiles)
        usable = [index for index, is_usable in enumerate(views.usable) if is_usable]
        outputs = look_at(views.batch, len(usable), self.bundle, self.runner, trace, alone) if usable else None
        with timed("verdict", trace):
            if outputs:
                judged = self._judge.tiles(outputs, [views.boxes[index] for index in usable])
                for index, tile, damage in zip(usable, judged, outputs.damage[:, 0], strict=True):
                    tiles[index], maps[index] = tile, damage
            return Diagnosis.from_tiles(tiles), maps

    def close(self) -> None:
        self.runner.close()

    def __enter__(self) -> "Diagnoser":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self.runner.closed:
            raise TeascoutError("this Diagnoser is closed; make a new one")
