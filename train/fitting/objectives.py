"""What each kind of network is trained on, what it minimises, and how it is scored on held-out pictures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from calibrate.confidence.names import checked_classes
from calibrate.photos import batches, spread_over_classes
from calibrate.scores import log_loss, macro_f1
from engine.datasets import Dataset
from engine.datasets.annotations import annotations_of
from engine.preprocessing.inputs import Preprocessing
from engine.results import HEALTHY, damage_mask, probabilities
from train.augmentation.compositor import Compositor, Subject
from train.augmentation.pool import Pool, pool_of
from train.fitting.cells import Cells, detector_loss
from train.fitting.hardware import Hardware
from train.fitting.loading import Batch, Batches, Crops, Frames, Photos, class_targets
from train.fitting.losses import damage_loss, distillation_loss, focal_loss, likeness_loss, scene_loss
from train.fitting.teacher import Teacher
from train.recipe import FOCAL_GAMMAS, Recipe

DAMAGE_LOSS_WEIGHT = 0.3
TAUGHT_SHARE = 0.7  # of the class loss, where there is a teacher
HELD_OUT_SCENES = 512  # at most, and two for each photo
Scores = dict[str, float]


class Objective(ABC):
    """`false_spots` are places in the training pictures at which a detector was wrong."""

    def __init__(self, dataset: Dataset, recipe: Recipe, false_spots: Sequence[Subject] = ()) -> None:
        self.dataset, self.recipe, self.hardware = dataset, recipe, Hardware.best()
        self._false_spots = false_spots

    @abstractmethod
    def batches(self, recipe: Recipe, split: str = "train") -> Batches: ...

    @abstractmethod
    def loss(self, outputs: Sequence[Tensor], batch: Batch) -> Tensor: ...

    @abstractmethod
    def scores(self, first_outputs: np.ndarray, targets: Sequence[Tensor]) -> Scores:
        """On held-out views. `reward` is from 0 to 1, and tells near ties apart."""

    def held_out(self, most: int | None = None) -> Iterator[Batch]:
        """The same views at each call."""
        count = min(most or HELD_OUT_SCENES, 2 * len(self.dataset.val))
        recipe = replace(self.recipe, batch_size=self.hardware.inference_batch, seed=0)
        return self.batches(recipe, "val").over(range(-(-count // recipe.batch_size)))

    def _compositor(self, split: str, side: int) -> Compositor:
        false_spots = self._false_spots if split == "train" else ()
        return Compositor(pool_for(self.dataset, split, self.recipe), side, self.recipe.augmentations, false_spots)


class Detecting(Objective):
    def batches(self, recipe: Recipe, split: str = "train") -> Batches:
        return Frames(recipe, [recipe.preprocessing], self._compositor(split, recipe.size))

    def loss(self, outputs: Sequence[Tensor], batch: Batch) -> Tensor:
        return detector_loss(outputs[0].float(), Cells(*(part.to(outputs[0].device) for part in batch.targets)))

    def scores(self, first_outputs: np.ndarray, targets: Sequence[Tensor]) -> Scores:
        loss = detector_loss(torch.from_numpy(first_outputs), Cells(*targets)).item()
        return {"val_loss": loss, "reward": 1 / (1 + loss)}


class Classifying(Objective):
    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        labels: Sequence[str],
        teacher: Teacher | None = None,
        false_spots: Sequence[Subject] = (),
    ) -> None:
        super().__init__(dataset, recipe, false_spots)
        self.labels, self.teacher = labels, teacher
        self._damaged = self.hardware.tensor(damage_mask(labels).astype(np.float32))
        self._healthy = self.hardware.tensor(np.array(labels) == HEALTHY)
        if teacher:
            self.hardware.place(teacher.network)

    def batches(self, recipe: Recipe, split: str = "train") -> Batches:
        ways: list[Preprocessing] = [recipe.preprocessing, *([self.teacher.preprocessing] if self.teacher else [])]
        if recipe.is_staged:
            return Crops(recipe, ways, self._compositor(split, max(way.size for way in ways)), self.labels)
        return Photos(recipe, ways, self.dataset.train, self.labels)

    def held_out(self, most: int | None = None) -> Iterator[Batch]:
        if self.recipe.is_staged:
            yield from super().held_out(most)
            return
        way, length = self.recipe.preprocessing, self.hardware.inference_batch
        photos = spread_over_classes(self.dataset.val, most) if most else self.dataset.val
        for start, views in zip(range(0, len(photos), length), batches(photos, way, length), strict=True):
            answers = [class_targets(photo.label, self.labels)[0] for photo in photos[start : start + length]]
            yield Batch({way: torch.from_numpy(views)}, [torch.tensor(np.array(answers, np.float32))])

    def loss(self, outputs: Sequence[Tensor], batch: Batch) -> Tensor:
        logits, features, damage = (output.float() for output in outputs)
        (answers, regions), gamma = map(self.hardware.tensor, batch.targets), FOCAL_GAMMAS[self.recipe.loss]
        if self.recipe.is_staged:
            loss = scene_loss(logits, answers, self._damaged, self._healthy, gamma)
        else:
            loss = focal_loss(logits, answers, gamma)
        if self.teacher:
            with torch.no_grad(), self.hardware.autocast():
                taught, seen, _ = self.teacher.network(self.hardware.tensor(batch.inputs[self.teacher.preprocessing]))
            loss = loss.lerp(distillation_loss(logits, taught[:, self.teacher.columns].float()), TAUGHT_SHARE)
            if self.recipe.is_staged:
                loss = loss + likeness_loss(features, seen.float())
        return loss + DAMAGE_LOSS_WEIGHT * damage_loss(damage, regions)

    def scores(self, first_outputs: np.ndarray, targets: Sequence[Tensor]) -> Scores:
        is_named = targets[0].amax(1).numpy() == 1
        logits, truth = first_outputs[is_named], targets[0].argmax(1).numpy()[is_named]
        scored = np.flatnonzero(checked_classes(truth, len(self.labels)))
        accuracy = float(np.mean(logits.argmax(1) == truth))
        return {
            "val_loss": log_loss(logits, truth),
            "val_accuracy": accuracy,
            "val_macro_f1": macro_f1(logits.argmax(1), truth, scored if len(scored) else np.unique(truth)),
            "reward": (accuracy + float(probabilities(logits, 1)[np.arange(len(truth)), truth].mean())) / 2,
        }


def pool_for(dataset: Dataset, split: str, recipe: Recipe) -> Pool:
    return pool_of(tuple(annotations_of(dataset.with_doubtful(split))), recipe.augmentations)


def stacked(targets: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Those of several batches as those of one."""
    return [torch.cat(parts) for parts in zip(*targets, strict=True)]
