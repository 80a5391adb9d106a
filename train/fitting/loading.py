"""Augmented training batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

import multiprocessing
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from calibrate.photos import targets_of
from engine.datasets import Dataset
from engine.preprocessing.inputs import Preprocessing
from engine.results import damage_mask
from train.augmentation.augment import augment, photograph
from train.augmentation.compositor import Scene, Stage
from train.augmentation.pool import cast_of
from train.augmentation.transplant import transplant
from train.recipe import Recipe

TRANSPLANT_SHARE = 0.7  # of the photos that have leaf boxes
CLEAR_SHARE = 0.4  # of the scenes; faint damage has to be seen clearly now and then
REGION_CELLS = 28


class Batch(NamedTuple):
    inputs: dict[Preprocessing, Tensor]  # the same views, for a network and for its teacher
    answers: Tensor  # a probability for each class; damage without a name has it spread over the diseases
    regions: Tensor  # how much of each cell may hold damage


class Batches(data.Dataset[Batch]):
    """The batch for each step."""

    def __init__(self, dataset: Dataset, recipe: Recipe, also_for: Sequence[Preprocessing] = ()) -> None:
        self.samples, self.labels, self.recipe = dataset.train, np.array(dataset.labels), recipe
        self.preprocessings = dict.fromkeys((recipe.preprocessing, *also_for))
        self.size = max(preprocessing.size for preprocessing in self.preprocessings)
        self.per_epoch = recipe.steps_per_epoch(len(self.samples))
        self.hosts = [sample for sample in self.samples if sample.leaves]
        self.damage = damage_mask(dataset.labels)
        cast = cast_of(self.samples, 2 * self.size, recipe.augmentations) if recipe.is_staged else None
        self.stage = Stage(cast, self.size, recipe.augmentations) if cast else None
        targets = targets_of(self.samples, dataset.labels)
        self.weights = cast.weights() if cast else np.bincount(targets)[targets] ** (-0.5 * recipe.balanced)
        self._order: dict[int, np.ndarray] = {}

    def over(self, steps: range, workers: int = 0) -> Iterator[Batch]:
        """Made ahead in `workers` processes, if any: the work is many small calls, for which threads would queue."""
        # The server is a fresh process that imports torch once. Spawned workers would each do so, one after another.
        (context := multiprocessing.get_context("forkserver")).set_forkserver_preload([__name__])
        apart = {"multiprocessing_context": context, "worker_init_fn": _use_one_thread, "pin_memory": True}
        return iter(data.DataLoader(self, None, sampler=steps, num_workers=workers, **apart if workers else {}))  # type: ignore[arg-type]

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, 1, step])
        views, labels, leaves = zip(*(self._scene(index, rng) for index in self._chosen(step)), strict=True)
        inputs = {
            way: torch.from_numpy(way.batch_of([way.resize(view) for view in views])) for way in self.preprocessings
        }
        if data.get_worker_info():  # half as much to copy between processes, and finer than a grey level
            inputs = {way: batch.half() for way, batch in inputs.items()}
        answers = np.array([self.labels == label if label else self.damage / self.damage.sum() for label in labels])
        cells = np.array([cv2.resize(mask, (REGION_CELLS,) * 2, interpolation=cv2.INTER_AREA) for mask in leaves])
        regions = cells * (answers @ self.damage > 0).reshape(-1, 1, 1)
        return Batch(inputs, torch.tensor(answers, dtype=torch.float32), torch.from_numpy(regions[:, None]))

    def _chosen(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.per_epoch)
        if epoch not in self._order:
            rng = np.random.default_rng([self.recipe.seed, 0, epoch])
            drawn = draw_epoch(self.weights, self.per_epoch * self.recipe.batch_size, rng)
            self._order = {epoch: drawn.reshape(self.per_epoch, -1)}
        return self._order[epoch][place]

    def _scene(self, index: int, rng: np.random.Generator) -> Scene:
        chosen = self.recipe.augmentations
        if self.stage:
            scene = self.stage.scene(index, rng)
            chosen = tuple({"light"} & set(chosen)) if rng.random() < CLEAR_SHARE else chosen
            return scene._replace(pixels=photograph(scene.pixels, chosen, rng))
        pixels = (sample := self.samples[index]).pixels(2 * self.size)
        if sample.leaves and "transplant" in chosen and rng.random() < TRANSPLANT_SHARE:
            host = self.hosts[rng.integers(len(self.hosts))]
            pixels = transplant(pixels, sample.leaves, host.pixels(2 * self.size), host.leaves, rng)
        return Scene(augment(pixels, self.size, chosen, rng), sample.label, np.ones((1, 1), np.float32))


def draw_epoch(weights: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Shuffled photo indices, each about as often as its weight says."""
    shuffled = rng.permutation(len(weights))
    # Evenly spaced draws give each photo its due count to within one, which independent draws would not.
    edges = np.cumsum(weights[shuffled])
    picks = np.searchsorted(edges, (np.arange(length) + rng.random()) * edges[-1] / length)
    return rng.permutation(shuffled[np.minimum(picks, len(weights) - 1)])


def _use_one_thread(_: int) -> None:
    cv2.setNumThreads(1)
