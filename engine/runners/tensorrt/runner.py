"""The TensorRT runner: finds or builds a network's engine, proves it, and runs it."""

import logging
from functools import partial

import numpy as np

from engine.bundle import Network
from engine.errors import BackendError
from engine.runners.base import Outputs, Runner, joined
from engine.runners.reference import check_reference
from engine.runners.tensorrt.builder import WORKSPACE_BYTES, build_plan
from engine.runners.tensorrt.gpu import Gpu, Held
from engine.runners.tensorrt.session import Session
from engine.runners.tensorrt.shapes import range_of, ranges_for
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace

BUILD_DEADLINE_S = 3600.0

log = logging.getLogger(__name__)


class TensorRtRunner(Runner):
    """Takes `gpu` over. Its caller waits without the GIL, so other threads preprocess the next frame meanwhile."""

    backend = Backend.TENSORRT

    def __init__(self, gpu: Gpu, network: Network, precision: Precision, rebuild: bool = False) -> None:
        self._gpu, self.device, self.precision = gpu, gpu.device, precision
        self._ranges, side = ranges_for(network), None if network.is_detector else network.preprocessing.size
        self.input_shape = (3, side, side)
        options = self._ranges, WORKSPACE_BYTES
        stored = CacheFile.of("engine", network.checksum_in(precision), precision, gpu.device, options)
        name = f"{precision} engine of the {'detector' if network.is_detector else network.architecture + ' network'}"
        if not rebuild and (plan := stored.read()):
            try:
                self._load(plan, network)
                log.info("using the %s, %s", name, stored.path)
                return
            except BackendError as error:
                log.warning("the cached engine will be built again: %s", error)
        log.info("building the %s for %s; this can take some minutes, once", name, gpu.device)
        plan = gpu.call(lambda _: build_plan(network, precision, gpu.device, gpu.closing), BUILD_DEADLINE_S)
        self._load(plan, network)
        stored.write(plan)
        log.info("built the %s, %s", name, stored.path)

    def _load(self, plan: bytes, network: Network) -> None:
        def start(held: Held) -> int:
            held.clear()
            held["session"] = Session(plan, self._ranges)
            return held["session"].memory_bytes

        self.size_bytes, self.gpu_memory_bytes = len(plan), self._gpu.call(start)
        if not network.is_detector:
            check_reference(self, network)
            return
        # Each profile has kernels of its own, and the reference views by themselves would all go to the first.
        for profile, shapes in enumerate(self._ranges):
            if shapes.holds(network.preprocessing.new_batch(1).shape):
                check_reference(self, network, partial(self._run_in, profile))

    def _run(self, batch: np.ndarray, trace: Trace, alone: bool) -> Outputs:
        return self._run_in(self._profile_for(batch), batch, trace)

    def _run_in(self, profile: int, batch: np.ndarray, trace: Trace = None) -> Outputs:
        def run(held: Held) -> Outputs:
            return joined([held["session"].run(batch[at : at + most], profile, trace) for at in starts])

        starts = range(0, len(batch), most := self._ranges[profile].most[0])
        return self._gpu.call(run)

    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        profile = range_of(batch.shape, self._ranges)
        return self._gpu.call(lambda held: held["session"].time_layers(batch, profile, runs))

    def _profile_for(self, batch: np.ndarray) -> int:
        """A detector takes one view at a time."""
        return range_of((min(len(batch), self._ranges[-1].most[0]), *batch.shape[1:]), self._ranges)

    def _release(self) -> None:
        self._gpu.close()
