"""A stored network's last layer, which turns its features into logits."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from engine.errors import BundleError
from engine.graphs.precision import HALF_SUFFIX

WEIGHT, BIAS = "classifier.weight" + HALF_SUFFIX, "classifier.bias"


class Head(NamedTuple):
    weight: np.ndarray  # classes x features
    bias: np.ndarray

    @classmethod
    def of(cls, network: bytes) -> "Head":
        stored = {tensor.name: tensor for tensor in onnx.load_from_string(network).graph.initializer}
        if not {WEIGHT, BIAS} <= set(stored):
            raise BundleError("this bundle's network has no last layer to refit; give one made by `edge train`")
        return cls(*(numpy_helper.to_array(stored[name]).astype(np.float32) for name in (WEIGHT, BIAS)))

    def logits(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias

    def put_into(self, network: bytes) -> bytes:
        model = onnx.load_from_string(network)
        values = {WEIGHT: self.weight.astype(np.float16), BIAS: self.bias.astype(np.float32)}
        for tensor in model.graph.initializer:
            if tensor.name in values:
                tensor.CopyFrom(numpy_helper.from_array(values[tensor.name], tensor.name))
        (logits,) = (output for output in model.graph.output if output.name == "logits")
        logits.type.tensor_type.shape.dim[1].dim_value = len(self.bias)
        return model.SerializeToString()
