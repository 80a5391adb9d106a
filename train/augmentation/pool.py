"""The photos that scenes are made of, and what is worked out once from each."""

from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import simplejpeg

from engine.datasets import LeafBox, Sample
from engine.results import HEALTHY, NOT_TEA, is_damage
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track
from train.augmentation.copy_paste import Graft, graft_of
from train.augmentation.inpainting import healed
from train.augmentation.outlines import Outline, mask_of, outlines_of
from train.fitting.reduced import fine_jpeg

# Of the scenes; the diseases share the rest.
DRAWN_SHARES, HEALED_SHARE = {HEALTHY: 0.37, NOT_TEA: 0.06}, 0.16
MAX_SOURCES = 2000  # of twins and grafts, which each loader holds in memory: about 35 kB for each sick photo


@dataclass(frozen=True)
class Photo:
    sample: Sample
    min_side: int
    outlines: Sequence[Outline]
    cure: bytes | None = None  # a JPEG of it without its spots
    is_twin: bool = False  # and then the cure is what it shows

    @property
    def label(self) -> str:
        return HEALTHY if self.is_twin else self.sample.label

    @property
    def boxes(self) -> Sequence[LeafBox]:
        return self.sample.leaves

    @property
    def is_plucked(self) -> bool:
        return any(outline.is_plucked for outline in self.outlines)

    def pixels(self) -> np.ndarray:
        return self.cured() if self.is_twin else self.sample.pixels(self.min_side)

    def cured(self) -> np.ndarray:
        return simplejpeg.decode_jpeg(self.cure, "BGR")


@dataclass(frozen=True)
class Cast:
    photos: Sequence[Photo]  # one for each sample, and then the healthy twins
    grafts: Sequence[Graft]

    def weights(self) -> np.ndarray:
        """How often to draw each photo. A large disease, or shoot of one, counts for less than its size."""
        samples = [photo.sample for photo in self.photos if not photo.is_twin]
        healed_of = [photo.sample.label for photo in self.photos if photo.is_twin]
        labels = np.array([sample.label for sample in samples])
        shoots = Counter((sample.label, sample.group) for sample in samples)
        weights = np.array(
            [shoots[s.label, s.group] ** -0.5 if s.group and s.label != HEALTHY else 1.0 for s in samples]
        )
        sizes = Counter(labels.tolist())
        diseases = {label: size**0.75 for label, size in sizes.items() if is_damage(label)}
        rest = (1 - sum(DRAWN_SHARES.values()) - HEALED_SHARE) / (sum(diseases.values()) or 1)
        for label in sizes:
            share = DRAWN_SHARES.get(label) or rest * diseases[label]
            weights[labels == label] *= share / weights[labels == label].sum()
        if not healed_of:
            weights[labels == HEALTHY] *= 1 + HEALED_SHARE / DRAWN_SHARES[HEALTHY]
            return weights
        cured = Counter(healed_of)
        twins = np.array([cured[disease] ** -0.6 for disease in healed_of])
        return np.concatenate([weights, HEALED_SHARE * twins / twins.sum()])


@lru_cache(maxsize=1)  # it takes a minute, and pruning asks for the same photos several times
def cast_of(samples: tuple[Sample, ...], min_side: int, augmentations: Collection[str]) -> Cast:
    """With `healing`, sick photos whose spots can be painted over get a twin. With `lesions`, they give grafts."""
    has_healthy = any(sample.label == HEALTHY for sample in samples)
    sick = [sample for sample in samples if is_damage(sample.label)] if has_healthy else []
    sources = set(sick[:: len(sick) // MAX_SOURCES + 1])

    def study(sample: Sample) -> tuple[Photo, Graft | None]:
        photo = Photo(sample, min_side, outlines := outlines_of(sample))
        is_curable, is_donor = "healing" in augmentations and photo.boxes, "lesions" in augmentations and outlines
        if sample not in sources or not (is_curable or is_donor):
            return photo, None
        pixels, boxes = photo.pixels(), photo.boxes
        if is_curable:
            cured = healed(pixels, mask_of(boxes, outlines if len(outlines) == len(boxes) else []))
            photo = photo if cured is None else replace(photo, cure=fine_jpeg(cured))
        return photo, graft_of(pixels, outlines[0]) if is_donor else None

    with ThreadPoolExecutor(usable_cores()) as pool:
        photos, grafts = zip(*track(pool.map(study, samples), "outlining leaves", len(samples)), strict=True)
    twins = (replace(photo, is_twin=True) for photo in photos if photo.cure)
    return Cast((*photos, *twins), tuple(filter(None, grafts)))
