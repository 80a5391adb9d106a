"""The training loop."""

import copy
import logging
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn

from engine.errors import TeascoutError
from engine.runtime.heap import keep_freed_memory
from engine.runtime.progress import track
from train.fitting.checkpoint import Checkpoint
from train.fitting.loading import Batch
from train.fitting.objectives import Objective, stacked
from train.recipe import Recipe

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

    def __init__(self, network: nn.Module, objective: Objective, recipe: Recipe, steady: bool = False) -> None:
        """With `steady`, the norms keep their statistics and there is no dropout."""
        self.objective, self.recipe, self.hardware = objective, recipe, objective.hardware
        self.network = self.hardware.place(network).train(not steady)
        self.average = copy.deepcopy(self.network).eval()
        groups = param_groups_weight_decay(self.network, recipe.weight_decay)
        self.optimizer = torch.optim.AdamW(groups, recipe.learning_rate, fused=True)
        self.photos = len(objective.dataset.train)
        self.epochs, self.per_epoch = recipe.epochs_for(self.photos), recipe.steps_per_epoch(self.photos)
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
        log.info("%s on %d photos for %d epochs, on %s", stage, self.photos, self.epochs, self.hardware)
        with self.hardware.loading(self.recipe.is_staged) as workers:
            loaded = self.objective.batches(self.recipe).over(range(self.step, self.epochs * self.per_epoch), workers)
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
        loss = self.objective.loss(self._outputs(self.network, batch), batch)
        if self.recipe.sparsity and self._scales:
            loss = loss + self.recipe.sparsity * torch.cat(self._scales).abs().sum()
        return loss

    def _outputs(self, network: nn.Module, batch: Batch) -> tuple[Tensor, ...]:
        with self.hardware.autocast():
            return network(self.hardware.tensor(batch.inputs[self.recipe.preprocessing]))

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
        seen = [(self._outputs(self.average, batch)[0], batch.targets) for batch in self.objective.held_out()]
        outputs = torch.cat([output for output, _ in seen]).float().contiguous().cpu().numpy()
        held_out = self.objective.scores(outputs, stacked([targets for _, targets in seen]))
        scores = {"train_loss": self.epoch_loss / self.per_epoch} | {k: v for k, v in held_out.items() if k != "reward"}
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
