"""How the ground has moved between two pictures.

A motion is an affine 3x3 matrix in the picture's pixels. It holds a pan, a roll, the growth of ground that comes
nearer, and the shear of bushes that pass faster at the foot of the picture than at its top.
"""

import math
from functools import cached_property, lru_cache

import cv2
import numpy as np

Size = tuple[int, int]

NO_MOTION = np.eye(3)
THUMBNAIL_PX = 240  # the lengths below are in its pixels
DETAIL_PX, WINDOW_PX, POINT_PITCH_PX = 17, 15, 20
NOISE, LEVELS_A_CONTRAST = 0.02, 32  # detail that is fainter than this share of the light is not raised
MIN_TEXTURE = 0.4
MAX_MISMATCH = 0.7 * LEVELS_A_CONTRAST
AGREE_PX = 2.0  # near leaves move further than far ones
MIN_AGREEING, MIN_AGREEING_SHARE = 8, 0.4
FEATURES, MIN_FEATURES, MATCH_RATIO = 500, 14, 0.8
MAX_STRETCH = 1.6
PATCH_PX, PATCH_REACH_PX, MIN_PATCH_LIKENESS = 13, 10, 0.6
FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)


class Thumbnail:
    """A frame, small and with its contrast evened out, so that light and shade change little."""

    def __init__(self, pixels: np.ndarray, size: Size) -> None:
        width, height = (cv2.getOptimalDFTSize(max(round(side * THUMBNAIL_PX / max(size)), 32)) for side in size)
        self.size, self.scale = size, np.array(size) / (width, height)
        self._grey = cv2.cvtColor(cv2.resize(pixels, (2 * width, 2 * height)), cv2.COLOR_BGR2GRAY)
        light = cv2.log(cv2.resize(self._grey, (width, height)).astype(np.float32) + 16)
        detail = light - cv2.blur(light, (DETAIL_PX, DETAIL_PX))
        self._contrast = cv2.blur(np.abs(detail), (DETAIL_PX, DETAIL_PX))
        self.detail = detail / (self._contrast + NOISE)
        self.levels = cv2.convertScaleAbs(self.detail, alpha=LEVELS_A_CONTRAST, beta=128)

    @cached_property
    def sharpness(self) -> float:
        """Comparable between frames of the same ground: fine detail along the worse axis, over contrast."""
        grey = self._grey
        detail = min(cv2.norm(grey[1:], grey[:-1]), cv2.norm(grey[:, 1:], grey[:, :-1])) / math.sqrt(grey.size)
        return detail / (cv2.meanStdDev(grey)[1].item() + 1)

    @cached_property
    def points(self) -> np.ndarray:
        """A grid of places that have something to follow."""
        rows, columns = (
            np.linspace(WINDOW_PX // 2, side - 1 - WINDOW_PX // 2, max(side // POINT_PITCH_PX, 3)).astype(int)
            for side in self.detail.shape
        )
        y, x = np.meshgrid(rows, columns)
        is_textured = self._contrast[y, x] > MIN_TEXTURE * NOISE
        return np.stack([x[is_textured], y[is_textured]], 1).astype(np.float32)

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray | None]:
        finder = cv2.ORB.create(FEATURES, nlevels=4, edgeThreshold=16, fastThreshold=10)
        points, descriptors = finder.detectAndCompute(cv2.equalizeHist(self._grey), None)
        return np.array([point.pt for point in points], np.float32) / 2, descriptors

    def patch_at(self, place: np.ndarray, side: int = PATCH_PX) -> np.ndarray:
        """`place` is in the frame's pixels."""
        return cv2.getRectSubPix(self.levels, (side, side), (place / self.scale - 0.5).tolist())

    def find(self, patch: np.ndarray, near: np.ndarray) -> np.ndarray:
        """Where an earlier thumbnail's patch is now, or `near` if nothing around there is like it."""
        around = self.patch_at(near, PATCH_PX + 2 * PATCH_REACH_PX)
        _, likeness, _, corner = cv2.minMaxLoc(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED))
        return near + np.subtract(corner, PATCH_REACH_PX) * self.scale if likeness >= MIN_PATCH_LIKENESS else near

    def motion_of(self, small: np.ndarray) -> np.ndarray:
        """From a 2x3 matrix in the thumbnail's pixels."""
        motion = np.eye(3)
        motion[:2] = small * self.scale[:, None]
        motion[:2, :2] /= self.scale
        return motion


def by_flow(key: Thumbnail, now: Thumbnail, guess: np.ndarray) -> np.ndarray | None:
    """Sparse optical flow, which needs a guess that is right to a twentieth of the frame."""
    expected = (moved(key.points * key.scale, guess) / key.scale).astype(np.float32)
    is_shown = ((expected >= 0) & (expected < now.detail.shape[::-1])).all(1)
    before, expected = key.points[is_shown], expected[is_shown]
    if len(before) < MIN_AGREEING:
        return None
    after, is_found, mismatch = cv2.calcOpticalFlowPyrLK(
        key.levels,
        now.levels,
        before,
        expected,
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=1,
        criteria=FLOW_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    is_alike = (is_found.ravel() == 1) & (mismatch.ravel() < MAX_MISMATCH)
    needed = max(MIN_AGREEING, MIN_AGREEING_SHARE * len(before))
    if is_alike.sum() < needed:
        return None
    small, agreeing = cv2.estimateAffine2D(before[is_alike], after[is_alike], ransacReprojThreshold=AGREE_PX)
    return key.motion_of(small) if small is not None and agreeing.sum() >= needed and _is_likely(small) else None


def by_correlation(key: Thumbnail, now: Thumbnail) -> np.ndarray | None:
    """For a step of up to half of the frame."""
    if min(len(key.points), len(now.points)) < MIN_AGREEING:
        return None
    window = _window(*key.detail.shape)
    (x, y), _ = cv2.phaseCorrelate(key.detail * window, now.detail * window)
    return by_flow(key, now, key.motion_of(np.array([[1, 0, x], [0, 1, y]])))


def by_features(key: Thumbnail, now: Thumbnail) -> np.ndarray | None:
    """Slower, but it takes longer steps, rolls and changes of distance."""
    if min(len(key.points), len(now.points)) < MIN_AGREEING:
        return None
    (key_points, key_descriptors), (points, descriptors) = key.features, now.features
    if key_descriptors is None or descriptors is None or min(len(key_points), len(points)) < MIN_FEATURES:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(key_descriptors, descriptors, k=2)
    matches = [best for best, second in pairs if best.distance < MATCH_RATIO * second.distance]
    if len(matches) < MIN_FEATURES:
        return None
    before, after = key_points[[match.queryIdx for match in matches]], points[[match.trainIdx for match in matches]]
    small, agreeing = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=AGREE_PX)
    return key.motion_of(small) if small is not None and agreeing.sum() >= MIN_FEATURES and _is_likely(small) else None


def moved(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    return points @ motion[:2, :2].T + motion[:2, 2]


def carried(points: np.ndarray, motion: np.ndarray, size: Size) -> np.ndarray:
    """Places outside the picture move as its edge does, since a small roll or zoom would throw them far."""
    inside = np.clip(points, 0, size)
    return points + moved(inside, motion) - inside


def travel(motion: np.ndarray, size: Size) -> float:
    """How far the corner that moves most has gone, as a share of the frame along that axis."""
    (a, b, x), (c, d, y) = motion[:2].tolist()
    width, height = size
    across, down = (a - 1, b * height / width), (c * width / height, d - 1)
    return max(
        abs(shift + sum(slopes) / 2) + sum(map(abs, slopes)) / 2
        for shift, slopes in ((x / width, across), (y / height, down))
    )


def zoom_of(motion: np.ndarray) -> float:
    return math.sqrt(abs(motion[0, 0] * motion[1, 1] - motion[0, 1] * motion[1, 0]))


def _is_likely(small: np.ndarray) -> bool:
    (a, b, _), (c, d, _) = small.tolist()
    turned, mirrored = math.hypot(a + d, c - b) / 2, math.hypot(a - d, c + b) / 2
    return 1 / MAX_STRETCH < turned - mirrored <= turned + mirrored < MAX_STRETCH


@lru_cache(4)
def _window(height: int, width: int) -> np.ndarray:
    """Flat but for its rim, so that a long step still has weight where the frames overlap."""
    across, down = (np.minimum(3 * np.hanning(side), 1) for side in (width, height))
    return np.outer(down, across).astype(np.float32)
