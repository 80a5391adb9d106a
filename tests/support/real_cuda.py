"""TensorRT's part played by ONNX Runtime, on real pycuda: the context, stream, events and buffers are the driver's."""

import ctypes
import importlib
import sys
import time
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnxruntime

from engine.graphs.precision import derive_graph
from tests.support.graph_shapes import shapes_for
from tests.support.standin_control import BOUND_TO_IT

BALLAST_BYTES = 256 << 20


def driver(function, *arguments):
    """Raw calls, as TensorRT makes them: they fail unless our handles belong to the thread's current context."""
    assert getattr(ctypes.CDLL("libcuda.so.1"), function)(*map(ctypes.c_uint64, arguments)) == 0, function


class Engine:
    def __init__(self, graph):
        self.session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        self.graph, self.names = graph, [io.name for io in (*self.session.get_inputs(), *self.session.get_outputs())]
        self.num_io_tensors, self.device_memory_size_v2 = len(self.names), BALLAST_BYTES

    def get_tensor_name(self, index):
        return self.names[index]

    def get_tensor_dtype(self, name):
        return "float"

    def create_execution_context(self, strategy):
        return Context(self.graph, self.session)


class Context:
    profiler = None

    def __init__(self, graph, session):
        self.graph, self.session, self.addresses = graph, session, {}

    def set_device_memory(self, memory, size):
        self.ballast = memory

    def get_tensor_shape(self, name):
        return shapes_for(self.graph, self.session, self.input.shape)[name]

    def set_optimization_profile_async(self, index, stream):
        return True

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def set_input_shape(self, name, shape):
        self.input = np.empty(shape, np.float32)
        return True

    def execute_async_v3(self, stream):
        started = time.perf_counter()
        driver("cuMemcpyDtoHAsync_v2", self.input.ctypes.data, self.addresses["image"], self.input.nbytes, stream)
        driver("cuStreamSynchronize", stream)
        self.outputs = self.session.run(None, {"image": self.input})
        for _ in range(50):  # keeps the stream busy, so that a read before synchronising gets the last batch's values
            driver("cuMemsetD8Async", self.ballast, 0, BALLAST_BYTES, stream)
        for tensor, values in zip(self.session.get_outputs(), self.outputs, strict=True):
            driver("cuMemcpyHtoDAsync_v2", self.addresses[tensor.name], values.ctypes.data, values.nbytes, stream)
        if self.profiler:
            self.profiler.report_layer_time("whole network", (time.perf_counter() - started) * 1000)
        return True


@contextmanager
def standin_on_real_cuda():
    listener = type("Listener", (), {})
    tensorrt = SimpleNamespace(
        __spec__=ModuleSpec("tensorrt", None),
        __version__="stand-in",
        **dict.fromkeys(("ILogger", "IProfiler", "IProgressMonitor"), listener),
        IExecutionContext=Context,
        ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED="user"),
        DataType=SimpleNamespace(FLOAT="float"),
        Runtime=lambda _: SimpleNamespace(deserialize_cuda_engine=Engine),
    )
    sys.modules["tensorrt"] = tensorrt
    try:
        runner = importlib.import_module("engine.runners.tensorrt.runner")
        with mock.patch.object(runner, "build_plan", lambda *given: derive_graph(*given[:2]).SerializeToString()):
            yield
    finally:
        for name in BOUND_TO_IT:
            if not name.startswith("pycuda"):
                sys.modules.pop(name, None)
