"""Making a camera's frame fit to judge: upright, cut to the canopy, and in true colours."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from edge.capture.frames import SourceError
from edge.state import StateError, read_versioned, versioned
from engine.images.pictures import Picture
from engine.images.tiling import Box, Tiles, grid_for_side
from engine.preprocessing.quality import USUAL_LIMITS, VIEW_PX, QualityLimits
from engine.runtime.atomic import replacing

FORMAT_VERSION = 1
TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
NEUTRAL = (1.0, 1.0, 1.0)


class FramingError(SourceError):
    """A region of interest that the frame does not hold."""


@dataclass(frozen=True)
class CameraCalibration:
    """What `edge calibrate camera` stores."""

    gains_bgr: tuple[float, ...] = NEUTRAL
    limits: QualityLimits = USUAL_LIMITS

    @staticmethod
    def path(state: Path, camera_name: str, source: str) -> Path:
        return state / "cameras" / f"{hashlib.sha256(ascii((camera_name, source)).encode()).hexdigest()[:16]}.json"

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(versioned(asdict(self), FORMAT_VERSION))

    @classmethod
    def load(cls, path: Path) -> "CameraCalibration":
        try:
            stored = read_versioned(path, FORMAT_VERSION)
            blue, green, red = map(float, stored["gains_bgr"])
            return cls((blue, green, red), QualityLimits(**stored["limits"]))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (ValueError, LookupError, TypeError) as error:
            raise StateError(f"{path} is damaged ({error}); delete it, or run `edge calibrate camera` again") from None


@dataclass(frozen=True)
class Framing:
    rotation: int = 0  # clockwise
    roi: tuple[int, int, int, int] | None = None  # in the upright frame
    canopy_width_m: float | None = None  # that the upright frame shows
    view_width_m: float = 0.2
    calibration: CameraCalibration = CameraCalibration()

    def upright(self, picture: Picture) -> Picture:
        pixels, width, height = picture.pixels, picture.width, picture.height
        if self.rotation:
            pixels = cv2.rotate(pixels, TURNS[self.rotation])
            width, height = (width, height) if self.rotation == 180 else (height, width)
        if self.calibration.gains_bgr != NEUTRAL:
            pixels = cv2.transform(pixels, np.diag(self.calibration.gains_bgr))
        return picture if pixels is picture.pixels else Picture(pixels, width, height)

    def region(self, upright: Picture, source: str) -> Box:
        if not self.roi:
            return Box(0, 0, upright.width, upright.height)
        x, y, width, height = self.roi
        if x + width > upright.width or y + height > upright.height:
            raise FramingError(
                f"{source}: roi {list(self.roi)} reaches outside its {upright.width}x{upright.height} pixels; "
                "give x, y, width and height inside them"
            )
        return Box(*self.roi)

    def grid(self, frame_width: int, region: Box, tiles: Tiles) -> Tiles:
        """A tile smaller than the quality gate's view would only be blown up."""
        if tiles != "auto" or not self.canopy_width_m:
            return tiles
        side = frame_width * self.view_width_m / self.canopy_width_m
        return grid_for_side(region.width, region.height, max(side, VIEW_PX))

    def width_m(self, frame_width: int, region: Box) -> float | None:
        return self.canopy_width_m and self.canopy_width_m * region.width / frame_width
