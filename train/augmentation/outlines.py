"""Finding a photo's leaves: inside its boxes, lying on a plain ground, or in canopy."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from engine.datasets import LeafBox
from engine.images.resize import resize

PLAIN_PX, BOX_PX, MASK_PX = 192, 72, 112
MAX_PLAIN_ROUGHNESS = 2.0  # the median change between a border pixel and its neighbours, in grey levels
LEAF_SHARES = (0.015, 0.7)  # of a photo with a plain ground
MIN_FILL, MIN_SOLIDITY = 0.3, 0.85  # a boxed leaf's share of its box, and of its own convex hull
CANOPY_PX, CALM_SHARE, SHADED_SHARE = 640, 0.6, 0.3  # the shares are of a picture of canopy
MIN_CANOPY_LEAF_PX, MIN_CANOPY_SOLIDITY = 350, 0.72


class Outline(NamedTuple):
    edge: np.ndarray  # points as x and y, in shares of the photo
    is_plucked: bool

    def length_in(self, size: np.ndarray) -> float:
        """In the pixels of a photo of this width and height."""
        return 2 * cv2.minEnclosingCircle((self.edge * size).astype(np.float32))[1]


def leaf_outlines(pixels: np.ndarray, boxes: Sequence[LeafBox]) -> list[Outline]:
    """None where a leaf cannot be told from what is behind it."""
    found = [_boxed(pixels, box) for box in boxes] if boxes else [_plucked(pixels)]
    return [outline for outline in found if outline]


def canopy_outlines(pixels: np.ndarray) -> list[Outline]:
    """Patches that are smooth, compact and lit. Colour is no guide, since a camera may show canopy as purple."""
    size = np.ceil(np.array(pixels.shape[1::-1]) * CANOPY_PX / np.sqrt(pixels.size / 3)).astype(int)
    view = resize(pixels, *size.tolist())
    logs = np.log(cv2.GaussianBlur(cv2.medianBlur(view, 5), (0, 0), 0.8) + np.float32(20))
    edges = sum(np.square(cv2.Sobel(logs, -1, *orders)).sum(2) for orders in ((1, 0), (0, 1)))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    calm = cv2.morphologyEx(np.array(edges < np.quantile(edges, CALM_SHARE), np.uint8), cv2.MORPH_OPEN, disc)
    grey, outlines = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), []
    shade = np.quantile(grey, SHADED_SHARE)
    for edge in cv2.findContours(calm, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        area = cv2.contourArea(edge)
        if area >= max(MIN_CANOPY_LEAF_PX, MIN_CANOPY_SOLIDITY * cv2.contourArea(cv2.convexHull(edge))):
            mask = cv2.fillPoly(np.zeros_like(calm), [edge], (1,))
            if cv2.mean(grey, mask)[0] > shade and (grown := _largest_edge(cv2.dilate(mask, disc))) is not None:
                outlines.append(Outline(((grown[::3, 0] + 0.5) / size).astype(np.float32), False))
    return outlines


def mask_of(boxes: Sequence[LeafBox], outlines: Sequence[Outline]) -> np.ndarray:
    """The outlines, or without any the ellipses that fill the boxes."""
    mask = np.zeros((MASK_PX, MASK_PX), np.float32)
    for outline in outlines:
        cv2.fillPoly(mask, [(outline.edge * MASK_PX).astype(np.int32)], (1,))
    for cx, cy, w, h in MASK_PX * np.array(() if outlines else boxes):
        cv2.ellipse(mask, ((cx, cy), (w, h), 0), (1,), -1)
    return mask


def _plucked(pixels: np.ndarray) -> Outline | None:
    view = resize(pixels, PLAIN_PX, PLAIN_PX)
    border = np.pad(np.zeros((PLAIN_PX - 16, PLAIN_PX - 16), bool), 8, constant_values=True)
    grey = cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)
    if np.median(np.abs(cv2.Laplacian(grey, cv2.CV_32F))[border]) / 2 > MAX_PLAIN_ROUGHNESS:
        return None
    # A shadow keeps the ground's hue, so hue counts for more than brightness. A leaf has least blue of all.
    logs = np.log(cv2.GaussianBlur(view, (3, 3), 0) + np.float32(12))
    change = logs - np.median(logs[border], 0)
    distance = 2.5 * np.linalg.norm(change - change.mean(2, keepdims=True), axis=2) + 0.5 * np.abs(change[..., 0])
    levels = cv2.convertScaleAbs(distance, alpha=150)
    threshold = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0]
    mask = cv2.morphologyEx((levels > 0.85 * threshold).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    edge = _largest_edge(mask)
    if edge is None or not LEAF_SHARES[0] < cv2.contourArea(edge) / mask.size < LEAF_SHARES[1]:
        return None
    if cv2.fillPoly(np.zeros_like(mask), [edge], (1,))[border].mean() > 0.1:
        return None
    return Outline((edge[:, 0] + np.float32(0.5)) / PLAIN_PX, True)


def _boxed(pixels: np.ndarray, box: LeafBox) -> Outline | None:
    """GrabCut (Rother et al., 2004), from the ellipse that fills the box."""
    size = np.array(pixels.shape[1::-1])
    low, high = (np.clip((box[:2] + side * np.array(box[2:])) * size, 0, size).astype(int) for side in (-0.65, 0.65))
    if min(high - low) < BOX_PX / 4:
        return None
    view = resize(pixels[low[1] : high[1], low[0] : high[0]], BOX_PX, BOX_PX)
    across, down = (
        np.abs((low[axis] + (np.arange(BOX_PX) + 0.5) / BOX_PX * (high - low)[axis]) / size[axis] - box[axis])
        / (box[2 + axis] / 2)
        for axis in (0, 1)
    )
    radius, outside = np.hypot(across, down[:, None]), np.maximum(across, down[:, None]) > 1.03
    seeds = (cv2.GC_BGD, cv2.GC_FGD, cv2.GC_PR_FGD)
    marks = np.select([outside, radius < 0.3, radius < 0.9], seeds, cv2.GC_PR_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(view, marks, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    mask = cv2.medianBlur(marks & 1, 7)
    if (edge := _largest_edge(mask)) is None:
        return None
    area = cv2.contourArea(edge)
    if area < MIN_FILL * (~outside).sum() or area < MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(edge)):
        return None
    smooth = np.mean([np.roll(edge[:, 0], shift, 0) for shift in range(-2, 3)], 0)
    return Outline(((low + (smooth + 0.5) / BOX_PX * (high - low)) / size).astype(np.float32), False)


def _largest_edge(mask: np.ndarray) -> np.ndarray | None:
    return max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea, default=None)
