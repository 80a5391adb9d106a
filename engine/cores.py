"""How many threads are worth starting."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, which `taskset` or a service unit can make fewer than the board has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
