"""What every back end does."""

from abc import ABC, abstractmethod
from typing import NamedTuple, TypeVar

import numpy as np

from engine.errors import BackendError
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace

INPUT_NAME = "image"
CLOSED = "this runner is closed; make a new one"
MAX_BATCH = 16  # a longer batch is run in parts, so that no back end's memory grows with it

Self = TypeVar("Self", bound="Runner")


class Outputs(NamedTuple):
    """The graph's outputs, by their names in it."""

    logits: np.ndarray  # N x classes
    features: np.ndarray  # N x pooled features
    damage: np.ndarray  # N x 1 x rows x columns; above 0 where damage is likely

    @classmethod
    def joined(cls, parts: "list[Outputs]") -> "Outputs":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


class Runner(ABC):
    """Runs batches of any length, from any thread. The outputs are the caller's to keep."""

    backend: Backend
    device: str  # what makes a timing on it comparable: the runtime's version and the processor
    precision: Precision
    size_bytes: int  # of the graph or engine
    input_shape: tuple[int, ...]  # of one view
    fallback_reason: str | None = None  # why this is not TensorRT, where that was the first choice
    gpu_memory_bytes: int | None = None
    closed = False

    def run(self, batch: np.ndarray, trace: Trace = None, alone: bool = False) -> Outputs:
        """`trace` gains the stages copy_in, compute and copy_out. `alone` if no other work wants the cores."""
        if self.closed:
            raise BackendError(CLOSED)
        if batch.dtype != np.float32 or batch.shape[1:] != self.input_shape or not len(batch):
            raise ValueError(f"expected float32 views of shape {self.input_shape}, got {batch.dtype} {batch.shape}")
        starts = range(0, len(batch), MAX_BATCH)
        return Outputs.joined([self._run(batch[start : start + MAX_BATCH], trace, alone) for start in starts])

    @abstractmethod
    def _run(self, batch: np.ndarray, trace: Trace, alone: bool) -> Outputs: ...

    @abstractmethod
    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        """Milliseconds for each layer in each run, of at most MAX_BATCH views. Timing slows them, so it is apart."""

    @abstractmethod
    def _release(self) -> None: ...

    def close(self) -> None:
        self.closed = True
        self._release()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
