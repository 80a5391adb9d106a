"""AMC (He et al., 2018, arXiv:1802.03494): an agent chooses each group's width in turn, and learns from how well the
narrowed network does on held-out photos, before any fine-tuning."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from engine.graphs.structure import Structure
from engine.runtime.progress import track
from train.fitting.checkpoint import Checkpoint
from train.pruning.agent import Agent
from train.pruning.budget import Budget

STAGE = "search"
WARM_UP_SHARE = 0.25  # of the episodes, which are random
FIRST_SIGMA, LAST_SIGMA = 0.5, 0.03
STATE_WIDTH = 11
SAVE_EVERY_S, LOG_EVERY = 10, 20

log = logging.getLogger(__name__)


class Found(NamedTuple):
    widths: np.ndarray
    rewards: list[float]  # of each episode


class Search:
    """With `learns` off, every episode is random: the baseline that the agent has to beat."""

    def __init__(
        self, budget: Budget, reward: Callable[[np.ndarray], float], episodes: int, seed: int, learns: bool
    ) -> None:
        self.budget, self.reward, self.episodes, self.seed = budget, reward, episodes, seed
        self.warm_up = max(round(WARM_UP_SHARE * episodes), 1) if learns else episodes
        self.descriptions = _describe_groups(budget.structure)
        torch.manual_seed(seed)
        self.agent = Agent(STATE_WIDTH)
        self.rewards: list[float] = []
        self.best: list[int] = []

    def run(self, checkpoint: Checkpoint) -> Found:
        if saved := checkpoint.stages.get(STAGE):
            self.agent.load_state_dict(saved["agent"])
            self.rewards, self.best = list(saved["rewards"]), saved["best"]
            log.info("resuming the search from %s, after %d episodes", checkpoint.path, len(self.rewards))
        for episode in track(range(len(self.rewards), self.episodes), "searching"):
            self._play(episode)
            checkpoint.save_if_due(STAGE, self._state, SAVE_EVERY_S)
            if (episode + 1) % LOG_EVERY == 0:
                lately, best = np.mean(self.rewards[-LOG_EVERY:]), max(self.rewards)
                log.info("episode %d/%d: reward %.3f lately, %.3f at best", episode + 1, self.episodes, lately, best)
        checkpoint.save(STAGE, self._state())
        return Found(np.array(self.best), self.rewards)

    def _state(self) -> dict[str, Any]:
        return {"agent": self.agent.state_dict(), "rewards": self.rewards, "best": self.best}

    def _play(self, episode: int) -> None:
        rng = np.random.default_rng([self.seed, 2, episode])  # so that resuming changes nothing
        budget, structure = self.budget, self.budget.structure
        learned = (episode - self.warm_up) / max(self.episodes - self.warm_up - 1, 1)
        sigma = FIRST_SIGMA * (LAST_SIGMA / FIRST_SIGMA) ** max(learned, 0)
        # The undecided groups stand at their narrowest in `least`, which always fits, and whole in `most`.
        least, most = budget.narrowest, budget.widest.copy()
        states: list[np.ndarray] = []
        actions: list[float] = []
        for group, description in zip(structure.prunable, self.descriptions, strict=True):
            upper, lower = budget.shares(most)[0], budget.shares(least)[0]
            last = actions[-1] if actions else 1
            states.append(np.array([*description, 1 - upper, upper - lower, last], np.float32))
            actions.append(rng.random() if episode < self.warm_up else self.agent.act(states[-1], sigma, rng))
            least = budget.clipped(least, group, structure.scaled(actions[-1])[group])
            most[group] = least[group]
        widths = budget.spent(least)
        reward = self.reward(widths)
        if reward > max(self.rewards, default=-np.inf):
            self.best = widths.tolist()
        self.rewards.append(reward)
        self.agent.remember(np.array(states), actions, reward)
        if self.warm_up - 1 <= episode < self.episodes - 1:
            self.agent.learn(rng)


def _describe_groups(structure: Structure) -> np.ndarray:
    """For each prunable group, the part of the state that never changes, scaled to the range of 0 to 1."""
    rows = []
    for index, group in enumerate(structure.prunable):
        makers, readers = (
            [layer for layer in structure.layers if group in structure.ties.get(layer.weight, {}).get(axis, ())]
            for axis in (0, 1)
        )
        shapes = [structure.shapes[layer.weight] for layer in makers]
        without = structure.widths.copy()
        without[group] = 0
        sizes = (
            structure.widths[group],
            shapes[0][1],
            makers[0].side,
            structure.macs(structure.widths) - structure.macs(without),
        )
        kernel, stride = max(shape[-1] if len(shape) > 2 else 1 for shape in shapes), max(m.stride for m in makers)
        rows.append([index, len(readers), kernel, stride, *np.log1p(sizes)])
    table = np.array(rows, float)
    return (table - table.min(0)) / np.maximum(np.ptp(table, axis=0), 1e-9)
