"""Following the picture's motion."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

SKETCH_PX = 480
DETAIL_BLUR_PX = 9
# Of the correlation of two pictures' detail. Unrelated canopy gives under 0.15.
MATCHED, STALE = 0.4, 0.7
MIN_OVERLAP = 0.3
NEW_KEY_SHARE = 0.12  # of the frame
STILL_SHARE = 0.004
FEATURES, MIN_AGREEING, AGREE_PX, MATCH_RATIO = 600, 14, 4.0, 0.8
MAX_ZOOM = 2.0


class Sketch:
    """A frame, small and grey. Its features are found only if correlation fails."""

    def __init__(self, pixels: np.ndarray) -> None:
        height, width = pixels.shape[:2]
        scale = SKETCH_PX / max(width, height)
        halves = [cv2.getOptimalDFTSize(max(round(side * scale / 2), 16)) for side in (width, height)]
        self.grey = cv2.cvtColor(cv2.resize(pixels, (2 * halves[0], 2 * halves[1])), cv2.COLOR_BGR2GRAY)
        # In logarithms and without the broad shapes, so that light and shade change little.
        small = cv2.log(cv2.resize(self.grey, (halves[0], halves[1])).astype(np.float32) + 16)
        self.detail = small - cv2.blur(small, (DETAIL_BLUR_PX, DETAIL_BLUR_PX))

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray | None]:
        finder = cv2.ORB.create(FEATURES, nlevels=4, edgeThreshold=16, fastThreshold=10)
        points, descriptors = finder.detectAndCompute(cv2.equalizeHist(self.grey), None)
        return np.array([point.pt for point in points], np.float32), descriptors


class Step(NamedTuple):
    shift: np.ndarray  # of the camera, as shares of the frame's width and height
    zoom: float
    is_stale: bool  # the key frame will not serve much longer


class Motion:
    """Frames are matched to a key frame and not to each other, so a camera that stands or shakes never drifts."""

    def __init__(self, first: Sketch) -> None:
        self.offset = np.zeros(2)  # from the first frame, in frames
        self._key, self._key_offset, self._zoom = first, self.offset, 1.0

    def follow(self, sketch: Sketch) -> bool:
        """False if the frame shows other ground, or the same from twice as near or far."""
        step = _correlate(self._key, sketch) or _match_features(self._key, sketch)
        if step is None or abs(math.log(self._zoom * step.zoom)) > math.log(MAX_ZOOM):
            return False
        distance = np.abs(step.shift).max()
        # Wind makes one key stale after another, and their small errors must not add up.
        self.offset = self._key_offset + (0 if step.is_stale and distance < STILL_SHARE else step.shift)
        if step.is_stale or distance > NEW_KEY_SHARE:
            self._zoom *= step.zoom
            self.hold(sketch)
        return True

    def hold(self, sketch: Sketch) -> None:
        """Take this frame to be where the last one was."""
        self._key, self._key_offset = sketch, self.offset


def _correlate(key: Sketch, sketch: Sketch) -> Step | None:
    height, width = key.detail.shape
    window = _window(width, height)
    (x, y), _ = cv2.phaseCorrelate(sketch.detail * window, key.detail * window)
    if not (abs(x) < width and abs(y) < height):
        return None
    right, down = round(x), round(y)
    before = key.detail[max(down, 0) : height + min(down, 0), max(right, 0) : width + min(right, 0)]
    after = sketch.detail[max(-down, 0) : height + min(-down, 0), max(-right, 0) : width + min(-right, 0)]
    if before.size < MIN_OVERLAP * width * height:
        return None
    energy = cv2.norm(before) * cv2.norm(after)
    likeness = float((before * after).sum()) / energy if energy > 1e-3 else 0.0
    return Step(np.array([x / width, y / height]), 1.0, likeness < STALE) if likeness >= MATCHED else None


def _match_features(key: Sketch, sketch: Sketch) -> Step | None:
    """Slower, but it takes long steps, rolls and changes of distance."""
    (key_points, key_descriptors), (points, descriptors) = key.features, sketch.features
    if key_descriptors is None or descriptors is None or min(len(key_points), len(points)) < MIN_AGREEING:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(descriptors, key_descriptors, k=2)
    matches = [best for best, second in pairs if best.distance < MATCH_RATIO * second.distance]
    if len(matches) < MIN_AGREEING:
        return None
    here, there = points[[match.queryIdx for match in matches]], key_points[[match.trainIdx for match in matches]]
    matrix, agreeing = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=AGREE_PX)
    if matrix is None or agreeing.sum() < MIN_AGREEING or not 0.5 < (zoom := math.hypot(*matrix[:, 0])) < 2:
        return None
    size = np.array(key.grey.shape[::-1])
    return Step((matrix @ (*size / 2, 1) - size / 2) / size, zoom, True)


@lru_cache(4)
def _window(width: int, height: int) -> np.ndarray:
    """Flat but for its rim, so that a long step still has weight where the frames overlap."""
    across, down = (np.minimum(3 * np.hanning(side), 1) for side in (width, height))
    return np.outer(down, across).astype(np.float32)
