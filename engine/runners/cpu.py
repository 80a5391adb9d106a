"""The CPU back end: ONNX Runtime."""

import json
import platform
import tempfile
import threading
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from engine.errors import BackendError
from engine.runners.base import CLOSED, INPUT_NAME, Outputs, Runner, joined
from engine.runtime.cores import share_out, usable_cores
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace, timed


class CpuRunner(Runner):
    """Each view of a batch is run whole on one core.

    The runtime's own threads split every layer and spin until all have finished it, so they stall whenever one of them
    loses its core to a decoder. They are used only for a caller that is alone, with fewer views than cores.
    """

    backend = Backend.CPU
    device = f"ONNX Runtime {onnxruntime.__version__}, {usable_cores()} {platform.machine()} cores"

    def __init__(self, graph: bytes, precision: Precision = Precision.FP32) -> None:
        self._graph, self.precision, self.size_bytes = graph, precision, len(graph)
        self._sessions = {1: self._start(1)}  # by their number of threads
        self._splitting = threading.Lock()
        sides = self._sessions[1].get_inputs()[0].shape[1:]
        self.input_shape = tuple(side if isinstance(side, int) else None for side in sides)
        self._names = [output.name for output in self._sessions[1].get_outputs()]

    def _run(self, batch: np.ndarray, trace: Trace, alone: bool) -> Outputs:
        with timed("copy_in", trace):
            batch = np.ascontiguousarray(batch)
        with timed("compute", trace):
            if alone and 2 * len(batch) <= (cores := usable_cores()) and self._splitting.acquire(blocking=False):
                try:
                    parts = [self._run_on(cores, batch)]
                finally:
                    self._splitting.release()
            else:
                # A few crops at a time share the reading of the weights. Two parts a core keep the cores level.
                parts = share_out(partial(self._run_on, 1), np.array_split(batch, min(len(batch), 2 * usable_cores())))
        with timed("copy_out", trace):
            return joined(parts)

    def _run_on(self, threads: int, batch: np.ndarray) -> Outputs:
        if self.closed:
            raise BackendError(CLOSED)
        session = self._sessions.get(threads) or self._sessions.setdefault(threads, self._start(threads))
        return dict(zip(self._names, session.run(self._names, {INPUT_NAME: batch}), strict=True))

    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        with tempfile.TemporaryDirectory() as folder:
            session = self._start(min(usable_cores(), len(batch)), profile=Path(folder, "layers"))
            for _ in range(runs):
                session.run(None, {INPUT_NAME: batch})
            events = json.loads(Path(session.end_profiling()).read_bytes())
        times = defaultdict(list)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                name = event["name"].removesuffix("_kernel_time").removesuffix("_nchwc").removesuffix("_output_0")
                times[f"{event['args']['op_name']} {name}"].append(event["dur"] / 1000)
        return times

    def _release(self) -> None:
        self._sessions.clear()

    def _start(self, threads: int, profile: Path | None = None) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, threads
        options.enable_profiling, options.profile_file_prefix = bool(profile), str(profile)
        # Its threads would go on spinning after a run, on the cores that the next frame's preprocessing needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # a block planned for each batch length is larger, and no faster
        try:
            return onnxruntime.InferenceSession(self._graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            cause = " ".join(str(error).split())
            raise BackendError(f"ONNX Runtime cannot load the network ({cause}); upgrade onnxruntime") from error
