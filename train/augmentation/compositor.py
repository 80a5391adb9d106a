"""Composing scenes: a subject at a chosen place and size, on its own ground or another, among other things."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from engine.results import HEALTHY, NOT_TEA
from train.augmentation.augment import photograph, recast
from train.augmentation.distractors import any_distractor
from train.augmentation.lesions import draw_blemishes, draw_lesions
from train.augmentation.outlines import Outline
from train.augmentation.pasting import clutter, plain_ground, retone, with_shadow
from train.augmentation.pool import Pool, Source
from train.augmentation.scene import FIRST_REGION, MIN_LEAF_PX, SOUND, TEA, UNKNOWN, Leaf, Scene
from train.augmentation.textures import blend, log_uniform, one_of, turn_of


class Kind(NamedTuple):
    """How often a kind of subject is drawn, and the chance of each thing that may then happen to it."""

    frames: float  # its share of a detector's scenes
    crops: float  # and of a classifier's, which only ever sees what a detector has proposed
    pasted: float = 0  # it is cut out, and laid on another ground
    lesion: float = 0
    blemish: float = 0
    distractor: float = 0  # one takes its place


MIX = {
    "boxed damage": Kind(0.12, 0.11),
    "canopy": Kind(0.11, 0.06, distractor=0.5),
    "canopy leaf": Kind(0.16, 0.12, pasted=0.04, lesion=0.75, blemish=0.08),
    "false spot": Kind(0.14, 0.21),
    "sick growing": Kind(0.16, 0.17, pasted=0.2),
    "sick plucked": Kind(0.06, 0.09, pasted=0.95),  # their own paper would give them away
    "healthy growing": Kind(0.11, 0.10, pasted=0.45, lesion=0.4, blemish=0.12, distractor=0.08),
    "healthy plucked": Kind(0.04, 0.05, pasted=0.85, lesion=0.3),
    "twin": Kind(0.05, 0.06, pasted=0.4, lesion=0.25),
    "not tea": Kind(0.05, 0.03),
}
# The chance of each thing around the subject.
PLAIN_GROUND, LEAVES_BEHIND, OTHER_LESIONS, OTHER_DISTRACTOR, RECAST, CLEAR = 0.45, 0.35, 0.35, 0.15, 0.3, 0.45
LEAF_SPANS = {(24, 55): 0.08, (55, 125): 0.64, (125, 240): 0.2, (240, 520): 0.08}  # px for the detector, and how often
MAX_ENLARGING = 1.0
CENTRE_SHARE = 0.5  # of a crop's side: damage further out is another leaf's
TRIES = 8


class Subject(NamedTuple):
    source: Source
    place: np.ndarray | None = None  # in shares of the picture; None for anywhere
    outline: Outline | None = None
    leaf_px: float | None = None  # where it is not the picture's usual length


class Compositor:
    """`false_spots` are places without damage where a detector has seen some."""

    def __init__(
        self, pool: Pool, side: int, augmentations: Collection[str], false_spots: Sequence[Subject] = ()
    ) -> None:
        self._pool, self._side, self._augmentations = pool, side, augmentations
        subjects: dict[str, list[Subject]] = {kind: [] for kind in MIX} | {"false spot": list(false_spots)}
        for source in pool.sources:
            for kind, subject in _subjects_in(source):
                subjects[kind].append(subject)
        self._subjects = {kind: (own, _cumulative_weights(own)) for kind, own in subjects.items() if own}
        self._frame_shares, self._crop_shares = np.cumsum([MIX[kind][:2] for kind in self._subjects], 0).T
        self._grounds = [s for s in pool.sources if s.label in (None, HEALTHY, NOT_TEA) and not s.is_plucked]
        self._canopies = [source for source in self._grounds if source.label is None] or self._grounds
        self._extras = [subject for subject in subjects["healthy growing"] + subjects["twin"] if subject.outline]

    def frame(self, rng: Generator) -> Scene:
        """A part of a picture as the detector meets it, at any of the scales that are searched."""
        kind, subject = self._choose(self._frame_shares, rng)
        longest = MAX_ENLARGING * max(subject.leaf_px or subject.source.leaf_px, self._side / 2)
        shortest, most = rng.choice(list(LEAF_SPANS), p=list(LEAF_SPANS.values()))
        leaf_px = log_uniform(shortest, most, rng) if shortest < longest else longest * rng.uniform(0.45, 1)
        leaf_px = min(leaf_px, longest)
        scene = self._compose(kind, subject, leaf_px, self._side * rng.uniform(0.12, 0.88, 2), rng)
        if rng.random() < OTHER_LESIONS and len(scene.leaves) > 1:
            self._mark(scene, one_of(scene.leaves, rng), True, rng)
        return self._photographed(scene, rng)

    def crop(self, context: float, rng: Generator) -> tuple[Scene, str | None]:
        """A crop around a spot as the classifier meets it, and its label: None for damage that has no name."""
        kind, subject = self._choose(self._crop_shares, rng)
        low, high = (round(self._side * (1 + sign * CENTRE_SHARE) / 2) for sign in (-1, 1))
        for attempt in range(TRIES):
            leaf_px = self._side / context * log_uniform(0.6, 1.7, rng)
            scene = self._compose(kind, subject, leaf_px, self._side * rng.uniform(0.42, 0.58, 2), rng)
            shown = [
                region for region, mask in scene.shown_regions() if region.is_exact or mask[low:high, low:high].any()
            ]
            if shown:
                return self._photographed(scene, rng), shown[-1].label
            if not kind.startswith(("sick", "boxed")) and scene.damage[low:high, low:high].max() < UNKNOWN:
                break
            if attempt % 2:
                subject = self._subject_of(kind, rng)
        else:  # the photos may be too few to give anything better
            return self._photographed(scene, rng), subject.source.label
        return self._photographed(scene, rng), subject.source.label or HEALTHY

    def _choose(self, shares: np.ndarray, rng: Generator) -> tuple[str, Subject]:
        kind = list(self._subjects)[int(shares.searchsorted(rng.random() * shares[-1]))]
        return kind, self._subject_of(kind, rng)

    def _subject_of(self, kind: str, rng: Generator) -> Subject:
        subjects, weights = self._subjects[kind]
        return subjects[int(weights.searchsorted(rng.random() * weights[-1]))]

    def _compose(self, kind: str, subject: Subject, leaf_px: float, focus: np.ndarray, rng: Generator) -> Scene:
        chances, source = MIX[kind], subject.source
        if subject.outline or kind.startswith("sick"):  # a spot is seldom in the middle of its leaf
            focus = focus + min(leaf_px, self._side) * rng.uniform(-0.15, 0.15, 2)
        warp = self._warp(subject, leaf_px, focus, rng)
        if subject.outline and rng.random() < chances.pasted:
            scene = self._ground(leaf_px, rng)
            self._paste(scene, subject, warp, rng)
        else:
            scene = Scene.on(np.zeros((self._side, self._side, 3), np.uint8))
            if kind == "not tea" and rng.random() < 0.25:
                return Scene.on((clutter if rng.random() < 0.7 else plain_ground)(self._side, rng))
            if not self._fills_the_view(warp):
                scene = self._ground(leaf_px, rng, is_plain=kind == "not tea")
            scene.lay(source, warp)
            if source.label and not source.is_plucked and rng.random() < 0.25:
                scene.pixels = retone(scene.pixels, None, rng)
        lot = rng.random()
        if lot < chances.distractor:
            scene.cover(*any_distractor(rng)(scene.pixels, focus, leaf_px, rng))
        elif lot < chances.distractor + chances.lesion + chances.blemish and scene.leaves:
            nearest = min(scene.leaves[::-1], key=lambda leaf: math.dist(leaf.edge.mean(0), focus))
            self._mark(scene, nearest, lot < chances.distractor + chances.lesion, rng)
        if not source.is_plucked and source.label != NOT_TEA and rng.random() < OTHER_DISTRACTOR:
            scene.cover(*any_distractor(rng)(scene.pixels, self._side * rng.random(2), leaf_px, rng))
        return scene

    def _ground(self, leaf_px: float, rng: Generator, is_plain: bool = False) -> Scene:
        scene = Scene.on((clutter if rng.random() < 0.15 else plain_ground)(self._side, rng))
        if is_plain or not self._grounds or rng.random() < PLAIN_GROUND:
            return scene
        source = one_of(one_of((self._grounds, self._canopies), rng), rng)
        filling_px = 1.5 * self._side * source.leaf_px / source.size.min()
        scene.lay(source, self._warp(Subject(source), max(leaf_px, filling_px), np.full(2, self._side / 2), rng))
        scene.damage[scene.damage >= FIRST_REGION] = UNKNOWN  # the subject alone gives the label
        for _ in range(rng.integers(1, 4) if self._extras and rng.random() < LEAVES_BEHIND else 0):
            extra = one_of(self._extras, rng)
            self._paste(scene, extra, self._warp(extra, leaf_px, self._side * rng.random(2), rng), rng)
        return scene

    def _warp(self, subject: Subject, leaf_px: float, focus: np.ndarray, rng: Generator) -> np.ndarray:
        """From shares of the subject's picture to the scene."""
        source, stretch = subject.source, log_uniform(0.88, 1.14, rng)
        scale = leaf_px / (subject.leaf_px or source.leaf_px)
        degrees = 90 * int(rng.integers(4)) + (rng.uniform(-45, 45) if rng.random() < 0.5 else 0)
        turn = turn_of(degrees, scale, rng, (stretch, 1 / stretch)) * source.size
        margin = np.minimum(0.6 * self._side / scale / source.size, 0.5)
        place = rng.uniform(margin, 1 - margin) if subject.place is None else subject.place
        return np.column_stack([turn, focus - turn @ place])

    def _fills_the_view(self, warp: np.ndarray) -> bool:
        corners = self._side * np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) - warp[:, 2]
        return bool((np.abs(corners @ np.linalg.inv(warp[:, :2]).T - 0.5) <= 0.5).all())

    def _paste(self, scene: Scene, subject: Subject, warp: np.ndarray, rng: Generator) -> None:
        assert subject.outline
        leaf, opacity = scene.paste(subject.source, subject.outline, warp, rng)
        ground = with_shadow(scene.pixels, opacity, rng) if rng.random() < 0.6 else scene.pixels
        scene.pixels = blend(ground, retone(leaf, (opacity > 0.5).view(np.uint8), rng), opacity)

    def _mark(self, scene: Scene, leaf: Leaf, is_lesion: bool, rng: Generator) -> None:
        """Draws only in a square around the leaf, which is most of the time saved on a scene of small leaves."""
        if "lesions" not in self._augmentations or leaf.length_px < MIN_LEAF_PX:
            return
        x, y, width, height = cv2.boundingRect(leaf.edge)
        side = min(max(width, height) + 2, self._side)
        left, top = np.clip((x - 1, y - 1), 0, self._side - side).tolist()
        window = np.s_[top : top + side, left : left + side]
        mask = cv2.fillPoly(np.zeros((side, side), np.uint8), [leaf.edge - (left, top)], (1,))
        is_own = (scene.damage[window] < UNKNOWN) & (scene.leaf_px[window] == np.float32(leaf.length_px))
        where = cv2.blur((mask * is_own).astype(np.float32), (3, 3))
        if not is_lesion:
            scene.pixels[window] = draw_blemishes(scene.pixels[window], where, rng)
        elif drawn := draw_lesions(scene.pixels[window], where, self._pool.lesions, rng):
            # Only as sharp as a camera makes things, or the sharpness would give it away.
            change = cv2.subtract(drawn[0], scene.pixels[window], dtype=cv2.CV_32F)
            soft = cv2.GaussianBlur(change, (0, 0), rng.uniform(0.3, 0.8))
            scene.pixels[window] = cv2.add(scene.pixels[window], soft, dtype=cv2.CV_8U)
            scene.add_lesion(window, drawn[1])

    def _photographed(self, scene: Scene, rng: Generator) -> Scene:
        chosen = set(self._augmentations)
        if "colour" in chosen and rng.random() < RECAST:
            scene.pixels = recast(scene.pixels, (scene.tea >= TEA) & (scene.damage == SOUND), rng)
        # Faint damage has to be seen clearly now and then.
        scene.pixels = photograph(scene.pixels, chosen & {"light"} if rng.random() < CLEAR else chosen, rng)
        return scene


def _subjects_in(source: Source) -> list[tuple[str, Subject]]:
    label, boxes = source.label, source.annotation.boxes
    leaves = [Subject(source, o.edge.mean(0), o, o.length_in(source.size)) for o in source.outlines]
    if label is None:
        damage = [Subject(source, np.array(box.box[:2])) for box in boxes if box.is_damage]
        whole = [leaf._replace(leaf_px=None) for leaf in leaves if (leaf.leaf_px or 0) > 0.6 * source.leaf_px]
        return [
            ("canopy", Subject(source)),
            *(("boxed damage", s) for s in damage),
            *(("canopy leaf", s) for s in whole),
        ]
    if label == NOT_TEA:
        return [("not tea", Subject(source))]
    if len(leaves) < len(boxes):
        leaves += [Subject(source, np.array(box[:2]), None, max(source.size * box[2:])) for box, _ in boxes]
    state = "healthy" if label == HEALTHY else "sick"
    kind = "twin" if source.twin else f"{state} {'plucked' if source.is_plucked else 'growing'}"
    anywhere = [Subject(source)] if label == HEALTHY and not source.is_plucked else []
    return [(kind, subject) for subject in [*leaves, *anywhere] or [Subject(source, np.full(2, 0.5))]]


def _cumulative_weights(subjects: Sequence[Subject]) -> np.ndarray:
    """A large class, or shoot of one, counts for less than its size."""
    keys = [(subject.source.annotation.label, subject.source.annotation.group) for subject in subjects]
    shoots, sizes = Counter(keys), Counter(label for label, _ in keys)
    weights = np.array([shoots[key] ** -0.5 if key[0] and key[1] else 1.0 for key in keys])
    totals: Counter[str | None] = Counter()
    for (label, _), weight in zip(keys, weights, strict=True):
        totals[label] += weight
    return np.cumsum(weights * [sizes[label] ** 0.7 / totals[label] for label, _ in keys])
