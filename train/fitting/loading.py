"""Augmented training batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils import data

from calibrate.photos import targets_of
from engine.datasets import Sample
from engine.preprocessing.inputs import Preprocessing
from engine.results import UNNAMED, damage_mask
from train.augmentation.augment import augment
from train.augmentation.compositor import Compositor
from train.augmentation.scene import UNKNOWN
from train.augmentation.transplant import transplant
from train.fitting.cells import cells_of
from train.recipe import Recipe

TRANSPLANT_SHARE = 0.7  # of the photos that have leaf boxes
REGION_CELLS = 28

Example = tuple[np.ndarray, Sequence[np.ndarray]]  # a view, and its targets


class Batch(NamedTuple):
    inputs: dict[Preprocessing, Tensor]  # the same views, for a network and for its teacher
    targets: Sequence[Tensor]


class Batches(data.Dataset[Batch]):
    """The batch for each step. The first of `ways` is that of the network in training."""

    def __init__(self, recipe: Recipe, ways: Sequence[Preprocessing]) -> None:
        self.recipe, self.ways = recipe, list(dict.fromkeys(ways))

    def over(self, steps: range, workers: int = 0) -> Iterator[Batch]:
        """Made ahead in `workers` processes, if any: the work is many small calls, for which threads would queue."""
        # The server is a fresh process that imports torch once. Spawned workers would each do so, one after another.
        (context := multiprocessing.get_context("forkserver")).set_forkserver_preload([__name__])
        apart = {"multiprocessing_context": context, "worker_init_fn": _start_worker, "prefetch_factor": 4}
        settings = apart | {"pin_memory": torch.cuda.is_available()} if workers else {}
        return iter(data.DataLoader(self, None, sampler=steps, num_workers=workers, **settings))  # type: ignore[arg-type]

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, 1, step])
        views, targets = zip(*self._examples(step, rng), strict=True)
        inputs = {way: torch.from_numpy(way.batch_of([way.resize(view) for view in views])) for way in self.ways}
        if data.get_worker_info() and torch.cuda.is_available():  # half as much to copy, and finer than a grey level
            inputs = {way: batch.half() for way, batch in inputs.items()}
        return Batch(inputs, [torch.from_numpy(np.array(part, np.float32)) for part in zip(*targets, strict=True)])

    def _examples(self, step: int, rng: Generator) -> list[Example]:
        raise NotImplementedError


class Photos(Batches):
    """Whole photos for a classifier."""

    def __init__(
        self, recipe: Recipe, ways: Sequence[Preprocessing], samples: Sequence[Sample], labels: Sequence[str]
    ) -> None:
        super().__init__(recipe, ways)
        self.samples, self.labels, self.size = samples, labels, max(way.size for way in ways)
        self.hosts, targets = [sample for sample in samples if sample.leaves], targets_of(samples, labels)
        self.weights = np.bincount(targets)[targets] ** (-0.5 * recipe.balanced)
        self._order: dict[int, np.ndarray] = {}

    def _examples(self, step: int, rng: Generator) -> list[Example]:
        epoch, place = divmod(step, per_epoch := self.recipe.steps_per_epoch(len(self.samples)))
        if epoch not in self._order:
            shuffling = np.random.default_rng([self.recipe.seed, 0, epoch])
            drawn = draw_epoch(self.weights, per_epoch * self.recipe.batch_size, shuffling)
            self._order = {epoch: drawn.reshape(per_epoch, -1)}
        return [self._example(self.samples[index], rng) for index in self._order[epoch][place]]

    def _example(self, sample: Sample, rng: Generator) -> Example:
        pixels, chosen = sample.pixels(2 * self.size), self.recipe.augmentations
        if sample.leaves and "transplant" in chosen and rng.random() < TRANSPLANT_SHARE:
            host = self.hosts[rng.integers(len(self.hosts))]
            pixels = transplant(pixels, sample.leaves, host.pixels(2 * self.size), host.leaves, rng)
        return augment(pixels, self.size, chosen, rng), class_targets(sample.label, self.labels)


class Crops(Batches):
    """Scenes around one spot, for a classifier."""

    def __init__(
        self, recipe: Recipe, ways: Sequence[Preprocessing], compositor: Compositor, labels: Sequence[str]
    ) -> None:
        super().__init__(recipe, ways)
        self.compositor, self.labels = compositor, labels

    def _examples(self, step: int, rng: Generator) -> list[Example]:
        crops = (self.compositor.crop(self.ways[0].context, rng) for _ in range(self.recipe.batch_size))
        return [(scene.pixels, class_targets(label, self.labels, scene.damage >= UNKNOWN)) for scene, label in crops]


class Frames(Batches):
    """Scenes for a detector."""

    def __init__(self, recipe: Recipe, ways: Sequence[Preprocessing], compositor: Compositor) -> None:
        super().__init__(recipe, ways)
        self.compositor = compositor

    def _examples(self, step: int, rng: Generator) -> list[Example]:
        scenes = (self.compositor.frame(rng) for _ in range(self.recipe.batch_size))
        return [(scene.pixels, cells_of(scene)) for scene in scenes]


def class_targets(label: str | None, labels: Sequence[str], where: np.ndarray | None = None) -> list[np.ndarray]:
    """A probability for each class, and how much of each cell may hold damage.

    Damage without a name is spread over the diseases, unless it has a class of its own.
    """
    is_damage, is_own = damage_mask(labels), np.array(labels) == (label or UNNAMED)
    answer = is_own if is_own.any() else is_damage / is_damage.sum()
    mask = np.ones((1, 1), np.float32) if where is None else where.astype(np.float32)
    cells = cv2.resize(mask, (REGION_CELLS,) * 2, interpolation=cv2.INTER_AREA)
    return [answer, cells[None] * answer[is_damage].any()]


def draw_epoch(weights: np.ndarray, length: int, rng: Generator) -> np.ndarray:
    """Shuffled photo indices, each about as often as its weight says."""
    shuffled = rng.permutation(len(weights))
    # Evenly spaced draws give each photo its due count to within one, which independent draws would not.
    edges = np.cumsum(weights[shuffled])
    picks = np.searchsorted(edges, (np.arange(length) + rng.random()) * edges[-1] / length)
    return rng.permutation(shuffled[np.minimum(picks, len(weights) - 1)])


def _start_worker(_: int) -> None:
    cv2.setNumThreads(1)
    threading.Thread(target=_end_with_the_trainer, daemon=True).start()


def _end_with_the_trainer() -> None:
    """torch watches only the fork server, which outlives a trainer that is killed."""
    if trainer := multiprocessing.parent_process():
        trainer.join()
        os._exit(1)
