"""Picking a back end and a precision."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path

from engine.bundle import Bundle, Network
from engine.errors import BackendError
from engine.runners.base import Runner
from engine.runners.cpu import CpuRunner
from engine.runners.tensorrt.gpu import Gpu, missing_package
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Backend, Precision

JETSON_RELEASE = "etc/nv_tegra_release"
USUAL_PRECISION = {Backend.CPU: Precision.FP32, Backend.TENSORRT: Precision.FP16}

log = logging.getLogger(__name__)


def open_runners(
    bundle: Bundle, backend: Backend = Backend.AUTO, precision: Precision | None = None, rebuild: bool = False
) -> dict[str, Runner]:
    """One for each of the bundle's networks, by role, and all on one back end.

    AUTO is TensorRT where that works, and otherwise the CPU, with the reason in the log and on the runners.
    """
    for network in bundle.networks.values() if precision is Precision.INT8 else ():
        network.require_int8_ranges()
    if backend is Backend.CPU:
        return _open_all(bundle, backend, precision, rebuild)
    try:
        return _open_all(bundle, Backend.TENSORRT, precision, rebuild)
    except BackendError as error:
        if backend is Backend.TENSORRT:
            raise
        reason = str(error)
    log.log(logging.WARNING if tensorrt_expected() else logging.DEBUG, "running on the CPU: %s", reason)
    runners = _open_all(bundle, Backend.CPU, precision, rebuild)
    for runner in runners.values():
        runner.fallback_reason = reason
    return runners


def open_runner(network: Network, backend: Backend, precision: Precision, rebuild: bool = False) -> Runner:
    """On the CPU or on TensorRT, and nowhere else."""
    if backend is Backend.CPU:
        return _open_cpu(network, precision)
    gpu = Gpu()
    try:
        from engine.runners.tensorrt.runner import TensorRtRunner  # imports TensorRT, which is safe only from here on

        return TensorRtRunner(gpu, network, precision, rebuild)
    except BaseException:
        gpu.close()
        raise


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
    return CacheFile.of("precision", *(net.checksum_in(Precision.INT8) for net in bundle.networks.values()), device)


def _open_all(bundle: Bundle, backend: Backend, precision: Precision | None, rebuild: bool) -> dict[str, Runner]:
    if precision is None:
        preferred = _preference(bundle, CpuRunner.device if backend is Backend.CPU else gpu_device()).read()
        precision = Precision(preferred.decode()) if preferred else USUAL_PRECISION[backend]
    with ExitStack() as opened:
        runners = {
            role: opened.enter_context(open_runner(network, backend, precision, rebuild))
            for role, network in bundle.networks.items()
        }
        opened.pop_all()
    return runners


def _open_cpu(network: Network, precision: Precision) -> Runner:
    if precision is Precision.FP32:
        return CpuRunner(network.graph)
    from engine.graphs.precision import derive_graph  # onnx is slow to import, and the usual start has no use for it

    return CpuRunner(derive_graph(network, precision).SerializeToString(), precision)
