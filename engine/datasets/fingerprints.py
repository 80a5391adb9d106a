"""Telling whether two pictures show the same leaf, though one is turned, mirrored, cropped or lit differently."""

from typing import NamedTuple

import cv2
import numpy as np

from engine.images.resize import resize

SIDE, KEYPOINTS, THUMBNAIL = 256, 200, 24
RINGS, HARMONICS, COLOUR_BINS = 6, 8, 8
NEAREST_RATIO = 0.8  # a match must be this much nearer than the next best (Lowe, 2004)
MIN_INLIERS, MAX_ERROR_PX = 12, 6.0
MIN_SPREAD = 0.08  # of the side, each way: a stamp or a logo that all the photos share is smaller
MIN_CORRELATION = 0.97

ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
RING_STEPS = (
    np.array([np.cos(ANGLES), np.sin(ANGLES)], np.float32)[..., None]
    * np.linspace(0, 1, RINGS + 1, dtype=np.float32)[1:]
)
KEYPOINT = np.dtype([("place", np.float32, 2), ("code", np.uint8, 32)])
DETAIL = np.dtype(
    [("counts", np.int32, 2), ("keypoints", KEYPOINT, (2, KEYPOINTS)), ("thumbnail", np.float32, (THUMBNAIL,) * 2)]
)


class Fingerprint(NamedTuple):
    summaries: np.ndarray  # each of unit length; pictures of one leaf have near ones, and so do some others
    detail: np.ndarray  # one DETAIL, which decides


def fingerprint(pixels: np.ndarray) -> Fingerprint:
    scale = SIDE / max(pixels.shape[:2])
    small = resize(pixels, *(max(round(scale * side), THUMBNAIL) for side in pixels.shape[1::-1]))
    grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
    detail = np.zeros((), DETAIL)
    finder = cv2.ORB.create(KEYPOINTS, scaleFactor=1.3, nlevels=4, edgeThreshold=16, fastThreshold=12)
    for mirrored, view in enumerate((grey, cv2.flip(grey, 1))):
        points, codes = finder.detectAndCompute(view, None)
        if count := min(len(points), KEYPOINTS):
            detail["counts"][mirrored] = count
            detail["keypoints"]["place"][mirrored, :count] = [point.pt for point in points[:count]]
            detail["keypoints"]["code"][mirrored, :count] = codes[:count]
    thumbnail = resize(grey, THUMBNAIL, THUMBNAIL).astype(np.float32)
    # Without its broad shading, or any two leaves in the middle of a sheet of paper would be alike.
    detail["thumbnail"] = _unit(thumbnail - cv2.blur(thumbnail, (3, 3)))
    return Fingerprint(_summaries(small, grey), detail)


def same_scene(first: np.ndarray, second: np.ndarray) -> bool:
    """Of two DETAILs. The thumbnails decide for pictures too small or plain to have keypoints."""
    turned = [np.rot90(side, turns) for side in (second["thumbnail"], second["thumbnail"].T) for turns in range(4)]
    if (first["thumbnail"] * turned).sum((1, 2)).max() >= MIN_CORRELATION:
        return True
    ours = first["keypoints"][0, : first["counts"][0]]
    return any(
        _line_up(ours, theirs[:count]) for theirs, count in zip(second["keypoints"], second["counts"], strict=True)
    )


def _line_up(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if min(len(ours), len(theirs)) < MIN_INLIERS:
        return False
    distances, nearest = cv2.batchDistance(ours["code"], theirs["code"], cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    clear = np.flatnonzero(distances[:, 0] < NEAREST_RATIO * distances[:, 1])
    targets, once = np.unique(nearest[clear, 0], return_index=True)
    if len(targets) < MIN_INLIERS:
        return False
    places = ours["place"][clear[once]]
    _, agreeing = cv2.estimateAffinePartial2D(
        places, theirs["place"][targets], ransacReprojThreshold=MAX_ERROR_PX, maxIters=200
    )
    inliers = places[agreeing.ravel() > 0]
    return len(inliers) >= MIN_INLIERS and inliers.std(0).min() >= MIN_SPREAD * SIDE / 2


def _summaries(pixels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """One about the picture's centre, and one about its subject, which moves with a crop or a zoom."""
    small = cv2.GaussianBlur(grey[::2, ::2], (0, 0), 2).astype(np.float32)
    centre = ((small.shape[1] - 1) / 2, (small.shape[0] - 1) / 2)
    moments = cv2.moments(cv2.threshold(small.astype(np.uint8), 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1])
    area = max(moments["m00"], 1)
    subject = _rings(small, (moments["m10"] / area, moments["m01"] / area), 1 + 0.8 * area**0.5)
    colours = _colours(pixels)
    whole = _rings(small, centre, min(centre))
    return np.array([_unit(np.append(0.5 * whole, colours)), _unit(np.append(subject, 0.3 * colours))])


def _rings(grey: np.ndarray, centre: tuple[float, float], radius: float) -> np.ndarray:
    """The strength of each harmonic around each ring about `centre`, which no turn or mirror changes."""
    across, down = (start + radius * steps for start, steps in zip(centre, RING_STEPS, strict=True))
    polar = cv2.remap(grey, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    harmonics = np.abs(np.fft.rfft(polar - polar.mean(), axis=0))[:HARMONICS] * np.arange(1, HARMONICS + 1)[:, None]
    return _unit((harmonics - harmonics.mean()).ravel())


def _colours(pixels: np.ndarray) -> np.ndarray:
    """The shares of blue and of red in each pixel's light, which a crop or an exposure changes little."""
    sparse = pixels[::4, ::4].astype(np.float32) + 1
    shares = sparse / sparse.sum(2, keepdims=True)
    counts = cv2.calcHist([shares], [0, 2], None, [COLOUR_BINS] * 2, [0.1, 0.45, 0.2, 0.45])
    return _unit(np.sqrt(counts).ravel())


def _unit(values: np.ndarray) -> np.ndarray:
    return (values / max(float(np.linalg.norm(values)), 1e-6)).astype(np.float32)
