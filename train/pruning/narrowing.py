"""All that comes before the fine-tuning: choosing one network's widths, and repairing what is left."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from engine.bundle import Network
from engine.errors import TeascoutError
from engine.graphs.structure import Structure
from engine.profiling.latency import LatencyTable
from engine.runtime.progress import track
from train.export import export_network, rebuild_network
from train.fitting.checkpoint import Checkpoint
from train.fitting.loading import Batch
from train.fitting.objectives import Objective
from train.fitting.trainer import Trainer
from train.pruning.budget import Budget, Limit
from train.pruning.rankings import Scores, best_channels, cut_lowest, slimming_scores, taylor_scores
from train.pruning.reconstruction import Reconstruction
from train.pruning.reward import Reward
from train.pruning.search import Search

METHODS = ("amc", "taylor", "slimming", "uniform", "random")
RECORDED_VIEWS = 512
SPARSITY, SPARSE_EPOCH_SHARE = 1e-3, 0.25

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cut:
    method: str
    keep: float  # of the multiply-adds, or of the latency if there is a table
    keep_parameters: float = 1
    latency: LatencyTable | None = None
    episodes: int = 240


def budget_for(network: Network, cut: Cut) -> Budget:
    structure = Structure(network.graph, network.preprocessing.size)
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


class Narrowing:
    def __init__(self, network: Network, objective: Objective, cut: Cut, checkpoint: Checkpoint) -> None:
        self.objective, self.recipe, self.cut, self.checkpoint = objective, objective.recipe, cut, checkpoint
        self.budget = budget_for(network, cut)
        self.network: nn.Module = rebuild_network(network)
        self.reward = Reward(network, self.budget.structure, objective)

    def run(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The narrowed network's weights, and a record of how they were chosen."""
        started, budget, structure = time.monotonic(), self.budget, self.budget.structure
        if self.cut.method == "slimming":
            structure = self._make_sparse()
        recorded, way = self._recorded("recording layers"), self.recipe.preprocessing
        repair = Reconstruction(self.network, structure, (batch.inputs[way].numpy() for batch in recorded))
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
            return taylor_scores(self.network, structure, self.objective, self._recorded("ranking channels"))
        return slimming_scores(structure, contributions)

    def _make_sparse(self) -> Structure:
        epochs = max(round(SPARSE_EPOCH_SHARE * self.recipe.epochs_for(len(self.objective.dataset.train))), 1)
        trainer = Trainer(self.network, self.objective, replace(self.recipe, epochs=epochs, sparsity=SPARSITY))
        self.network = trainer.fit(self.checkpoint, "sparse training", keep_best=False).network
        return Structure(export_network(self.network, self.recipe.preprocessing), self.recipe.size)

    def _recorded(self, description: str) -> Iterator[Batch]:
        recipe = replace(self.recipe, batch_size=8)
        steps = range(min(RECORDED_VIEWS, 4 * len(self.objective.dataset.train)) // recipe.batch_size + 1)
        yield from track(self.objective.batches(recipe).over(steps), description, len(steps))
