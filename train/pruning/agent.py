"""AMC's agent: DDPG (Lillicrap et al., 2015, arXiv:1509.02971), with the settings of the AMC authors' code."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN = 300
ACTOR_RATE, CRITIC_RATE = 1e-4, 1e-3
BATCH, TAU, BASELINE_WEIGHT = 64, 0.01, 0.5
REMEMBERED_EPISODES = 100


class _Critic(nn.Module):
    def __init__(self, state_width: int) -> None:
        super().__init__()
        self.from_state, self.from_action = nn.Linear(state_width, HIDDEN), nn.Linear(1, HIDDEN)
        self.value = nn.Sequential(nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return self.value(self.from_state(state) + self.from_action(action))


class Agent(nn.Module):
    """Its `state_dict` holds all that it has learned and remembers."""

    def __init__(self, state_width: int) -> None:
        super().__init__()
        self.actor = nn.Sequential(
            *(nn.Linear(state_width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()),
            *(nn.Linear(HIDDEN, 1), nn.Sigmoid()),
        )
        self.critic = _Critic(state_width)
        self.slow_actor, self.slow_critic = copy.deepcopy(self.actor), copy.deepcopy(self.critic)
        self.optimizers = [
            torch.optim.Adam(part.parameters(), rate, fused=True)
            for part, rate in ((self.actor, ACTOR_RATE), (self.critic, CRITIC_RATE))
        ]
        self.episodes: list[Tensor] = []  # a row for each step: its state, action and reward
        self.baseline: float | None = None

    @torch.no_grad()
    def act(self, state: np.ndarray, sigma: float, rng: np.random.Generator) -> float:
        """With normal noise that is truncated to the range of 0 to 1."""
        chosen = self.actor(torch.from_numpy(state)).item()
        while not 0 <= (noisy := rng.normal(chosen, sigma)) <= 1:
            pass
        return noisy

    def remember(self, states: np.ndarray, actions: list[float], reward: float) -> None:
        """Each step is credited with the final reward."""
        steps = np.column_stack([states, actions, np.full(len(actions), reward)]).astype(np.float32)
        self.episodes = [*self.episodes[1 - REMEMBERED_EPISODES :], torch.from_numpy(steps)]

    def learn(self, rng: np.random.Generator) -> None:
        """One update for each step of an episode."""
        memory = torch.stack(self.episodes)
        count, length, _ = memory.shape
        # Rewards differ by hundredths, which the critic's own noise would drown.
        memory[..., -1] = (memory[..., -1] - memory[..., -1].mean()) / (memory[..., -1].std() + 1e-6)
        for _ in range(length):
            episode, step = rng.integers(count, size=BATCH), rng.integers(length, size=BATCH)
            following = memory[episode, np.minimum(step + 1, length - 1), :-2]
            goes_on = torch.from_numpy(step + 1 < length)[:, None]
            state, action, reward = memory[episode, step].tensor_split([-2, -1], 1)
            self._update(state, action, reward, following, goes_on)

    def _update(self, state: Tensor, action: Tensor, reward: Tensor, following: Tensor, goes_on: Tensor) -> None:
        mean = reward.mean().item()
        self.baseline = mean if self.baseline is None else self.baseline + BASELINE_WEIGHT * (mean - self.baseline)
        with torch.no_grad():
            target = reward - self.baseline + goes_on * self.slow_critic(following, self.slow_actor(following))
        for_actor, for_critic = self.optimizers
        _descend(for_critic, functional.mse_loss(self.critic(state, action), target))
        _descend(for_actor, -self.critic(state, self.actor(state)).mean())
        with torch.no_grad():
            for slow, quick in ((self.slow_actor, self.actor), (self.slow_critic, self.critic)):
                torch._foreach_lerp_(list(slow.parameters()), list(quick.parameters()), TAU)

    def get_extra_state(self) -> list[Any]:
        return [self.episodes, self.baseline, *(optimizer.state_dict() for optimizer in self.optimizers)]

    def set_extra_state(self, state: list[Any]) -> None:
        self.episodes, self.baseline, *saved = state
        for optimizer, own in zip(self.optimizers, saved, strict=True):
            optimizer.load_state_dict(own)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
