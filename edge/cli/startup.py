"""Setting a process up for diagnosing. These choices hold for the whole of it, so the library leaves them alone."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

NUMBA_BLAS = "scipy.linalg.cython_blas"


@contextmanager
def lean_start() -> Iterator[None]:
    """Around the imports, and the opening of a model."""
    # Our own threads already fill the cores.
    for pool in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")
    # numba loads SciPy wherever it finds it, as on JetPack, for linear algebra that our kernels do not use.
    sys.modules[NUMBA_BLAS] = None  # type: ignore[assignment]
    gc.disable()
    try:
        yield
    finally:
        del sys.modules[NUMBA_BLAS]
        gc.freeze()  # or each full collection would walk the libraries' objects, for longer than a frame lasts
        gc.enable()
