"""The training loop."""

import copy
import logging
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn

from calibrate.confidence import checked_classes, log_loss
from calibrate.photos import batches, targets_of
from calibrate.scores import macro_f1
from engine.datasets import Dataset
from engine.errors import TeascoutError
from engine.preprocessing import Preprocessing
from engine.progress import track
from engine.verdicts import is_damage
from train.checkpoint import Checkpoint
from train.hardware import Hardware, keep_freed_memory
from train.loading import training_batches
from train.losses import damage_loss, focal_loss
from train.recipe import Recipe

DAMAGE_LOSS_WEIGHT = 0.3
MAX_GRADIENT_NORM = 5.0
AVERAGED_SHARE = 0.08  # of the steps so far: how far back the averaged weights reach
SAVE_EVERY_S = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    network: nn.Module
    best_epoch: int
    history: list[dict[str, float]]


class Trainer:
    """Fits a network, and validates and keeps a running average of its weights, which varies less than they do."""

    def __init__(
        self, network: nn.Module, dataset: Dataset, preprocessing: Preprocessing, recipe: Recipe, hardware: Hardware
    ) -> None:
        self.dataset, self.preprocessing, self.recipe, self.hardware = dataset, preprocessing, recipe, hardware
        self.network = network.to(hardware.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval()
        groups = param_groups_weight_decay(self.network, recipe.weight_decay)
        self.optimizer = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
        self.damaged = torch.tensor([float(is_damage(label)) for label in dataset.labels], device=hardware.device)
        self.per_epoch = recipe.steps_per_epoch(len(dataset.train))
        self.step = 0
        self.epoch_loss = 0.0
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}

    def fit(self, checkpoint: Checkpoint) -> Fitted:
        keep_freed_memory()
        while len(self.history) < self.recipe.epochs:
            self._train_epoch(checkpoint)
            self._validate()
            checkpoint.save(self.state())
        self.average.load_state_dict(self.best_weights)
        network = self.average.to("cpu", memory_format=torch.contiguous_format)
        return Fitted(network, self._best_epoch(), self.history)

    def state(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("step", "epoch_loss", "history", "best_weights")}
        return plain | {name: getattr(self, name).state_dict() for name in ("network", "average", "optimizer")}

    def restore(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            if hasattr(getattr(self, name), "load_state_dict"):
                getattr(self, name).load_state_dict(saved)
            else:
                setattr(self, name, saved)

    def _train_epoch(self, checkpoint: Checkpoint) -> None:
        epoch = len(self.history) + 1
        steps = range(self.step, epoch * self.per_epoch)
        loaded = training_batches(self.dataset, self.preprocessing, self.recipe, steps, self.hardware.loader_threads)
        saved_at = time.monotonic()
        for inputs, targets in track(loaded, f"epoch {epoch}/{self.recipe.epochs}", len(steps)):
            self._train_step(self._on_device(inputs), torch.from_numpy(targets).to(self.hardware.device))
            if time.monotonic() - saved_at > SAVE_EVERY_S:
                checkpoint.save(self.state())
                saved_at = time.monotonic()

    def _train_step(self, inputs: Tensor, targets: Tensor) -> None:
        torch.manual_seed(self.recipe.seed * 2**32 + self.step)  # for dropout, so that resuming changes nothing
        for group in self.optimizer.param_groups:
            group["lr"] = self.recipe.rate_at((self.step + 0.5) / (self.per_epoch * self.recipe.epochs))
        with self.hardware.autocast():
            logits, _, damage = self.network(inputs)
        loss = focal_loss(logits.float(), targets, self.recipe.focal_gamma)
        loss = loss + DAMAGE_LOSS_WEIGHT * damage_loss(damage.float(), self.damaged[targets])
        if not loss.isfinite():
            raise TeascoutError(f"training diverged at step {self.step}; lower --learning-rate")
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.step += 1
        self.epoch_loss += loss.item()
        for mean, latest in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(latest, 1 / (1 + AVERAGED_SHARE * self.step))

    @torch.no_grad()
    def _validate(self) -> None:
        labels, photos = self.dataset.labels, self.dataset.val
        with self.hardware.autocast():
            parts = [self.average(self._on_device(batch))[0] for batch in batches(photos, self.preprocessing)]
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
        if is_best:
            self.best_weights = copy.deepcopy(self.average.state_dict())
        shown = ", ".join(f"{name.replace('_', ' ')} {score:.3f}" for name, score in scores.items())
        log.info("epoch %d/%d: %s%s", len(self.history), self.recipe.epochs, shown, " (best so far)" * is_best)

    def _best_epoch(self) -> int:
        ranks = [(scores["val_macro_f1"], -scores["val_loss"]) for scores in self.history]
        return ranks.index(max(ranks)) + 1

    def _on_device(self, inputs: np.ndarray) -> Tensor:
        return torch.from_numpy(inputs).to(self.hardware.device, memory_format=torch.channels_last)
