"""The training loop."""

import copy
import logging
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn

from calibrate.confidence.fitting import checked_classes, log_loss
from calibrate.photos import batches, targets_of
from calibrate.scores import macro_f1
from engine.datasets import Dataset
from engine.errors import TeascoutError
from engine.results import HEALTHY, damage_mask
from engine.runtime.heap import keep_freed_memory
from engine.runtime.progress import track
from train.fitting.checkpoint import Checkpoint
from train.fitting.hardware import Hardware
from train.fitting.loading import Batch, Batches
from train.fitting.losses import damage_loss, distillation_loss, focal_loss, likeness_loss, scene_loss
from train.fitting.teacher import Teacher
from train.recipe import FOCAL_GAMMAS, Recipe

DAMAGE_LOSS_WEIGHT = 0.3
TAUGHT_SHARE = 0.7  # of the class loss, where there is a teacher
MAX_GRADIENT_NORM = 5.0
AVERAGED_SHARE = 0.08  # of the steps so far: how far back the averaged weights reach

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    best_epoch: int
    history: list[dict[str, float]]


class Trainer:
    """Fits a network, and validates and keeps a running average of its weights, which varies less than they do."""

    def __init__(
        self, network: nn.Module, dataset: Dataset, recipe: Recipe, teacher: Teacher | None = None, steady: bool = False
    ) -> None:
        """With `steady`, the norms keep their statistics and there is no dropout."""
        self.dataset, self.recipe, self.teacher, self.hardware = dataset, recipe, teacher, Hardware.best()
        self.network = self.hardware.place(network).train(not steady)
        self.average = copy.deepcopy(self.network).eval()
        if teacher:
            self.hardware.place(teacher.network)
        groups = param_groups_weight_decay(self.network, recipe.weight_decay)
        self.optimizer = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
        self.damaged = self.hardware.tensor(damage_mask(dataset.labels).astype(np.float32))
        self.healthy = self.hardware.tensor(np.array(dataset.labels) == HEALTHY)
        self.epochs, self.per_epoch = recipe.epochs_for(len(dataset.train)), recipe.steps_per_epoch(len(dataset.train))
        self.step = 0
        self.epoch_loss = 0.0
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}
        self._means, self._latest = (
            [tensor for tensor in side.state_dict().values() if tensor.is_floating_point()]
            for side in (self.average, self.network)
        )
        self._scales: list[Tensor] = [
            layer.weight for layer in self.network.modules() if isinstance(layer, nn.BatchNorm2d)
        ]

    def fit(self, checkpoint: Checkpoint, stage: str = "training", keep_best: bool = True) -> Fitted:
        """Go on from where the checkpoint has this stage, if it has it."""
        keep_freed_memory()
        if stage in checkpoint.stages:
            self._restore(checkpoint.stages[stage])
            log.info("resuming %s from %s, after %d epochs", stage, checkpoint.path, len(self.history))
        log.info("%s on %d photos for %d epochs, on %s", stage, len(self.dataset.train), self.epochs, self.hardware)
        source = Batches(self.dataset, self.recipe, [self.teacher.preprocessing] if self.teacher else [])
        loaded = source.over(range(self.step, self.epochs * self.per_epoch), self.hardware.loader_workers)
        while len(self.history) < self.epochs:
            steps = (epoch := len(self.history) + 1) * self.per_epoch - self.step
            for batch in track(islice(loaded, steps), f"epoch {epoch}/{self.epochs}", steps):
                self.train_step(batch)
                checkpoint.save_if_due(stage, self._state)
            self._validate()
            checkpoint.save_if_due(stage, self._state, self.hardware.save_epochs_every_s)
        if keep_best:
            self.average.load_state_dict(self.best_weights)
        network = self.average.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        return Fitted(network, self._best_epoch(), self.history)

    def train_step(self, batch: Batch) -> None:
        torch.manual_seed(self.recipe.seed * 2**32 + self.step)  # for dropout, so that resuming changes nothing
        for group in self.optimizer.param_groups:
            group["lr"] = self.recipe.rate_at((self.step + 0.5) / (self.per_epoch * self.epochs))
        loss = self._loss(batch)
        self.optimizer.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM).isfinite():
            raise TeascoutError(f"training diverged at step {self.step}; lower --learning-rate")
        self.optimizer.step()
        self.step += 1
        self.epoch_loss += loss.item()
        torch._foreach_lerp_(self._means, self._latest, 1 / (1 + AVERAGED_SHARE * self.step * self.recipe.averaged))

    def _loss(self, batch: Batch) -> Tensor:
        inputs = {way: self.hardware.tensor(views) for way, views in batch.inputs.items()}
        answers, regions = self.hardware.tensor(batch.answers), self.hardware.tensor(batch.regions)
        with self.hardware.autocast():
            logits, features, damage = self.network(inputs[self.recipe.preprocessing])
        gamma = FOCAL_GAMMAS[self.recipe.loss]
        if self.recipe.is_staged:
            loss = scene_loss(logits.float(), answers, self.damaged, self.healthy, gamma)
        else:
            loss = focal_loss(logits.float(), answers, gamma)
        if self.teacher:
            with torch.no_grad(), self.hardware.autocast():
                taught, seen, _ = self.teacher.network(inputs[self.teacher.preprocessing])
            loss = loss.lerp(distillation_loss(logits.float(), taught[:, self.teacher.columns].float()), TAUGHT_SHARE)
            if self.recipe.is_staged:
                loss = loss + likeness_loss(features.float(), seen.float())
        if self.recipe.sparsity and self._scales:
            loss = loss + self.recipe.sparsity * torch.cat(self._scales).abs().sum()
        return loss + DAMAGE_LOSS_WEIGHT * damage_loss(damage.float(), regions)

    def _state(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("step", "epoch_loss", "history", "best_weights")}
        return plain | {name: getattr(self, name).state_dict() for name in ("network", "average", "optimizer")}

    def _restore(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            if hasattr(getattr(self, name), "load_state_dict"):
                getattr(self, name).load_state_dict(saved)
            else:
                setattr(self, name, saved)

    @torch.no_grad()
    def _validate(self) -> None:
        labels, photos = self.dataset.labels, self.dataset.val
        inputs = batches(photos, self.recipe.preprocessing, self.hardware.inference_batch)
        with self.hardware.autocast():
            parts = [self.average(self.hardware.tensor(batch))[0] for batch in inputs]
        logits, targets = torch.cat(parts).float().cpu().numpy(), targets_of(photos, labels)
        scored = np.flatnonzero(checked_classes(targets, len(labels)))
        scores = {
            "train_loss": self.epoch_loss / self.per_epoch,
            "val_loss": log_loss(logits, targets),
            "val_accuracy": float(np.mean(logits.argmax(1) == targets)),
            "val_macro_f1": macro_f1(logits.argmax(1), targets, scored if len(scored) else np.unique(targets)),
        }
        self.history.append({name: round(score, 4) for name, score in scores.items()})
        self.epoch_loss = 0.0
        is_best = self._best_epoch() == len(self.history)
        if self.recipe.is_staged and (late := len(self.history) - max(self.epochs // 2, 1)) > 0:
            for name, latest in self.average.state_dict().items():
                if latest.is_floating_point():
                    self.best_weights[name] = self.best_weights[name].to(latest).lerp(latest, 1 / (late + 1))
        elif is_best:
            self.best_weights = copy.deepcopy(self.average.state_dict())
        mark = " (best so far)" * (is_best and not self.recipe.is_staged)
        shown = ", ".join(f"{name.replace('_', ' ')} {score:.3f}" for name, score in scores.items())
        log.info("epoch %d/%d: %s%s", len(self.history), self.epochs, shown, mark)

    def _best_epoch(self) -> int:
        if self.recipe.is_staged:  # the same farm's photos cannot show what scenes teach, so late epochs are averaged
            return len(self.history)
        ranks = [(scores["val_macro_f1"], -scores["val_loss"]) for scores in self.history]
        return ranks.index(max(ranks)) + 1
