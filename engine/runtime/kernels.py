"""How numba compiles our kernels.

They are serial and release the GIL, and run on our own threads: `parallel=True` aborts when two threads call it.
"""

import logging
import sys

from numba import njit
from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    """Tells a person at a terminal why the first start is slow."""

    is_given = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.is_given and compiling.data["dispatcher"].py_func.__module__.startswith("engine."):
            self.is_given, is_watched = True, sys.stderr and sys.stderr.isatty()
            log.log(logging.INFO if is_watched else logging.DEBUG, "compiling the preprocessing, this once")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
kernel = njit(cache=True, nogil=True, error_model="numpy")
