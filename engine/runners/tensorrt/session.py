"""A loaded engine with its stream and buffers. Lives on the CUDA thread."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pycuda.driver as cuda
import tensorrt as trt

from engine.runners.base import INPUT_NAME, Outputs
from engine.runners.tensorrt.listeners import LOGGER, LayerTimes
from engine.runners.tensorrt.shapes import Shape, ShapeRange
from engine.runtime.trace import Span, Trace, now_ms, timed

GPU_STAGES = ("copy_in", "compute", "copy_out")


class Session:
    """Everything is allocated once, for the largest input. The bindings free each object before its maker."""

    def __init__(self, plan: bytes, ranges: Sequence[ShapeRange]) -> None:
        free_before, _ = cuda.mem_get_info()
        runtime = LOGGER.create(trt.Runtime)
        self._engine = LOGGER.require(runtime.deserialize_cuda_engine(plan), "load the engine")
        self._names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self._stream = cuda.Stream()
        self._marks = [cuda.Event() for _ in range(len(GPU_STAGES) + 1)]
        # A context for each profile, so that going between them switches nothing. They never run at once, so they
        # share the memory for their activations.
        self._activations = cuda.mem_alloc(max(self._engine.device_memory_size_v2, 1))
        self._contexts = [self._new_context(profile) for profile in range(len(ranges))]
        largest = [self._shapes_for(context, own.most) for context, own in zip(self._contexts, ranges, strict=True)]
        self._pinned: dict[str, np.ndarray] = {}
        self._device: dict[str, Any] = {}
        for name in self._names:
            LOGGER.require(self._engine.get_tensor_dtype(name) == trt.DataType.FLOAT, f"give {name} as float32")
            self._pinned[name] = cuda.pagelocked_empty((max(math.prod(own[name]) for own in largest),), np.float32)
            self._device[name] = cuda.mem_alloc(self._pinned[name].nbytes)
        for context in self._contexts:
            self._bind(context)
        self.memory_bytes = max(free_before - cuda.mem_get_info()[0], 0)

    def run(self, batch: np.ndarray, profile: int, trace: Trace) -> Outputs:
        return self._run_in(self._contexts[profile], batch, trace)

    def time_layers(self, batch: np.ndarray, profile: int, runs: int) -> dict[str, list[float]]:
        context, times = self._new_context(profile), LayerTimes()
        context.profiler = times  # on a context of its own, since a profiler cannot be taken off again
        self._bind(context)
        for _ in range(runs):
            self._run_in(context, batch, None)
        return times.ms

    def _new_context(self, profile: int) -> Any:
        context = self._engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        LOGGER.require(context, "make an execution context")
        LOGGER.require(context.set_optimization_profile_async(profile, self._stream.handle), "choose a profile")
        self._stream.synchronize()
        return context

    def _bind(self, context: Any) -> None:
        context.set_device_memory(int(self._activations), self._engine.device_memory_size_v2)
        for name, memory in self._device.items():
            LOGGER.require(context.set_tensor_address(name, int(memory)), f"bind {name}")

    def _shapes_for(self, context: Any, shape: Shape) -> dict[str, Shape]:
        """Of every tensor, once the context is set to this input."""
        LOGGER.require(context.set_input_shape(INPUT_NAME, shape), f"take an input of {shape}")
        return {name: context.get_tensor_shape(name)[0:] for name in self._names}

    def _run_in(self, context: Any, batch: np.ndarray, trace: Trace) -> Outputs:
        shapes = self._shapes_for(context, batch.shape)
        outputs = {name: self._pinned[name][: math.prod(shape)].reshape(shape) for name, shape in shapes.items()}
        image = outputs.pop(INPUT_NAME)
        with timed("copy_in", trace):
            image[:] = batch
        start_ms = now_ms()
        try:
            self._mark(0, trace)
            cuda.memcpy_htod_async(self._device[INPUT_NAME], image, self._stream)
            self._mark(1, trace)
            LOGGER.require(context.execute_async_v3(self._stream.handle), "run the network")
            self._mark(2, trace)
            for name, pinned in outputs.items():
                cuda.memcpy_dtoh_async(pinned, self._device[name], self._stream)
            self._mark(3, trace)
        finally:
            self._stream.synchronize()  # after a failure too: what is queued still uses the buffers
        if trace is not None:
            for stage, (begin, end) in zip(GPU_STAGES, pairwise(self._marks), strict=True):
                trace.append(Span(stage, "GPU", start_ms + begin.time_since(self._marks[0]), end.time_since(begin)))
        with timed("copy_out", trace):
            return {name: pinned.copy() for name, pinned in outputs.items()}

    def _mark(self, index: int, trace: Trace) -> None:
        if trace is not None:
            self._marks[index].record(self._stream)
