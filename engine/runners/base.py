"""What every back end does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from engine.errors import BackendError
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace

INPUT_NAME = "image"
CLOSED = "this runner is closed; make a new one"
MAX_BATCH = 16  # a longer batch is run in parts, so that no back end's memory grows with it

Self = TypeVar("Self", bound="Runner")


# A graph's outputs, by their names in it. A classifier has `logits`, `features` and `damage`, and a detector `maps`.
Outputs = dict[str, np.ndarray]


def joined(parts: Sequence[Outputs]) -> Outputs:
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Runner(ABC):
    """Runs batches of any length, from any thread. The outputs are the caller's to keep."""

    backend: Backend
    device: str  # what makes a timing on it comparable: the runtime's version and the processor
    precision: Precision
    size_bytes: int  # of the graph or engine
    input_shape: tuple[int | None, ...]  # of one view; None for a side that is free
    fallback_reason: str | None = None  # why this is not TensorRT, where that was the first choice
    gpu_memory_bytes: int | None = None
    closed = False

    def run(self, batch: np.ndarray, trace: Trace = None, alone: bool = False) -> Outputs:
        """`trace` gains the stages copy_in, compute and copy_out. `alone` if no other work wants the cores."""
        if self.closed:
            raise BackendError(CLOSED)
        wanted = tuple(fixed or side for fixed, side in zip(self.input_shape, batch.shape[1:], strict=False))
        if batch.dtype != np.float32 or batch.ndim != 4 or batch.shape[1:] != wanted or not len(batch):
            raise ValueError(f"expected float32 views of shape {self.input_shape}, got {batch.dtype} {batch.shape}")
        starts = range(0, len(batch), MAX_BATCH)
        return joined([self._run(batch[start : start + MAX_BATCH], trace, alone) for start in starts])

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
