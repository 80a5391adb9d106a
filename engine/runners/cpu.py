"""The CPU back end: ONNX Runtime."""

import numpy as np
import onnxruntime

from engine.runners.base import INPUT_NAME, Outputs, Runner


class CpuRunner(Runner):
    backend = "onnxruntime"

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.input_shape = tuple(self._session.get_inputs()[0].shape[1:])

    def _run(self, batch: np.ndarray) -> Outputs:
        return Outputs(*self._session.run(Outputs._fields, {INPUT_NAME: batch}))

    def close(self) -> None:
        self._session = None
