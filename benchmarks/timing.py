"""Shared by our side and the peer's, which runs in another environment. As a program, it times a command."""

import json
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Input = TypeVar("Input")
WARM_UP_CALLS = 10


class Run(NamedTuple):
    first_line_s: float
    last_line_s: float
    lines: int
    total_s: float
    peak_mb: float

    @property
    def lines_a_second(self) -> float:
        """From the first to the last, so without the start."""
        return (self.lines - 1) / (self.last_line_s - self.first_line_s)


def median_ms(work: Callable[[Input], object], inputs: Sequence[Input], calls: int) -> float:
    """The inputs take turns, so that no call finds its own in the cache."""
    times = []
    for call in range(WARM_UP_CALLS + calls):
        given = inputs[call % len(inputs)]
        started = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - started)
    return statistics.median(times[WARM_UP_CALLS:]) * 1000


def mean_ms(work: Callable[[Input], object], inputs: Sequence[Input]) -> float:
    """Once for each input."""
    for given in inputs[:WARM_UP_CALLS]:
        work(given)
    started = time.perf_counter()
    for given in inputs:
        work(given)
    return (time.perf_counter() - started) / len(inputs) * 1000


def run_of(*command: object, **options: Any) -> Run:
    """Through a small process, because a child's peak memory starts at that of its parent."""
    done = subprocess.run([sys.executable, "-I", __file__, *map(str, command)], capture_output=True, **options)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return Run(*json.loads(done.stdout))


def pss_mb(pid: int) -> float:
    """Of a process and all that it has started."""
    own = int(re.search(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024 / 1e6
    children = (
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    )
    return own + sum(pss_mb(int(child)) for child in children)


def main(command: list[str]) -> int:
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        times = [time.monotonic() - started for _ in process.stdout or ()]
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    first, last = (times[0], times[-1]) if times else (0, 0)
    print(json.dumps(Run(first, last, len(times), time.monotonic() - started, peak_mb)))
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
