"""Sharing work out over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")


def usable_cores() -> int:
    """The cores that this process may run on, which `taskset` or a service unit can make fewer than the board has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_out(work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
    """`work` on each item, for short jobs that release the GIL.

    The caller works too, and never waits for a helper that has not begun. So a core that is busy decoding costs only
    its own share, and calls may nest.
    """
    done: dict[int, Done] = {}
    left = enumerate(items)

    def work_on() -> None:
        for index, item in left:
            done[index] = work(item)

    helping: list[Future[None]] = []
    with suppress(RuntimeError):  # pools take no work once the main thread has returned, though others may go on
        helping += (_helpers().submit(work_on) for _ in range(min(usable_cores(), len(items)) - 1))
    try:
        work_on()
    finally:
        for helper in helping:
            if not helper.cancel():
                helper.result()
    return [done[index] for index in range(len(items))]


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(usable_cores() - 1, 1), "helper")


os.register_at_fork(after_in_child=_helpers.cache_clear)
