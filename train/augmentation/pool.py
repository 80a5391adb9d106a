"""The source pool: the pictures that scenes are made of, and what is worked out once from each."""

import io
import math
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from engine.datasets.annotations import Annotation
from engine.images.pictures import decode_picture, read_picture
from engine.images.resize import resize
from engine.preprocessing.pyramid import DECODED_SIDE, SEARCHED_PIXELS
from engine.results import HEALTHY, NOT_TEA
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track
from train.augmentation.copy_paste import Lesion, lesion_of
from train.augmentation.inpainting import inpainted
from train.augmentation.outlines import Outline, canopy_outlines, leaf_outlines, mask_of
from train.fitting.reduced import fine_jpeg

MOST_PIXELS = 4 * SEARCHED_PIXELS  # no crop is taken from a finer picture than this
MAX_DONORS = 2000  # of twins and lesions, which each loader holds in memory
CANOPY_LEAVES = 20  # with fewer smooth patches, a photo is a close-up and they are parts of leaves
USUAL_LEAF_SHARE = 0.5  # of a photo in which no leaf is found
# Decoding would otherwise take longer than composing. Each loader may keep this much.
KEPT_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (3 * usable_cores())

_kept: dict[tuple["Source", int], np.ndarray] = {}
_kept_bytes = 0


@dataclass(frozen=True, eq=False)
class Source:
    annotation: Annotation
    size: np.ndarray  # width and height
    leaf_px: float  # the usual length of its leaves
    outlines: Sequence[Outline]
    twin: bytes | None = field(default=None, repr=False)  # a JPEG of the picture with its damage painted over

    @property
    def label(self) -> str | None:
        return HEALTHY if self.twin else self.annotation.label

    @property
    def is_plucked(self) -> bool:
        return any(outline.is_plucked for outline in self.outlines)

    def pixels(self, scale: float = 1) -> np.ndarray:
        """Halved as often as leaves it at least `scale` times its size, since a warp that shrinks more skips pixels."""
        global _kept_bytes
        halvings = min(max(math.floor(-math.log2(scale) + 0.2), 0), int(math.log2(self.size.min())))
        if (pixels := _kept.get((self, halvings))) is None:
            size = (self.size >> halvings).tolist()
            file = io.BytesIO(self.twin or self.annotation.path.read_bytes())
            pixels = resize(decode_picture(file, str(self.annotation.path), min(size)).pixels, *size)
            if _kept_bytes + pixels.nbytes < KEPT_BYTES:
                _kept[self, halvings], _kept_bytes = pixels, _kept_bytes + pixels.nbytes
        return pixels


@dataclass(frozen=True)
class Pool:
    sources: Sequence[Source]  # one for each annotation, and then the healthy twins
    lesions: Sequence[Lesion]


@lru_cache(maxsize=2)  # it takes a minute, and each stage of a run asks for the same train and val pictures
def pool_of(annotations: tuple[Annotation, ...], augmentations: Collection[str]) -> Pool:
    """With `healing`, sick photos whose spots can be painted over get a twin. With `lesions`, they give lesions."""
    has_sound = any(annotation.label in (HEALTHY, None) for annotation in annotations)
    sick = [annotation for annotation in annotations if annotation.is_sick and has_sound]
    donors = set(sick[:: len(sick) // MAX_DONORS + 1])

    def study(annotation: Annotation) -> tuple[Source, Source | None, Lesion | None]:
        source, pixels = _source_of(annotation)
        if annotation not in donors:
            return source, None, None
        boxes, outlines = [box for box, _ in annotation.boxes], source.outlines
        leaves = mask_of(boxes, outlines if len(outlines) == len(boxes) else [])
        sound = inpainted(pixels, leaves) if "healing" in augmentations and boxes else None
        lesion = lesion_of(pixels, outlines[0]) if "lesions" in augmentations and outlines else None
        return source, None if sound is None else replace(source, twin=fine_jpeg(sound)), lesion

    with ThreadPoolExecutor(usable_cores()) as workers:
        studied = track(workers.map(study, annotations), "outlining leaves", len(annotations))
        sources, twins, lesions = zip(*studied, strict=True)
    return Pool((*sources, *filter(None, twins)), tuple(filter(None, lesions)))


def _source_of(annotation: Annotation) -> tuple[Source, np.ndarray]:
    pixels = read_picture(annotation.path, DECODED_SIDE).pixels
    size = np.array(pixels.shape[1::-1])
    size = np.ceil(size * min(math.sqrt(MOST_PIXELS / size.prod()), 1)).astype(int)
    pixels, boxes = resize(pixels, *size.tolist()), [box for box, _ in annotation.boxes]
    outlines = leaf_outlines(pixels, boxes) if annotation.label not in (None, NOT_TEA) else []
    if annotation.label is None or (annotation.label == HEALTHY and not boxes and not outlines):
        outlines = canopy_outlines(pixels)
        outlines = outlines * (annotation.label is None or len(outlines) >= CANOPY_LEAVES)
    lengths = [max(size * box[2:]) for box in boxes] if annotation.label else []
    lengths = lengths or [outline.length_in(size) for outline in outlines] or [USUAL_LEAF_SHARE * size.max()]
    # Most leaves are partly hidden, so the longer ones show their true length.
    return Source(annotation, size, float(np.quantile(lengths, 0.75)), outlines), pixels
