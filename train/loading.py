"""Augmented training batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from calibrate.photos import targets_of
from engine.datasets import Dataset, Sample
from engine.preprocessing import Preprocessing
from train.augment import augment
from train.recipe import Recipe
from train.transplant import transplant

TRANSPLANT_SHARE = 0.7  # of the photos that have leaf boxes


class Batch(NamedTuple):
    inputs: dict[Preprocessing, np.ndarray]  # the same views, for a network and for its teacher
    targets: np.ndarray


def training_batches(
    dataset: Dataset, recipe: Recipe, steps: range, threads: int = 1, also_for: Sequence[Preprocessing] = ()
) -> Iterator[Batch]:
    """A batch for each of `steps`, made ahead on threads."""
    targets = targets_of(dataset.train, dataset.labels)
    per_epoch = recipe.steps_per_epoch(len(targets))
    preprocessings = dict.fromkeys((recipe.preprocessing, *also_for))
    size = max(preprocessing.size for preprocessing in preprocessings)

    @lru_cache(maxsize=2)
    def order(epoch: int) -> np.ndarray:
        rng = np.random.default_rng([recipe.seed, 0, epoch])
        return draw_epoch(targets, per_epoch * recipe.batch_size, recipe.balanced, rng).reshape(per_epoch, -1)

    hosts = [sample for sample in dataset.train if sample.leaves]

    def view_of(sample: Sample, rng: np.random.Generator) -> np.ndarray:
        pixels = sample.pixels(2 * size)
        if sample.leaves and "transplant" in recipe.augmentations and rng.random() < TRANSPLANT_SHARE:
            host = hosts[rng.integers(len(hosts))]
            pixels = transplant(pixels, sample.leaves, host.pixels(2 * size), host.leaves, rng)
        return augment(pixels, size, recipe.augmentations, rng)

    def make(step: int, chosen: np.ndarray) -> Batch:
        rng = np.random.default_rng([recipe.seed, 1, step])
        views = [view_of(dataset.train[index], rng) for index in chosen]
        inputs = {way: way.batch_of([way.resize(view) for view in views]) for way in preprocessings}
        return Batch(inputs, targets[chosen])

    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(threads, "loader") as pool:
        for step in steps:
            ahead.append(pool.submit(make, step, order(step // per_epoch)[step % per_epoch]))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def draw_epoch(targets: np.ndarray, length: int, balanced: bool, rng: np.random.Generator) -> np.ndarray:
    """Shuffled photo indices. If `balanced`, a class's share goes by the square root of its size."""
    weights = np.bincount(targets)[targets] ** (-0.5 * balanced)
    shuffled = rng.permutation(len(targets))
    # Evenly spaced draws give each photo its due count to within one, which independent draws would not.
    edges = np.cumsum(weights[shuffled])
    picks = np.searchsorted(edges, (np.arange(length) + rng.random()) * edges[-1] / length)
    return rng.permutation(shuffled[np.minimum(picks, len(targets) - 1)])
