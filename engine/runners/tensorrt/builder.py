"""Network to engine plan. Runs on the CUDA thread."""

import threading
from typing import Any

import tensorrt as trt

from engine.bundle import Network
from engine.errors import BackendError
from engine.runners.base import INPUT_NAME
from engine.runners.tensorrt.listeners import LOGGER, BuildMonitor
from engine.runners.tensorrt.shapes import ranges_for
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Precision
from engine.runtime.progress import progress_display

WORKSPACE_BYTES = 512 << 20  # a Jetson's GPU shares its 4 GB or more with everything else


def build_plan(stored: Network, precision: Precision, device: str, cancelled: threading.Event) -> bytes:
    builder = LOGGER.create(trt.Builder)
    config = LOGGER.require(builder.create_builder_config(), "configure a build")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    graph, flags = _set_precision(config, stored, precision)
    network = LOGGER.require(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, LOGGER)  # it owns the weights, so it has to outlive the build
    if not parser.parse(graph):
        reasons = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise BackendError(f"TensorRT could not parse the network: {' '.join(reasons.split())}")
    for shapes in ranges_for(stored):
        profile = builder.create_optimization_profile()
        profile.set_shape(INPUT_NAME, *(trt.Dims(list(shape)) for shape in shapes))
        LOGGER.require(config.add_optimization_profile(profile) >= 0, "take a range of shapes")

    timings_file = CacheFile.of("timings", device)
    _attach_timings(config, timings_file)
    with progress_display() as display:
        config.progress_monitor = BuildMonitor(display, cancelled)
        plan = LOGGER.require(builder.build_serialized_network(network, config), f"build the {precision} engine")
    timings_file.write(bytes(LOGGER.require(config.get_timing_cache().serialize(), "save its timings")))
    return bytes(plan)


def _set_precision(config: Any, stored: Network, precision: Precision) -> tuple[bytes, int]:
    """The graph to parse and the network's flags. TensorRT 10 takes precision from flags, 11 from the graph's types."""
    from engine.graphs.precision import derive_graph  # onnx is slow to import, and a cached engine has no use for it

    if precision is Precision.FP32:
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and only as exact as FP16
    if not hasattr(trt.BuilderFlag, "FP16"):
        strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        return derive_graph(stored, precision).SerializeToString(), strongly_typed
    if precision is not Precision.FP32:
        config.set_flag(trt.BuilderFlag.FP16)  # under INT8 too, for the layers that stay in float
    if precision is Precision.INT8:
        config.set_flag(trt.BuilderFlag.INT8)
    return derive_graph(stored, Precision.FP32 if precision is Precision.FP16 else precision).SerializeToString(), 0


def _attach_timings(config: Any, stored: CacheFile) -> None:
    """Kernel timings from earlier builds, if TensorRT takes them. The config keeps the cache alive."""
    timings = config.create_timing_cache(stored.read() or b"")
    if timings is None or not config.set_timing_cache(timings, ignore_mismatch=False):
        timings = LOGGER.require(config.create_timing_cache(b""), "start a timing cache")
        LOGGER.require(config.set_timing_cache(timings, ignore_mismatch=False), "start a timing cache")
