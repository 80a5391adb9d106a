"""The settings of a training run."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    arch: str
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    pretrained: bool
    weight_decay: float = 0.05
    focal_gamma: float = 2.0
    transplant_share: float = 0.7  # of the photos that have leaf boxes

    def steps_per_epoch(self, photos: int) -> int:
        return math.ceil(photos / self.batch_size)

    def rate_at(self, share_done: float) -> float:
        """A linear warm-up over the first twentieth, under a cosine that ends at zero."""
        return self.learning_rate * min(1, 20 * share_done) * (1 + math.cos(math.pi * share_done)) / 2
