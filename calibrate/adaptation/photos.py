"""An estate's photos as the networks see them, and which of them to hold out together."""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibrate.spots import as_cropped, sightings_of
from engine.bundle import Bundle, Calibration
from engine.datasets import Sample
from engine.datasets.annotations import annotations_of
from engine.diagnoser import Diagnoser
from engine.errors import DataError
from engine.images.changes import blur, recolour, relight, rotate, scale
from engine.postprocessing.postprocessor import Assessment
from engine.results import Tile, is_damage
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track

FOLDS = 5
MAX_PHOTOS, USUAL_VIEWS, VIEWS_A_PHOTO = 2000, 3000, (2, 24)

log = logging.getLogger(__name__)


class Seen(NamedTuple):
    """One photo, or one box of a picture."""

    is_sick: bool
    ground: Tile
    looks: Sequence[Assessment]  # the strongest proposal first, and each with its appearance
    features: np.ndarray  # of several views of a sick one's crop. The first is the node's


def look_at(bundle: Bundle, samples: Sequence[Sample], seed: int) -> list[Seen]:
    way = bundle.classifier.preprocessing
    count = int(np.clip(USUAL_VIEWS // sum(is_damage(sample.label) for sample in samples), *VIEWS_A_PHOTO))
    # With no threshold every proposal is named, as some head may yet take it for damage.
    with Diagnoser(replace(bundle, calibration=Calibration(threshold=-1e9)), "cpu", "fp32") as diagnoser:
        sightings = sightings_of(diagnoser, annotations_of(samples))
        crops, by_path = as_cropped(samples, sightings, way.context), {s.annotation.path: s for s in sightings}

        def seen(index: int) -> Seen:
            sample, rng = samples[index], np.random.default_rng([seed, index])
            whole = by_path[sample.path]
            looks = [look for look in whole.looks if not sample.crop or whole.is_in(look.proposal.box, sample.crop)]
            if not is_damage(sample.label):
                return Seen(False, whole.ground, looks, np.zeros(0))
            pixels = crops[index].pixels(way.min_side)
            changed = (rotate(scale(pixels, rng), way.size, rng) for _ in range(count - 1))
            views = [way.resize(pixels), *(blur(recolour(relight(view, rng), rng), rng) for view in changed)]
            return Seen(True, whole.ground, looks, diagnoser.runners["classifier"].run(way.batch_of(views))["features"])

        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(track(pool.map(seen, range(len(samples))), "looking at the spots", len(samples)))


def folds_of(photos: Sequence[Sample]) -> list[np.ndarray]:
    """Whole groups are dealt out, so that no photo is checked on its twin. A class of one burst is cut in order."""
    groups_in = Counter(label for label, _ in {(sample.label, sample.group) for sample in photos})
    sizes, met = Counter(sample.label for sample in photos), Counter[str]()
    members: dict[object, list[int]] = {}
    for index, sample in enumerate(photos):
        is_burst = groups_in[sample.label] == 1
        key = (sample.label, FOLDS * met[sample.label] // sizes[sample.label]) if is_burst else sample.group
        members.setdefault(key, []).append(index)
        met[sample.label] += 1
    if bursts := sorted(label for label, count in groups_in.items() if count == 1 < sizes[label]):
        log.warning("the photos of %s are one burst each, so they will score too high", ", ".join(bursts))
    folds: list[list[int]] = [[] for _ in range(FOLDS)]
    for group in sorted(members.values(), key=len, reverse=True):
        label = photos[group[0]].label
        min(folds, key=lambda fold: (sum(photos[index].label == label for index in fold), len(fold))).extend(group)
    if sum(map(bool, folds)) < 2:
        raise DataError("there are too few different photos to hold any out; add photos of other leaves")
    return [np.array(fold) for fold in folds if fold]
