"""Shared by our side and the peer's, which runs in another environment."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

Input = TypeVar("Input")
WARM_UP_CALLS = 10


def median_ms(work: Callable[[Input], object], inputs: Sequence[Input], calls: int) -> float:
    """The inputs take turns, so that no call finds its own in the cache."""
    times = []
    for call in range(WARM_UP_CALLS + calls):
        given = inputs[call % len(inputs)]
        started = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - started)
    return statistics.median(times[WARM_UP_CALLS:]) * 1000
