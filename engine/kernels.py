"""How numba compiles our kernels.

They are serial and release the GIL, and run on our own threads: `parallel=True` aborts when two threads call it.
"""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy")
