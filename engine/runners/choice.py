"""Picking a back end and a precision."""

import logging
from contextlib import closing
from pathlib import Path

from engine.bundle import Bundle
from engine.errors import BackendError
from engine.runners.base import Runner
from engine.runners.cpu import CpuRunner
from engine.runners.tensorrt.gpu import Gpu, missing_package
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Backend, Precision

JETSON_RELEASE = "etc/nv_tegra_release"
USUAL_PRECISION = {Backend.CPU: Precision.FP32, Backend.TENSORRT: Precision.FP16}

log = logging.getLogger(__name__)


def open_runner(
    bundle: Bundle, backend: Backend = Backend.AUTO, precision: Precision | None = None, rebuild: bool = False
) -> Runner:
    """AUTO is TensorRT where that works, and otherwise the CPU, with the reason in the log and on the runner."""
    if precision is Precision.INT8:
        bundle.require_int8_ranges()
    if backend is Backend.CPU:
        return _open_cpu(bundle, precision)
    try:
        return _open_tensorrt(bundle, precision, rebuild)
    except BackendError as error:
        if backend is Backend.TENSORRT:
            raise
        reason = str(error)
    log.log(logging.WARNING if tensorrt_expected() else logging.DEBUG, "running on the CPU: %s", reason)
    runner = _open_cpu(bundle, precision)
    runner.fallback_reason = reason
    return runner


def tensorrt_expected() -> bool:
    """Whether running on the CPU here is a fault."""
    return Path("/", JETSON_RELEASE).exists() or not missing_package()


def gpu_device() -> str:
    """What a TensorRT runner's `device` would be. Raises BackendError if CUDA or TensorRT does not work."""
    with closing(Gpu()) as gpu:
        return gpu.device


def prefer(bundle: Bundle, device: str, precision: Precision) -> None:
    """Make a precision the default for this bundle on this device, after it was measured there."""
    _preference(bundle, device).write(precision.value.encode())


def _preference(bundle: Bundle, device: str) -> CacheFile:
    return CacheFile.of("precision", bundle.graph_checksum(Precision.INT8), device)


def _default_precision(bundle: Bundle, backend: Backend, device: str) -> Precision:
    preferred = _preference(bundle, device).read()
    return Precision(preferred.decode()) if preferred else USUAL_PRECISION[backend]


def _open_cpu(bundle: Bundle, precision: Precision | None) -> Runner:
    precision = precision or _default_precision(bundle, Backend.CPU, CpuRunner.device)
    if precision is Precision.FP32:
        return CpuRunner(bundle.network)
    from engine.graphs.precision import derive_graph  # onnx is slow to import, and the usual start has no use for it

    return CpuRunner(derive_graph(bundle, precision).SerializeToString(), precision)


def _open_tensorrt(bundle: Bundle, precision: Precision | None, rebuild: bool) -> Runner:
    gpu = Gpu()
    try:
        from engine.runners.tensorrt.runner import TensorRtRunner  # imports TensorRT, which is safe only from here on

        precision = precision or _default_precision(bundle, Backend.TENSORRT, gpu.device)
        return TensorRtRunner(gpu, bundle, precision, rebuild)
    except BaseException:
        gpu.close()
        raise
