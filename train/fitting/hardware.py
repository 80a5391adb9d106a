"""Making the most of the machine that trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from engine.runtime.cores import usable_cores


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool

    @classmethod
    def best(cls) -> "Hardware":
        """CUDA if there is any, and bfloat16 only on matrix units: elsewhere it is slower than float32."""
        if torch.cuda.is_available():
            return cls(torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False))
        return cls(torch.device("cpu"), torch.cpu._is_amx_tile_supported())

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def place(self, network: nn.Module) -> nn.Module:
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def tensor(self, values: np.ndarray | Tensor) -> Tensor:
        moved = torch.as_tensor(values).to(self.device, non_blocking=True).float()
        return moved.contiguous(memory_format=torch.channels_last) if moved.ndim == 4 else moved

    @property
    def inference_batch(self) -> int:
        """A CPU is fastest while the activations fit its cache."""
        return 8 if self.device.type == "cpu" else 64

    @property
    def save_epochs_every_s(self) -> float:
        """On a GPU, saving can take longer than an epoch."""
        return 0 if self.device.type == "cpu" else 60

    @contextmanager
    def loading(self, is_slow: bool) -> Iterator[int]:
        """How many processes make batches. A CPU gives up half of its cores to them if that is slow work."""
        threads, is_cpu = torch.get_num_threads(), self.device.type == "cpu"
        workers = is_slow * (threads // 2) if is_cpu else min(16, usable_cores() - 1)
        torch.set_num_threads(threads - is_cpu * workers)
        try:
            yield workers
        finally:
            torch.set_num_threads(threads)

    def __str__(self) -> str:
        return f"{self.device.type} in {'bfloat16' if self.bfloat16 else 'float32'}"
