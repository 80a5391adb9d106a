"""The one thread through which a runner uses the CUDA context.

pycuda keeps a context stack for each thread, leaks what is freed from another, and aborts the process at exit if a
context was never popped. So everything that touches CUDA or TensorRT is made, used and dropped here.
"""

import gc
import queue
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any, TypeVar

from engine.errors import BackendError
from engine.runners.base import CLOSED

CALL_DEADLINE_S, CLOSE_DEADLINE_S, WAKE_S = 60.0, 10.0, 0.2
INSTALL_ADVICE = {
    "tensorrt": "on a Jetson, make the environment with --system-site-packages",
    "pycuda": "in a clone of Teascout, run: pip install '.[tensorrt]'",
}

Result = TypeVar("Result")
# Whatever holds GPU resources stays in this, on the thread, so that no other thread can drop the last reference.
Held = dict[str, Any]
Job = tuple[Callable[[Held], Any], futures.Future[Any]]


def missing_package() -> str | None:
    return next((name for name in INSTALL_ADVICE if find_spec(name) is None), None)


class Gpu:
    """Raises BackendError unless CUDA works and TensorRT is one that we can drive."""

    def __init__(self) -> None:
        if name := missing_package():
            raise BackendError(f"TensorRT cannot be used, because {name} is not installed; {INSTALL_ADVICE[name]}")
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.closing = threading.Event()
        started: futures.Future[str] = futures.Future()
        thread = threading.Thread(target=_serve, args=(self._jobs, started), name="cuda", daemon=True)
        thread.start()
        # Also at exit, and when the owner forgets to close.
        self.close = weakref.finalize(self, _stop, thread, self._jobs, self.closing)
        self.device = _wait(started, CALL_DEADLINE_S)

    def call(self, work: Callable[[Held], Result], deadline_s: float = CALL_DEADLINE_S) -> Result:
        done: futures.Future[Result] = futures.Future()
        if not self.closing.is_set():
            self._jobs.put((work, done))
        if self.closing.is_set():  # asked again, since the job may now lie behind the one that ends the thread
            raise BackendError(CLOSED)
        return _wait(done, deadline_s)


def _wait(done: futures.Future[Result], deadline_s: float) -> Result:
    end = time.monotonic() + deadline_s
    # In slices, because a Ctrl-C that lands on another thread does not wake this one.
    while not futures.wait([done], min(WAKE_S, deadline_s)).done:
        if time.monotonic() > end:
            raise BackendError(f"the GPU did not answer within {deadline_s:g} s; restart the board")
    return done.result()


def _stop(thread: threading.Thread, jobs: "queue.SimpleQueue[Job | None]", closing: threading.Event) -> None:
    closing.set()
    jobs.put(None)
    if thread is not threading.current_thread():
        thread.join(CLOSE_DEADLINE_S)


def _serve(jobs: "queue.SimpleQueue[Job | None]", started: futures.Future[str]) -> None:
    held: Held = {}
    with ExitStack() as cleanup:
        try:
            device = _enter_context(cleanup)
        except Exception as error:
            cleanup.close()
            started.set_exception(error)
            return
        cleanup.callback(gc.collect)
        cleanup.callback(held.clear)
        started.set_result(device)
        while job := jobs.get():
            _do(*job, held)
            del job  # it may hold the last reference to the owner, whose finaliser ends this loop


def _do(work: Callable[[Held], Any], done: futures.Future[Any], held: Held) -> None:
    import pycuda.driver as cuda

    try:
        done.set_result(work(held))
    except Exception as error:
        # The traceback's variables would carry GPU objects over to the caller's thread.
        traceback.clear_frames(error.__traceback__)
        done.set_exception(BackendError(f"CUDA failed: {error}") if isinstance(error, cuda.Error) else error)


def _enter_context(cleanup: ExitStack) -> str:
    """CUDA comes first: without it TensorRT hands out objects that crash the process when they are used."""
    try:
        import pycuda.driver as cuda

        cuda.init()
        device = cuda.Device(0)
        context = device.retain_primary_context()  # the one that TensorRT's own CUDA calls use
        context.push()
        cleanup.callback(context.pop)
        major, minor = device.compute_capability()
        gpu = f"{device.name()} (SM {major}.{minor}), CUDA {cuda.get_driver_version()}"
    except Exception as error:  # pycuda's own base class is out of reach when its import is what failed
        raise BackendError(f"CUDA does not work ({error}); check the driver, and the user's video group") from None
    try:
        import tensorrt as trt
    except (ImportError, OSError) as error:
        raise BackendError(f"TensorRT does not load ({error}); install JetPack's tensorrt package") from None
    if not hasattr(trt, "IProgressMonitor") or not hasattr(trt.IExecutionContext, "execute_async_v3"):
        raise BackendError(f"TensorRT {trt.__version__} is too old; upgrade the board to JetPack 6.2 or later")
    return f"TensorRT {trt.__version__}, {gpu}"
