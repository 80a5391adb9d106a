"""An estate's photos as the network sees them, and which of them to hold out together."""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from engine.bundle import Bundle
from engine.datasets import Sample
from engine.errors import DataError
from engine.images.changes import blur, recolour, relight, rotate, scale
from engine.runners.base import Outputs
from engine.runners.cpu import CpuRunner
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track

FOLDS = 5
MAX_PHOTOS, USUAL_VIEWS, VIEWS_A_PHOTO = 2000, 3000, (2, 24)

log = logging.getLogger(__name__)


def look_at(bundle: Bundle, samples: Sequence[Sample], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's logits, and the features of several views of it. The first view is the node's."""
    way, count, cores = bundle.preprocessing, int(np.clip(USUAL_VIEWS // len(samples), *VIEWS_A_PHOTO)), usable_cores()

    def batch_for(index: int) -> np.ndarray:
        pixels, rng = samples[index].pixels(way.min_side), np.random.default_rng([seed, index])
        changed = (
            blur(recolour(relight(rotate(scale(pixels, rng), way.size, rng), rng), rng), rng) for _ in range(count - 1)
        )
        return way.batch_of([way.resize(pixels), *changed])

    seen: list[Outputs] = []
    with CpuRunner(bundle.network) as runner, ThreadPoolExecutor(cores) as pool:
        for start in track(range(0, len(samples), cores), "looking at the photos"):
            seen += map(runner.run, list(pool.map(batch_for, range(start, min(start + cores, len(samples))))))
    return np.array([outputs.logits[0] for outputs in seen]), np.array([outputs.features for outputs in seen])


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
