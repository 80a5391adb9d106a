"""The CPU back end: ONNX Runtime."""

import json
import platform
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnxruntime

from engine.cores import usable_cores
from engine.errors import BackendError
from engine.precisions import Backend, Precision
from engine.runners.base import INPUT_NAME, Outputs, Runner
from engine.trace import Trace, timed


class CpuRunner(Runner):
    backend = Backend.CPU
    device = f"ONNX Runtime {onnxruntime.__version__}, {usable_cores()} {platform.machine()} cores"

    def __init__(self, graph: bytes, precision: Precision = Precision.FP32) -> None:
        self._graph, self.precision, self.size_bytes = graph, precision, len(graph)
        self._session = self._start(onnxruntime.SessionOptions())
        self.input_shape = tuple(self._session.get_inputs()[0].shape[1:])

    def _run(self, batch: np.ndarray, trace: Trace) -> Outputs:
        with timed("copy_in", trace):
            inputs = {INPUT_NAME: np.ascontiguousarray(batch)}
        with timed("compute", trace):
            outputs = self._session.run(Outputs._fields, inputs)
        with timed("copy_out", trace):
            return Outputs(*outputs)

    def time_layers(self, batch: np.ndarray, runs: int) -> dict[str, list[float]]:
        with tempfile.TemporaryDirectory() as folder:
            options = onnxruntime.SessionOptions()
            options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "layers"))
            session = self._start(options)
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
        self._session = None

    def _start(self, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
        options.log_severity_level = 4
        # Left to itself it counts the board's cores, not those that we may use, and pins a thread to each.
        options.intra_op_num_threads = usable_cores()
        # Its threads would go on spinning after a run, on the cores that the next frame's preprocessing needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # a block planned for each batch length is larger, and no faster
        try:
            return onnxruntime.InferenceSession(self._graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            cause = " ".join(str(error).split())
            raise BackendError(f"ONNX Runtime cannot load the network ({cause}); upgrade onnxruntime") from error
