"""A loaded engine with its stream and buffers. Lives on the CUDA thread."""

from itertools import pairwise
from typing import Any

import numpy as np
import pycuda.driver as cuda
import tensorrt as trt

from engine.runners.base import INPUT_NAME, MAX_BATCH, Outputs
from engine.runners.tensorrt.builder import PROFILES
from engine.runners.tensorrt.listeners import LOGGER, LayerTimes
from engine.runtime.trace import Span, Trace, now_ms, timed

GPU_STAGES = ("copy_in", "compute", "copy_out")


class Session:
    """Everything is allocated once, for the longest batch. The bindings free each object before its maker."""

    def __init__(self, plan: bytes) -> None:
        free_before, _ = cuda.mem_get_info()
        runtime = LOGGER.create(trt.Runtime)
        self._engine = LOGGER.require(runtime.deserialize_cuda_engine(plan), "load the engine")
        self._stream = cuda.Stream()
        self._marks = [cuda.Event() for _ in range(len(GPU_STAGES) + 1)]
        self._pinned: dict[str, np.ndarray] = {}
        self._device: dict[str, Any] = {}
        for name in (INPUT_NAME, *Outputs._fields):
            LOGGER.require(self._engine.get_tensor_dtype(name) == trt.DataType.FLOAT, f"give {name} as float32")
            self._pinned[name] = cuda.pagelocked_empty(
                (MAX_BATCH, *self._engine.get_tensor_shape(name)[1:]), np.float32
            )
            self._device[name] = cuda.mem_alloc(self._pinned[name].nbytes)
        # A context for each profile, so that going between photos and frames switches nothing.
        self._contexts = [self._new_context(index) for index in range(len(PROFILES))]
        self.memory_bytes = max(free_before - cuda.mem_get_info()[0], 0)

    def run(self, batch: np.ndarray, trace: Trace) -> Outputs:
        return self._run_in(self._contexts[_profile_for(len(batch))], batch, trace)

    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        context, times = self._new_context(_profile_for(len(batch))), LayerTimes()
        context.profiler = times  # on a context of its own, since a profiler cannot be taken off again
        for _ in range(runs):
            self._run_in(context, batch, None)
        return times.ms

    def _new_context(self, profile: int) -> Any:
        context = LOGGER.require(self._engine.create_execution_context(), "make an execution context")
        LOGGER.require(context.set_optimization_profile_async(profile, self._stream.handle), "choose a profile")
        self._stream.synchronize()
        for name, memory in self._device.items():
            LOGGER.require(context.set_tensor_address(name, int(memory)), f"bind {name}")
        return context

    def _run_in(self, context: Any, batch: np.ndarray, trace: Trace) -> Outputs:
        pinned = {name: buffer[: len(batch)] for name, buffer in self._pinned.items()}
        with timed("copy_in", trace):
            pinned[INPUT_NAME][:] = batch
        LOGGER.require(context.set_input_shape(INPUT_NAME, batch.shape), f"take a batch of {len(batch)}")
        start_ms = now_ms()
        try:
            self._mark(0, trace)
            cuda.memcpy_htod_async(self._device[INPUT_NAME], pinned[INPUT_NAME], self._stream)
            self._mark(1, trace)
            LOGGER.require(context.execute_async_v3(self._stream.handle), "run the network")
            self._mark(2, trace)
            for name in Outputs._fields:
                cuda.memcpy_dtoh_async(pinned[name], self._device[name], self._stream)
            self._mark(3, trace)
        finally:
            self._stream.synchronize()  # after a failure too: what is queued still uses the buffers
        if trace is not None:
            for stage, (begin, end) in zip(GPU_STAGES, pairwise(self._marks), strict=True):
                trace.append(Span(stage, "GPU", start_ms + begin.time_since(self._marks[0]), end.time_since(begin)))
        with timed("copy_out", trace):
            return Outputs(*(pinned[name].copy() for name in Outputs._fields))

    def _mark(self, index: int, trace: Trace) -> None:
        if trace is not None:
            self._marks[index].record(self._stream)


def _profile_for(count: int) -> int:
    return next(index for index, (_, _, most) in enumerate(PROFILES) if count <= most)
