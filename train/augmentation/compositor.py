"""Choosing and composing each scene."""

import math
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from engine.images.resize import resize
from engine.results import HEALTHY, NOT_TEA, is_damage
from train.augmentation.inpainting import faded
from train.augmentation.lesions import MIN_LEAF_SHARE, draw_blemishes, draw_lesions
from train.augmentation.outlines import MASK_PX, mask_of
from train.augmentation.pasting import clutter, paste_leaf, plain_ground, retone
from train.augmentation.pool import Cast, Photo
from train.augmentation.textures import log_uniform, one_of, turn_of
from train.augmentation.transplant import transplant

FADED = 0.5  # of the scenes of a sick photo that has a healed twin
PASTED_PLUCKED, PASTED_GROWING, TRANSPLANTED, LESIONED, JOINED, EMPTY = 0.45, 0.28, 0.35, 0.4, 0.12, 0.25
CROWDED_BEHIND, CROWDED_IN_FRONT = 0.35, 0.2  # of the pasted scenes, and of the others
BLEMISHED = 0.12  # of the healthy scenes of growing leaves
ZOOMS, ZOOM_CHANCES = ((0.4, 0.95), (0.95, 1.1), (1.1, 2), (2, 3)), (0.1, 0.4, 0.41, 0.09)
CLOSE_UP = 0.2  # of the framings of a plucked leaf with a large lesion, which alone looks like bark or a road
LEAST_SICK_ZOOM = 0.75
# How much of a sick leaf has to be in view. A plucked one may have a single spot.
SHOWN_GROWING, SHOWN_PLUCKED, HIDDEN = 0.4, 0.8, 0.02
FRAMING_TRIES = 6


class Scene(NamedTuple):
    pixels: np.ndarray
    label: str | None  # None for damage that has no name
    leaves: np.ndarray  # 1 on the leaves that the label is for


class Stage:
    """Makes scenes of training photos. With `lesions` among the augmentations, some healthy leaves are damaged."""

    def __init__(self, cast: Cast, side: int, augmentations: Collection[str]) -> None:
        self.cast, self.side = cast, side
        self.has_healthy = any(photo.label == HEALTHY for photo in cast.photos)
        self.draws_lesions = "lesions" in augmentations and any(is_damage(photo.label) for photo in cast.photos)
        self.boxed = [photo for photo in cast.photos if photo.boxes and not photo.is_twin]
        self.extras = [photo for photo in cast.photos if photo.label == HEALTHY and photo.outlines]
        self.canopies, self.others = (
            [photo for photo in cast.photos if photo.label == label and not photo.is_plucked]
            for label in (HEALTHY, NOT_TEA)
        )

    def scene(self, index: int, rng: Generator) -> Scene:
        label = (photo := self.cast.photos[index]).label
        if label == NOT_TEA and rng.random() < EMPTY:
            ground = (clutter if rng.random() < 0.7 else plain_ground)(self.side, rng)
            return Scene(ground, label, np.zeros((self.side, self.side), np.float32))
        chance = PASTED_PLUCKED if photo.is_plucked else PASTED_GROWING
        is_pasted = photo.outlines and label != NOT_TEA and rng.random() < chance
        scene = self._pasted(photo, rng) if is_pasted else self._framed(photo, rng)
        if scene.label == HEALTHY and self.draws_lesions:
            scene = self._marked(scene, bool(is_pasted) or photo.is_plucked, not photo.is_plucked, rng)
        if self.extras and label != NOT_TEA and not is_pasted and rng.random() < CROWDED_IN_FRONT:
            return _behind(scene, *self._crowded(scene.pixels, rng.integers(2, 5), rng))
        return self._joined(scene, rng) if self.canopies and label != NOT_TEA and rng.random() < JOINED else scene

    def _marked(self, scene: Scene, is_outlined: bool, is_growing: bool, rng: Generator) -> Scene:
        """A healthy scene, perhaps with lesions, or with blemishes that leave it healthy."""
        if (lot := rng.random()) > LESIONED + BLEMISHED * is_growing:
            return scene
        where = scene.leaves if scene.leaves.mean() > 1.5 * MIN_LEAF_SHARE else 1  # or else all over the canopy
        leaf = scene.leaves if is_outlined else _green(scene.pixels) * where
        if lot > LESIONED:
            return scene._replace(pixels=draw_blemishes(scene.pixels, leaf, rng))
        drawn = draw_lesions(scene.pixels, leaf, self.cast.grafts, rng)
        return Scene(drawn[0], None, drawn[1]) if drawn else scene

    def _pasted(self, photo: Photo, rng: Generator) -> Scene:
        outlines, label = photo.outlines, photo.label
        ground, is_plain = self._ground(rng)
        if self.extras and rng.random() < CROWDED_BEHIND:
            ground = self._crowded(clutter(self.side, rng) if is_plain else ground, rng.integers(3, 9), rng)[0]
        longest = 2.2 if not is_damage(label) else 1.05 if photo.is_plucked else 1.6
        outline, subject = one_of(outlines, rng), _subject(photo, rng)
        pixels, leaf = paste_leaf(ground, subject, outline, (0.5 if is_plain else 0.38, longest), rng)
        return Scene(pixels, label, leaf)

    def _crowded(self, pixels: np.ndarray, count: np.integer, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Under healthy leaves, and where they lie. Soil or a finger in a gap between them is much like a lesion."""
        extra, hidden = one_of(self.extras, rng), np.zeros(pixels.shape[:2], bool)
        source = extra.pixels()
        for _ in range(count):
            pixels, leaf = paste_leaf(pixels, source, one_of(extra.outlines, rng), (0.5, 1.3), rng, anywhere=True)
            hidden |= leaf > 0.5
        return pixels, hidden

    def _ground(self, rng: Generator) -> tuple[np.ndarray, bool]:
        lot = rng.random()
        hosts = self.canopies if lot < 0.22 else self.boxed if lot < 0.38 else self.others if lot < 0.48 else []
        if not hosts:
            return (clutter if lot > 0.93 else plain_ground)(self.side, rng), True
        host = one_of(hosts, rng)
        ground = self._warped(host.pixels(), _framing(log_uniform(1, 2.5, rng), None, rng))
        may_be_damaged = host.label != HEALTHY and (hosts is self.boxed or _green(ground).mean() > 0.1)
        if may_be_damaged or rng.random() < 0.35:  # out of focus, so that no damage shows
            small = int(rng.integers(6, 20))
            ground = cv2.resize(resize(ground, small, small), ground.shape[:2], interpolation=cv2.INTER_CUBIC)
        return cv2.convertScaleAbs(ground, alpha=log_uniform(0.35, 1.2, rng)), False

    def _framed(self, photo: Photo, rng: Generator) -> Scene:
        """As a tile would see the photo."""
        pixels, boxes, outlines = _subject(photo, rng), photo.boxes, photo.outlines
        if boxes and rng.random() < TRANSPLANTED:
            host = one_of(self.boxed, rng)
            boxes, outlines = host.boxes, []
            pixels = transplant(pixels, photo.boxes, host.pixels(), boxes, rng)
        mask = mask_of(boxes, outlines if not (boxes and is_damage(photo.label)) else [])
        framing, label = self._frame(photo, pixels, mask, max(len(boxes), 1), rng)
        view = self._warped(pixels, framing)
        if not photo.is_plucked and rng.random() < (0.2 if is_damage(label) else 0.35):
            view = retone(view, None, rng)
        leaves = self._warped(mask, framing)
        return Scene(view, label, leaves if mask.any() or not is_damage(label) else np.ones_like(leaves))

    def _frame(
        self, photo: Photo, pixels: np.ndarray, mask: np.ndarray, count: int, rng: Generator
    ) -> tuple[np.ndarray, str]:
        label, is_plucked = photo.label, photo.is_plucked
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
        other = one_of(self.canopies, rng).pixels()
        canopy = self._warped(other, _framing(log_uniform(1, 2, rng), None, rng))
        return _behind(scene, cv2.copyTo(canopy, hidden.view(np.uint8), scene.pixels.copy()), hidden)

    def _warped(self, pixels: np.ndarray, framing: np.ndarray, side: int | None = None) -> np.ndarray:
        side = side or self.side
        span = math.sqrt(abs(np.linalg.det(framing[:, :2])))
        while pixels.ndim == 3 and span * min(pixels.shape[:2]) >= 2 * side:
            pixels = resize(pixels, pixels.shape[1] // 2, pixels.shape[0] // 2)
        warp = framing * np.array(pixels.shape[1::-1])[:, None] / (side, side, 1)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _behind(scene: Scene, covered: np.ndarray, hidden: np.ndarray) -> Scene:
    """The covered picture, unless it hides the damage."""
    leaves = scene.leaves * ~hidden
    is_shown = scene.label == HEALTHY or leaves.sum() >= SHOWN_PLUCKED * scene.leaves.sum()
    return Scene(covered, scene.label, leaves) if is_shown else scene


def _subject(photo: Photo, rng: Generator) -> np.ndarray:
    is_faded = photo.cure and not photo.is_twin and rng.random() < FADED
    return faded(photo.pixels(), photo.cured(), rng) if is_faded else photo.pixels()


def _framing(zoom: float, target: np.ndarray | None, rng: Generator) -> np.ndarray:
    """From a view to its photo, both as unit squares. It holds `target`, and stays inside the photo if it can."""
    degrees = 90 * int(rng.integers(4)) + (rng.uniform(-45, 45) if rng.random() < 0.4 else 0)
    stretch = log_uniform(0.87, 1.15, rng)
    turn = turn_of(degrees, 1 / zoom, rng, (stretch, 1 / stretch))
    spare = abs(1 - 1 / zoom) / 2
    centre = rng.uniform(-spare, spare, 2) if target is None else target - 0.5 + rng.uniform(-0.35, 0.35, 2) / zoom
    return np.column_stack([turn, 0.5 + np.clip(centre, -spare, spare) - turn @ (0.5, 0.5)])


def _green(view: np.ndarray) -> np.ndarray:
    blue, green, red = cv2.split(cv2.blur(view, (5, 5)).astype(np.float32))
    return cv2.blur(((green > np.maximum(1.06 * blue, 0.97 * red)) & (green > 22)).astype(np.float32), (3, 3))
