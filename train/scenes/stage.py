"""Choosing and composing each scene."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from engine.cores import usable_cores
from engine.datasets import LeafBox, Sample
from engine.progress import track
from engine.resize import resize
from engine.verdicts import HEALTHY, NOT_TEA, is_damage
from train.reduced import fine_jpeg
from train.scenes.healing import faded, healed
from train.scenes.lesions import draw_lesions
from train.scenes.outlines import Outline, outlines_of
from train.scenes.pasting import clutter, paste_leaf, plain_ground, retone
from train.scenes.textures import log_uniform
from train.transplant import transplant

# Of the scenes; the diseases share the rest.
DRAWN_SHARES, HEALED_SHARE = {HEALTHY: 0.33, NOT_TEA: 0.065}, 0.14
FADED = 0.5  # of the scenes of a sick photo that has a healed twin
MAX_HEALED = 2000  # they are held in memory, as JPEGs
PASTED_PLUCKED, PASTED_GROWING, TRANSPLANTED, LESIONED, JOINED, EMPTY = 0.45, 0.28, 0.35, 0.33, 0.12, 0.25
ZOOMS, ZOOM_CHANCES = ((0.4, 0.95), (0.95, 1.1), (1.1, 2), (2, 3)), (0.1, 0.4, 0.41, 0.09)
CLOSE_UP = 0.2  # of the framings of a plucked leaf with a large lesion, which alone looks like bark or a road
LEAST_SICK_ZOOM = 0.75
# How much of a sick leaf has to be in view. A plucked one may have a single spot.
SHOWN_GROWING, SHOWN_PLUCKED, HIDDEN = 0.4, 0.8, 0.02
MASK_PX, FRAMING_TRIES = 112, 6


class Scene(NamedTuple):
    pixels: np.ndarray
    label: str | None  # None for damage that has no name
    leaves: np.ndarray  # 1 on the leaves that the label is for


class Stage:
    """Makes scenes of training photos.

    With `lesions` among the augmentations, some healthy leaves are damaged. With `healing`, sick photos whose spots can
    be painted over follow the others in `samples` a second time, as healthy ones.
    """

    def __init__(self, samples: Sequence[Sample], side: int, augmentations: Collection[str]) -> None:
        self.samples, self.side = list(samples), side
        self.has_healthy = any(sample.label == HEALTHY for sample in samples)
        self._healed: dict[int, tuple[str, bytes]] = {}
        sick = [index for index, sample in enumerate(samples) if sample.leaves and is_damage(sample.label)]
        sick = sick[:: len(sick) // MAX_HEALED + 1] if "healing" in augmentations and self.has_healthy else []
        self.draws_lesions = "lesions" in augmentations and any(is_damage(sample.label) for sample in samples)
        with ThreadPoolExecutor(usable_cores()) as pool:
            self.outlines = list(track(pool.map(outlines_of, samples), "outlining leaves", len(samples)))
            cured = list(track(pool.map(self._heal, sick), "healing leaves", len(sick)))
        self.boxed = [index for index, sample in enumerate(samples) if sample.leaves]
        self._twins: dict[int, int] = {}
        for index, jpeg in zip(sick, cured, strict=True):
            if jpeg:
                self._twins[index] = len(self.samples)
                self._healed[len(self.samples)] = samples[index].label, jpeg
                self.samples.append(replace(samples[index], label=HEALTHY, group=None))
                self.outlines.append(self.outlines[index])
        self.canopies, self.others = (
            [n for n, sample in enumerate(self.samples) if sample.label == label and not self._is_plucked(n)]
            for label in (HEALTHY, NOT_TEA)
        )

    def weights(self) -> np.ndarray:
        """How often to draw each photo. A large class or shoot counts for less than its size."""
        photos = self.samples[: len(self.samples) - len(self._healed)]
        labels = np.array([sample.label for sample in photos])
        shoots = Counter((sample.label, sample.group) for sample in photos)
        weights = np.array([shoots[s.label, s.group] ** -0.5 if s.group else 1.0 for s in photos])
        sizes = Counter(labels.tolist())
        diseases = {label: size**0.75 for label, size in sizes.items() if is_damage(label)}
        rest = (1 - sum(DRAWN_SHARES.values()) - HEALED_SHARE) / (sum(diseases.values()) or 1)
        for label in sizes:
            share = DRAWN_SHARES.get(label) or rest * diseases[label]
            weights[labels == label] *= share / weights[labels == label].sum()
        if not self._healed:
            weights[labels == HEALTHY] *= 1 + HEALED_SHARE / DRAWN_SHARES[HEALTHY]
            return weights
        cured = Counter(disease for disease, _ in self._healed.values())
        twins = np.array([cured[disease] ** -0.6 for disease, _ in self._healed.values()])
        return np.concatenate([weights, HEALED_SHARE * twins / twins.sum()])

    def scene(self, index: int, rng: Generator) -> Scene:
        label = self.samples[index].label
        if label == NOT_TEA and rng.random() < EMPTY:
            ground = (clutter if rng.random() < 0.7 else plain_ground)(self.side, rng)
            return Scene(ground, label, np.zeros((self.side, self.side), np.float32))
        chance = PASTED_PLUCKED if self._is_plucked(index) else PASTED_GROWING
        is_pasted = self.outlines[index] and label != NOT_TEA and rng.random() < chance
        scene = self._pasted(index, rng) if is_pasted else self._framed(index, rng)
        if scene.label == HEALTHY and self.draws_lesions and rng.random() < LESIONED:
            is_exact = is_pasted or self._is_plucked(index)
            leaf = scene.leaves if is_exact else _green(scene.pixels) * (scene.leaves if scene.leaves.any() else 1)
            if drawn := draw_lesions(scene.pixels, leaf, rng):
                scene = Scene(drawn[0], None, drawn[1])
        return self._joined(scene, rng) if self.canopies and label != NOT_TEA and rng.random() < JOINED else scene

    def _pasted(self, index: int, rng: Generator) -> Scene:
        outlines, label = self.outlines[index], self.samples[index].label
        ground, is_plain = self._ground(rng)
        longest = 1.05 if self._is_plucked(index) and is_damage(label) else 1.6
        outline, photo = outlines[rng.integers(len(outlines))], self._subject(index, rng)
        pixels, leaf = paste_leaf(ground, photo, outline, (0.5 if is_plain else 0.38, longest), rng)
        return Scene(pixels, label, leaf)

    def _ground(self, rng: Generator) -> tuple[np.ndarray, bool]:
        lot = rng.random()
        hosts = self.canopies if lot < 0.22 else self.boxed if lot < 0.38 else self.others if lot < 0.48 else []
        if not hosts:
            return (clutter if lot > 0.93 else plain_ground)(self.side, rng), True
        index = hosts[rng.integers(len(hosts))]
        ground = self._warped(self._pixels(index), _framing(log_uniform(1, 2.5, rng), None, rng))
        if is_damage(self.samples[index].label) or rng.random() < 0.35:  # out of focus, so that no damage shows
            small = int(rng.integers(6, 20))
            ground = cv2.resize(resize(ground, small, small), ground.shape[:2], interpolation=cv2.INTER_CUBIC)
        return cv2.convertScaleAbs(ground, alpha=log_uniform(0.35, 1.2, rng)), False

    def _framed(self, index: int, rng: Generator) -> Scene:
        """As a tile would see the photo."""
        sample, pixels, outlines = self.samples[index], self._subject(index, rng), self.outlines[index]
        boxes = sample.leaves
        if boxes and rng.random() < TRANSPLANTED:
            host = self.boxed[rng.integers(len(self.boxed))]
            boxes, outlines = self.samples[host].leaves, []
            pixels = transplant(pixels, sample.leaves, self._pixels(host), boxes, rng)
        mask = _mask_of(boxes, outlines if not (boxes and is_damage(sample.label)) else [])
        framing, label = self._frame(index, pixels, mask, max(len(boxes), 1), rng)
        view = self._warped(pixels, framing)
        if not self._is_plucked(index) and rng.random() < (0.2 if is_damage(label) else 0.35):
            view = retone(view, None, rng)
        leaves = self._warped(mask, framing)
        return Scene(view, label, leaves if mask.any() or not is_damage(label) else np.ones_like(leaves))

    def _frame(
        self, index: int, pixels: np.ndarray, mask: np.ndarray, count: int, rng: Generator
    ) -> tuple[np.ndarray, str]:
        label, is_plucked = self.samples[index].label, self._is_plucked(index)
        places = np.argwhere(mask)[:, ::-1] / MASK_PX
        if is_plucked and is_damage(label) and min(pixels.shape[:2]) > 1.5 * self.side and rng.random() < CLOSE_UP:
            _, green, red = cv2.split(resize(pixels, MASK_PX, MASK_PX))
            dead = np.argwhere(cv2.erode(mask * (red > 1.15 * green), np.ones((9, 9))))[:, ::-1] / MASK_PX
            if len(dead):
                return _framing(log_uniform(2, 5, rng), dead[rng.integers(len(dead))], rng), label
        for _ in range(FRAMING_TRIES):
            least, most = ZOOMS[rng.choice(len(ZOOMS), p=ZOOM_CHANCES)]
            zoom = log_uniform(least, most, rng)
            zoom = max(zoom, LEAST_SICK_ZOOM) if is_damage(label) else zoom
            target = places[rng.integers(len(places))] if len(places) and rng.random() < 0.7 else None
            framing = _framing(zoom, target, rng)
            if not (is_damage(label) or is_plucked) or (not len(places) and zoom < 1.3):
                return framing, label
            if not len(places):
                continue
            seen = float(self._warped(mask, framing, 28).mean())
            shown = seen / zoom**2 / (len(places) / mask.size / count)
            if shown >= SHOWN_PLUCKED if is_plucked else (shown >= SHOWN_GROWING or seen > 0.6):
                return framing, label
            if shown < HIDDEN and self.has_healthy and not is_plucked:
                return framing, HEALTHY
        return _framing(1, None, rng), label

    def _joined(self, scene: Scene, rng: Generator) -> Scene:
        """With healthy canopy over one side, so that the leaf that decides is anywhere among others."""
        hidden = np.zeros(scene.leaves.shape, bool)
        np.rot90(hidden, int(rng.integers(4)))[: round(rng.uniform(0.15, 0.6) * self.side)] = True
        leaves = scene.leaves * ~hidden
        if scene.label != HEALTHY and leaves.sum() < SHOWN_PLUCKED * scene.leaves.sum():
            return scene
        other = self._pixels(self.canopies[rng.integers(len(self.canopies))])
        canopy = self._warped(other, _framing(log_uniform(1, 2, rng), None, rng))
        return Scene(cv2.copyTo(canopy, hidden.view(np.uint8), scene.pixels.copy()), scene.label, leaves)

    def _warped(self, pixels: np.ndarray, framing: np.ndarray, side: int | None = None) -> np.ndarray:
        side = side or self.side
        span = math.sqrt(abs(np.linalg.det(framing[:, :2])))
        while pixels.ndim == 3 and span * min(pixels.shape[:2]) >= 2 * side:
            pixels = resize(pixels, pixels.shape[1] // 2, pixels.shape[0] // 2)
        warp = framing * np.array(pixels.shape[1::-1])[:, None] / (side, side, 1)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)

    def _subject(self, index: int, rng: Generator) -> np.ndarray:
        if index in self._twins and rng.random() < FADED:
            return faded(self._pixels(index), self._pixels(self._twins[index]), rng)
        return self._pixels(index)

    def _heal(self, index: int) -> bytes | None:
        boxes, outlines = self.samples[index].leaves, self.outlines[index]
        pixels = healed(self._pixels(index), _mask_of(boxes, outlines if len(outlines) == len(boxes) else []))
        return None if pixels is None else fine_jpeg(pixels)

    def _pixels(self, index: int) -> np.ndarray:
        if index in self._healed:
            return simplejpeg.decode_jpeg(self._healed[index][1], "BGR")
        return self.samples[index].pixels(2 * self.side)

    def _is_plucked(self, index: int) -> bool:
        return any(outline.is_plucked for outline in self.outlines[index])


# Outlining takes a minute, and pruning asks for the same photos several times.
stage_for = lru_cache(maxsize=1)(Stage)


def _framing(zoom: float, target: np.ndarray | None, rng: Generator) -> np.ndarray:
    """From a view to its photo, both as unit squares. It holds `target`, and stays inside the photo if it can."""
    angle = math.pi / 2 * rng.integers(4) + (rng.uniform(-0.8, 0.8) if rng.random() < 0.4 else 0)
    stretch = log_uniform(0.87, 1.15, rng)
    turn = cv2.getRotationMatrix2D((0, 0), math.degrees(angle), 1 / zoom)[:, :2] * [
        rng.choice((-1, 1)) * stretch,
        1 / stretch,
    ]
    spare = abs(1 - 1 / zoom) / 2
    centre = rng.uniform(-spare, spare, 2) if target is None else target - 0.5 + rng.uniform(-0.35, 0.35, 2) / zoom
    return np.column_stack([turn, 0.5 + np.clip(centre, -spare, spare) - turn @ (0.5, 0.5)])


def _mask_of(boxes: Sequence[LeafBox], outlines: Sequence[Outline]) -> np.ndarray:
    """The outlines, or without any the ellipses that fill the boxes."""
    mask = np.zeros((MASK_PX, MASK_PX), np.float32)
    for outline in outlines:
        cv2.fillPoly(mask, [(outline.edge * MASK_PX).astype(np.int32)], (1,))
    for cx, cy, w, h in MASK_PX * np.array(() if outlines else boxes):
        cv2.ellipse(mask, ((cx, cy), (w, h), 0), (1,), -1)
    return mask


def _green(view: np.ndarray) -> np.ndarray:
    blue, green, red = cv2.split(cv2.blur(view, (5, 5)).astype(np.float32))
    return cv2.blur(((green > np.maximum(1.06 * blue, 0.97 * red)) & (green > 22)).astype(np.float32), (3, 3))
