"""What every back end does."""

from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import numpy as np

INPUT_NAME = "image"

Self = TypeVar("Self", bound="Runner")


class Outputs(NamedTuple):
    """The graph's outputs, by their names in it."""

    logits: np.ndarray  # N x classes
    features: np.ndarray  # N x pooled features
    damage: np.ndarray  # N x 1 x rows x columns; above 0 where damage is likely


class Runner(ABC):
    """Runs batches of any length, from any thread. The outputs are the caller's to keep."""

    backend: str
    input_shape: tuple[int, ...]  # of one view

    def run(self, batch: np.ndarray) -> Outputs:
        if batch.dtype != np.float32 or batch.shape[1:] != self.input_shape or not len(batch):
            raise ValueError(f"expected float32 views of shape {self.input_shape}, got {batch.dtype} {batch.shape}")
        return self._run(batch)

    @abstractmethod
    def _run(self, batch: np.ndarray) -> Outputs: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
