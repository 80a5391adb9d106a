"""What TensorRT calls back. The base constructors are called by name, as its bindings require."""

import logging
import threading
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

import tensorrt as trt
from rich.progress import Progress, TaskID

from engine.errors import BackendError

log = logging.getLogger(__name__)


class Logger(trt.ILogger):
    """TensorRT fails by returning None or False, and says why only here."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._errors: deque[str] = deque(maxlen=3)

    def log(self, severity: Any, msg: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self._errors.append(" ".join(msg.split()))
        log.debug("TensorRT: %s", msg)

    def require(self, outcome: Any, action: str) -> Any:
        """Pass on what a call returned, unless it stands for failure."""
        reasons = "; ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        if outcome is None or outcome is False:
            raise BackendError(f"TensorRT could not {action}: {reasons}")
        return outcome

    def create(self, root: Any) -> Any:
        """A Builder or a Runtime, whose bindings raise TypeError when the library gives them nothing."""
        with suppress(TypeError):
            return root(self)
        return self.require(None, f"start its {root.__name__.lower()}")


# TensorRT keeps the first logger that it is given for the life of the process, and ignores any other.
LOGGER = Logger()


class BuildMonitor(trt.IProgressMonitor):
    """A bar for each phase of a build, which it also ends early once `cancelled` is set."""

    def __init__(self, display: Progress, cancelled: threading.Event) -> None:
        trt.IProgressMonitor.__init__(self)
        self._display, self._cancelled = display, cancelled
        self._bars: dict[str, TaskID] = {}

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        self._bars[phase_name] = self._display.add_task("  " * len(self._bars) + phase_name, total=num_steps)

    def step_complete(self, phase_name: str, step: int) -> bool:
        if phase_name in self._bars:
            self._display.update(self._bars[phase_name], completed=step + 1)
        return not self._cancelled.is_set()

    def phase_finish(self, phase_name: str) -> None:
        if phase_name in self._bars:
            self._display.remove_task(self._bars.pop(phase_name))


class LayerTimes(trt.IProfiler):
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)
        self.ms: dict[str, list[float]] = defaultdict(list)

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        self.ms[layer_name].append(ms)
