"""A strict stand-in for the part of TensorRT that we use, which computes through ONNX Runtime.

It has no name that we do not use, and test_tensorrt_contract.py holds each name and signature here to NVIDIA's
bindings. So code that runs against this makes only calls that the real ones take.
"""

import enum
import json
import os
import time

import numpy as np
import onnx
import onnxruntime
from pycuda.driver import _allocations
from standin_rules import Resource, calls, checked, demand, fault

from engine.graphs.rules import broken_rules
from tests.support.graph_shapes import shapes_for

__version__ = os.environ["STANDIN_TENSORRT"]
_STRONG = __version__.startswith("11.")
demand(calls["init"], "TensorRT was imported before CUDA was known to work")
if fault("no libraries"):
    raise ImportError("libnvinfer.so.10: cannot open shared object file")

BuilderFlag = enum.Enum("BuilderFlag", ["TF32"] if _STRONG else ["FP16", "INT8", "TF32"])
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 0 if _STRONG else 1})
MemoryPoolType = enum.Enum("MemoryPoolType", ["WORKSPACE"])
ExecutionContextAllocationStrategy = enum.Enum("ExecutionContextAllocationStrategy", ["STATIC", "USER_MANAGED"])
DataType = enum.Enum("DataType", ["FLOAT", "HALF"])


class ILogger:
    Severity = enum.Enum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING"])

    def __init__(self):
        self._constructed = True

    def log(self, severity: Severity, msg: str):
        raise NotImplementedError


class IProgressMonitor:
    def __init__(self):
        self._constructed = True

    def phase_start(self, phase_name: str, parent_phase: str, num_steps: int):
        raise NotImplementedError

    def step_complete(self, phase_name: str, step: int) -> "bool":
        raise NotImplementedError

    def phase_finish(self, phase_name: str):
        raise NotImplementedError


class IProfiler:
    def __init__(self):
        self._constructed = True

    def report_layer_time(self, layer_name: str, ms: float):
        raise NotImplementedError


class _Bound(Resource):
    def __setattr__(self, name, value):
        demand(name[0] == "_" or hasattr(type(self), name), f"{type(self).__name__} has no {name}")
        demand(name[0] == "_" or value._constructed, f"the base constructor of the {name} was not called")
        super().__setattr__(name, value)

    def _fail(self, reason, outcome=None):
        self._logger.log(ILogger.Severity.ERROR, reason)
        return outcome


class Dims:
    def __init__(self, shape: list):
        demand(isinstance(shape, list), "Dims takes a list")
        self._shape = tuple(shape)

    def __getitem__(self, arg0: slice) -> "tuple":
        return self._shape[arg0]


class IHostMemory(bytearray):
    pass


class ITimingCache(_Bound):
    @checked
    def serialize(self) -> "IHostMemory":
        return IHostMemory(self._content)


class IOptimizationProfile(_Bound):
    @checked
    def set_shape(self, input: str, min: Dims, opt: Dims, max: Dims):
        demand(_in_order(min[0:], opt[0:], max[0:]), "a profile is out of order")
        self._range = {"input": input, "least": min[0:], "most": max[0:]}


def _in_order(*shapes):
    return all(list(sides) == sorted(sides) for sides in zip(*shapes, strict=True))


class INetworkDefinition(_Bound):
    pass


class ParserError:
    def desc(self) -> "str":
        return self._description


class OnnxParser(_Bound):
    @checked
    def __init__(self, network: INetworkDefinition, logger: ILogger):
        self._network = network

    @checked
    def parse(self, model: bytes) -> "bool":
        self._errors = ["No importer registered for op: Wavelet"] if fault("parser") else []
        self._errors += broken_rules(onnx.load_from_string(model))
        self._network._graph = model
        return not self._errors

    @property
    def num_errors(self):
        return len(self._errors)

    @checked
    def get_error(self, index: int):
        error = ParserError()
        error._description = self._errors[index]
        return error

    def __del__(self):
        self._network._graph = None  # the real parser owns the weights
        super().__del__()


class IBuilderConfig(_Bound):
    progress_monitor = None

    @checked
    def set_flag(self, flag: BuilderFlag):
        self._flags.add(flag.name)

    @checked
    def clear_flag(self, flag: BuilderFlag):
        self._flags.discard(flag.name)

    @checked
    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int):
        demand(pool_size > 0, "no workspace")

    @checked
    def add_optimization_profile(self, profile: IOptimizationProfile) -> "int":
        self._profiles.append(profile._range)
        return len(self._profiles) - 1

    @checked
    def create_timing_cache(self, serialized_timing_cache: bytes) -> "ITimingCache":
        cache = ITimingCache()
        cache._content = serialized_timing_cache
        return cache

    @checked
    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> "bool":
        if cache._content and fault("foreign timings"):
            return self._fail("the timing cache is from another device", False)
        self._timings = cache
        return True

    @checked
    def get_timing_cache(self) -> "ITimingCache":
        return self._timings


class Builder(_Bound):
    @checked
    def __init__(self, logger: ILogger):
        self._logger = logger
        if fault("no builder"):
            self._fail("CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    @checked
    def create_network(self, flags: int = 0) -> "INetworkDefinition":
        network = INetworkDefinition()
        network._strong = _STRONG or bool(flags & 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        return network

    @checked
    def create_builder_config(self) -> "IBuilderConfig":
        config = IBuilderConfig()
        config._logger, config._flags, config._profiles = self._logger, {"TF32"}, []
        return config

    @checked
    def create_optimization_profile(self) -> "IOptimizationProfile":
        return IOptimizationProfile()

    @checked
    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> "IHostMemory":
        demand(network._graph, "the parser was freed before the build")
        demand(config._profiles, "a free batch size needs a profile")
        graph = onnx.load_from_string(network._graph).graph
        fixed = [side.dim_value for side in graph.input[0].type.tensor_type.shape.dim]
        for shape in (profile[end] for profile in config._profiles for end in ("least", "most")):
            demand(all(own in (0, side) for own, side in zip(fixed, shape, strict=True)), "a fixed side was changed")
        quantised = any(node.op_type == "QuantizeLinear" for node in graph.node)
        half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in graph.initializer)
        demand(network._strong or quantised == ("INT8" in config._flags), "Q/DQ and the INT8 flag go together")
        demand(not network._strong or config._flags <= {"TF32"}, "a strongly typed network takes no precision flags")
        precision = "int8" if quantised else "fp16" if half or "FP16" in config._flags else "fp32"
        calls[f"built {precision}"] += 1
        calls["built with timings"] += bool(config._timings._content)
        config.progress_monitor.phase_start("Building engine", None, 2)
        for step in range(600 if fault("slow build") else 2):
            time.sleep(0.05 * fault("slow build"))
            if not config.progress_monitor.step_complete("Building engine", step):
                return self._fail("the build was cancelled")
        config.progress_monitor.phase_finish("Building engine")
        if fault("build"):
            return self._fail("Could not find any implementation for node")
        config._timings._content += b"timed"
        wrong = fault("wrong engine") or fault(f"wrong {precision}")
        wrong = [wrong or fault(f"wrong profile {index}") for index in range(len(config._profiles))]
        header = {"version": __version__, "profiles": config._profiles, "wrong": wrong, "slow": not quantised}
        return IHostMemory(json.dumps(header).encode() + b"\n" + network._graph)


class Runtime(_Bound):
    @checked
    def __init__(self, logger: ILogger):
        self._logger = logger

    @checked
    def deserialize_cuda_engine(self, serialized_engine: bytes) -> "ICudaEngine":
        header, _, graph = serialized_engine.partition(b"\n")
        if not header.startswith(b"{") or json.loads(header)["version"] != __version__:
            return self._fail("The engine plan file is not compatible with this version of TensorRT")
        engine = ICudaEngine()
        engine._runtime, engine._logger, engine._header = self, self._logger, json.loads(header)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its idle threads would spin
        engine._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        engine._graph = graph
        engine._tensors = {io.name: io for io in (*engine._session.get_inputs(), *engine._session.get_outputs())}
        return engine


class ICudaEngine(_Bound):
    @property
    def num_io_tensors(self):
        return len(self._tensors)

    @property
    def device_memory_size_v2(self):
        return max(int(np.prod(profile["most"])) for profile in self._header["profiles"])

    @checked
    def get_tensor_name(self, index: int) -> "str":
        return list(self._tensors)[index]

    @checked
    def get_tensor_dtype(self, name: str) -> "DataType":
        return DataType.FLOAT if self._tensors[name].type == "tensor(float)" else DataType.HALF

    @checked
    def create_execution_context(self, strategy: ExecutionContextAllocationStrategy) -> "IExecutionContext":
        context = IExecutionContext()
        context._engine, context._logger, context._addresses = self, self._logger, {}
        context._profile, context._shape = self._header["profiles"][0], None
        context._memory = 0 if strategy is ExecutionContextAllocationStrategy.USER_MANAGED else None
        return context


class IExecutionContext(_Bound):
    profiler = None

    @checked
    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> "bool":
        self._profile, self._shape = self._engine._header["profiles"][profile_index], None
        return stream_handle in _allocations

    @checked
    def set_input_shape(self, name: str, shape: tuple) -> "bool":
        fits = name == self._profile["input"] and _in_order(self._profile["least"], shape, self._profile["most"])
        demand(fits, "wrong size: outside the profile")
        self._shape = shape
        return True

    @checked
    def get_tensor_shape(self, name: str) -> "Dims":
        demand(self._shape, "a shape was asked for before the input's was set")
        return Dims(list(shapes_for(self._engine._graph, self._engine._session, self._shape)[name]))

    @checked
    def set_device_memory(self, memory: int, size: int):
        demand(self._memory is not None, "this context has memory of its own")
        fits = memory in _allocations and self._engine.device_memory_size_v2 <= size <= len(_allocations[memory]._bytes)
        demand(fits, "wrong size: too little memory for the activations")
        self._memory = memory

    @checked
    def set_tensor_address(self, name: str, memory: int) -> "bool":
        demand(name in self._engine._tensors and memory in _allocations, f"{name} was bound to no device memory")
        self._addresses[name] = memory
        return True

    @checked
    def execute_async_v3(self, stream_handle: int) -> "bool":
        demand(stream_handle in _allocations, "the default stream was used")
        demand(self._shape, "the input's shape was not set")
        demand(self._memory is None or self._memory in _allocations, "the context has no memory for its activations")
        for name in self._engine._tensors:
            demand(self._addresses.get(name) in _allocations, f"unbound tensor {name}")
        if fault("execute"):
            return self._fail("Cask convolution execution", False)
        calls["large input"] += self._is_large()
        _allocations[stream_handle]._queue.append(self._compute)
        return True

    def _is_large(self):
        """As a test's photo is, and no check at a start."""
        return min(self._shape[2:]) >= 480

    def _compute(self):
        session, header = self._engine._session, self._engine._header
        image = _allocations[self._addresses[self._profile["input"]]]
        demand(image._written == 4 * np.prod(self._shape), "wrong size: the input is not as long as its shape")
        batch = image._bytes[: image._written].view(np.float32).reshape(self._shape)
        started, is_wrong = time.perf_counter(), header["wrong"][header["profiles"].index(self._profile)]
        outputs = session.run(None, {self._profile["input"]: batch[:, ::-1].copy() if is_wrong else batch})
        time.sleep(0.3 * (fault("fast int8") and header["slow"] and self._is_large()))
        for tensor, values in zip(session.get_outputs(), outputs, strict=True):
            memory = _allocations[self._addresses[tensor.name]]
            demand(values.nbytes <= len(memory._bytes), f"wrong size: {tensor.name} overruns its buffer")
            memory._bytes[: values.nbytes], memory._written = values.reshape(-1).view(np.uint8), values.nbytes
        if self.profiler:
            self.profiler.report_layer_time("whole network", (time.perf_counter() - started) * 1000)
