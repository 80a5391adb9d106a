"""Setting a process up for diagnosing. These choices hold for the whole of it, so the library leaves them alone."""

import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from engine.runtime.heap import share_one_heap

NUMBA_BLAS = "scipy.linalg.cython_blas"
COMPILING_S = 3.0  # a start that takes this long has built kernels or an engine, and left much garbage


@contextmanager
def lean_start() -> Iterator[None]:
    """Around the imports, and the opening of a model."""
    share_one_heap()
    # Our own threads already fill the cores.
    for pool in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")
    # numba loads SciPy wherever it finds it, as on JetPack, for linear algebra that our kernels do not use.
    sys.modules[NUMBA_BLAS] = None  # type: ignore[assignment]
    gc.disable()
    began_s = time.monotonic()
    try:
        yield
    finally:
        del sys.modules[NUMBA_BLAS]
        if time.monotonic() - began_s > COMPILING_S:
            gc.collect()
        gc.freeze()  # or each full collection would walk the libraries' objects, for longer than a frame lasts
        gc.enable()
