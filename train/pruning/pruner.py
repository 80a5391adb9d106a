"""A bundle to a smaller bundle."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from calibrate.photos import targets_of
from engine.bundle import Bundle
from engine.datasets import Dataset
from engine.errors import DataError, TeascoutError
from engine.graphs.structure import Structure
from engine.profiling.latency import LatencyTable
from engine.runtime.progress import track
from train.export import check_trainable, export_network, rebuild_network, take_weights
from train.fitting.checkpoint import Checkpoint
from train.fitting.loading import Batches
from train.fitting.reduced import reduced_copies
from train.fitting.teacher import Teacher
from train.fitting.trainer import Trainer
from train.pipeline import check_classes, make_bundle
from train.pruning.budget import Budget, Limit
from train.pruning.rankings import Scores, best_channels, cut_lowest, slimming_scores, taylor_scores
from train.pruning.reconstruction import Reconstruction
from train.pruning.reward import Reward
from train.pruning.search import Search
from train.recipe import Recipe

METHODS = ("amc", "taylor", "slimming", "uniform", "random")
RECORDED_VIEWS = 512
STEADY_REWARD_SHARE, STEADY_RATE_SHARE = 0.8, 0.4
SPARSITY, SPARSE_EPOCH_SHARE = 1e-3, 0.25

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cut:
    method: str
    keep: float  # of the multiply-adds, or of the latency if there is a table
    keep_parameters: float = 1
    latency: LatencyTable | None = None
    episodes: int = 240


def prune_bundle(
    bundle: Bundle, dataset: Dataset, out: Path, cut: Cut, recipe: Recipe, teacher: Bundle | None
) -> Bundle:
    """Choose the widths, repair the narrowed network and fine-tune it; or resume where a run for `out` was stopped."""
    budget = budget_for(bundle, cut)
    check_classes(dataset)
    targets_of(dataset.train, bundle.labels)
    if lacking := sorted(set(bundle.labels) - set(dataset.labels)):
        raise DataError(f"there are no training photos of {', '.join(lacking)}, which fine-tuning would forget")
    size, levels = bundle.preprocessing.size, bundle.preprocessing.denoise_levels
    recipe = replace(
        recipe, arch=bundle.architecture["name"], size=size, visushrink=bool(levels), denoise_levels=levels
    )
    checkpoint = Checkpoint(out, dataset, bundle.id, cut, recipe, teacher and teacher.id)
    taught_by = Teacher.of(teacher, dataset.labels) if teacher else None
    with reduced_copies(dataset, recipe.size, out) as reduced:
        if "narrowed" not in checkpoint.stages:
            narrowed = _Narrowing(bundle, reduced, budget, cut, recipe, checkpoint).run()
            checkpoint.stages.clear()
            checkpoint.save("narrowed", narrowed)
        weights, record = checkpoint.stages["narrowed"]
        network = take_weights(rebuild_network(bundle), {name: tensor.numpy() for name, tensor in weights.items()})
        # A network that is already close to its parent is only shaken further off by noisy batch statistics.
        record["steady"] = not recipe.is_staged and record["reward"] >= STEADY_REWARD_SHARE * record["unpruned_reward"]
        if record["steady"]:
            recipe = replace(recipe, learning_rate=STEADY_RATE_SHARE * recipe.learning_rate)
        fitted = Trainer(network, reduced, recipe, taught_by, record["steady"]).fit(checkpoint, "fine-tuning")
    record |= {"from": bundle.id, "method": cut.method, "keep": cut.keep, "keep_parameters": cut.keep_parameters}
    parents = [bundle, teacher] if teacher else [bundle]
    pruned = make_bundle(fitted, dataset, recipe, parents, teacher=teacher and teacher.id, pruning=record)
    pruned.save(out)
    checkpoint.remove()
    return pruned


def budget_for(bundle: Bundle, cut: Cut) -> Budget:
    check_trainable(bundle)
    structure = Structure(bundle.network)
    if cut.method not in METHODS:
        raise TeascoutError(f"no pruning method is called {cut.method!r}; choose from {', '.join(METHODS)}")
    if not structure.prunable:
        raise TeascoutError("this network has no channels that can be removed; prune a convolutional one")
    speed = (
        Limit("latency", cut.latency.model_for(structure), cut.keep)
        if cut.latency
        else Limit("FLOPs", structure.macs, cut.keep)
    )
    return Budget(structure, [speed, Limit("parameters", structure.parameters, cut.keep_parameters)])


class _Narrowing:
    """All that comes before the fine-tuning."""

    def __init__(
        self, bundle: Bundle, dataset: Dataset, budget: Budget, cut: Cut, recipe: Recipe, checkpoint: Checkpoint
    ) -> None:
        self.dataset, self.budget, self.cut, self.recipe, self.checkpoint = dataset, budget, cut, recipe, checkpoint
        self.network: nn.Module = rebuild_network(bundle)
        self.reward = Reward(bundle, budget.structure, dataset.val)

    def run(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The narrowed network's weights, and a record of how they were chosen."""
        started, budget, structure = time.monotonic(), self.budget, self.budget.structure
        if self.cut.method == "slimming":
            structure = self._make_sparse()
        repair = Reconstruction(self.network, structure, (inputs for inputs, _ in self._recorded("recording layers")))
        scores = repair.channel_scores()
        rewards: list[float] = []

        def reward(widths: np.ndarray) -> float:
            return self.reward(repair.weights_for(best_channels(scores, widths)))

        if self.cut.method in ("amc", "random"):
            search = Search(budget, reward, self.cut.episodes, self.recipe.seed, learns=self.cut.method == "amc")
            widths, rewards = search.run(self.checkpoint)
        elif self.cut.method == "uniform":
            widths = budget.spent(structure.scaled(budget.even_share))
        else:
            scores = self._ranking(structure, scores)
            widths = cut_lowest(scores, budget)
        record = {
            "before": {"macs": structure.macs(structure.widths), "parameters": structure.parameters(structure.widths)},
            "after": {"macs": structure.macs(widths), "parameters": structure.parameters(widths)},
            "shares": {
                limit.name: round(float(share), 4)
                for limit, share in zip(budget.limits, budget.shares(widths), strict=True)
            },
            "widths": [[int(structure.widths[group]), int(widths[group])] for group in structure.prunable],
            "reward": reward(widths),
            "unpruned_reward": self.reward(budget.structure.weights),
            "rewards": rewards,
        }
        log.info(
            "chose the widths in %.0f s; before fine-tuning the reward is %.3f",
            time.monotonic() - started,
            record["reward"],
        )
        weights = repair.weights_for(best_channels(scores, widths))
        return {name: torch.tensor(values) for name, values in weights.items()}, record

    def _ranking(self, structure: Structure, contributions: Scores) -> Scores:
        if self.cut.method == "taylor":
            return taylor_scores(self.network, structure, self._recorded("ranking channels"))
        return slimming_scores(structure, contributions)

    def _make_sparse(self) -> Structure:
        epochs = max(round(SPARSE_EPOCH_SHARE * self.recipe.epochs_for(len(self.dataset.train))), 1)
        trainer = Trainer(self.network, self.dataset, replace(self.recipe, epochs=epochs, sparsity=SPARSITY))
        self.network = trainer.fit(self.checkpoint, "sparse training", keep_best=False).network
        return Structure(export_network(self.network, self.recipe.preprocessing))

    def _recorded(self, description: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        recipe = replace(self.recipe, batch_size=8)
        steps = range(min(RECORDED_VIEWS, 4 * len(self.dataset.train)) // recipe.batch_size + 1)
        for batch in track(Batches(self.dataset, recipe).over(steps), description, len(steps)):
            yield batch.inputs[recipe.preprocessing].numpy(), batch.answers.numpy()
