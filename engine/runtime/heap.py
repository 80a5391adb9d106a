"""Settings of glibc's allocator, for the whole process. With another C library they do nothing."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the kernel at every step, only to fault them in again."""
    _set({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1})


def share_one_heap() -> None:
    """Or each thread keeps room of its own for the most frames that it ever held."""
    _set({M_ARENA_MAX: 1})


def _set(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting in settings.items():
            ctypes.CDLL(None).mallopt(*setting)
