"""When each stage of a frame's way ran."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple


class Span(NamedTuple):
    stage: str
    lane: str  # a thread's name, or "GPU"
    start_ms: float
    duration_ms: float


Trace = list[Span] | None  # None when nobody is timing

_NOT_TIMED = nullcontext()


def now_ms() -> float:
    return time.perf_counter() * 1000


def timed(stage: str, trace: Trace) -> AbstractContextManager[None]:
    return _NOT_TIMED if trace is None else _record(stage, trace)


@contextmanager
def _record(stage: str, trace: list[Span]) -> Iterator[None]:
    start_ms = now_ms()
    yield
    trace.append(Span(stage, threading.current_thread().name, start_ms, now_ms() - start_ms))
