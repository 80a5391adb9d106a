"""The TensorRT runner: finds or builds an engine, proves it, and runs it."""

import logging

import numpy as np

from engine.bundle import Bundle
from engine.errors import BackendError
from engine.runners.base import Outputs, Runner
from engine.runners.reference import check_reference
from engine.runners.tensorrt.builder import OPTIONS, build_plan
from engine.runners.tensorrt.gpu import Gpu, Held
from engine.runners.tensorrt.session import Session
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace

BUILD_DEADLINE_S = 3600.0

log = logging.getLogger(__name__)


class TensorRtRunner(Runner):
    """Takes `gpu` over. Its caller waits without the GIL, so other threads preprocess the next frame meanwhile."""

    backend = Backend.TENSORRT

    def __init__(self, gpu: Gpu, bundle: Bundle, precision: Precision, rebuild: bool = False) -> None:
        self._gpu, self.device, self.precision = gpu, gpu.device, precision
        self.input_shape = bundle.preprocessing.new_batch(0).shape[1:]
        stored = CacheFile.of("engine", bundle.graph_checksum(precision), precision, gpu.device, OPTIONS)
        if not rebuild and (plan := stored.read()):
            try:
                self._load(plan, bundle)
                log.info("using the %s engine %s", precision, stored.path)
                return
            except BackendError as error:
                log.warning("the cached engine will be built again: %s", error)
        log.info("building the %s engine for %s; this can take some minutes, once", precision, gpu.device)
        plan = gpu.call(lambda _: build_plan(bundle, precision, gpu.device, gpu.closing), BUILD_DEADLINE_S)
        self._load(plan, bundle)
        stored.write(plan)
        log.info("built the %s engine %s", precision, stored.path)

    def _load(self, plan: bytes, bundle: Bundle) -> None:
        def start(held: Held) -> int:
            held.clear()
            held["session"] = Session(plan)
            return held["session"].memory_bytes

        self.size_bytes, self.gpu_memory_bytes = len(plan), self._gpu.call(start)
        check_reference(self, bundle)

    def _run(self, batch: np.ndarray, trace: Trace, alone: bool) -> Outputs:
        return self._gpu.call(lambda held: held["session"].run(batch, trace))

    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        return self._gpu.call(lambda held: held["session"].time_layers(batch, runs))

    def _release(self) -> None:
        self._gpu.close()
