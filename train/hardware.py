"""Making the most of the machine that trains."""

import ctypes
import platform
from dataclasses import dataclass

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool

    @classmethod
    def best(cls) -> "Hardware":
        """CUDA if there is any, and bfloat16 only where it is native: emulated, it is slower than float32."""
        if torch.cuda.is_available():
            return cls(torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False))
        return cls(torch.device("cpu"), torch.cpu._is_avx512_bf16_supported())

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    @property
    def loader_threads(self) -> int:
        return 1 if self.device.type == "cpu" else min(16, torch.get_num_threads())

    def __str__(self) -> str:
        return f"{self.device.type} in {'bfloat16' if self.bfloat16 else 'float32'}"


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the kernel at every step, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
