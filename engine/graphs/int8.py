"""INT8 as explicit Quantize/Dequantize pairs, in the one form that TensorRT takes."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from engine.graphs.folding import drop_unused
from engine.preprocessing.inputs import Preprocessing
from engine.runners.base import INPUT_NAME

QUANTISED_OPERATORS = ["Conv", "Gemm"]
# ONNX Runtime's defaults give zero points and int32 biases, both of which TensorRT's parser refuses.
TENSORRT_FORM = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "AddQDQPairToWeight": True,
    "DedicatedQDQPair": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": QUANTISED_OPERATORS,
}


class OneBatch(CalibrationDataReader):
    def __init__(self, batch: np.ndarray) -> None:
        self._left = [{INPUT_NAME: batch}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self._left.pop() if self._left else None


def quantisable_layers(model: onnx.ModelProto) -> dict[str, str]:
    """Each layer's name, with the name of the activation that it reads."""
    return {node.name: node.input[0] for node in model.graph.node if node.op_type in QUANTISED_OPERATORS}


def int8_graph(folded: onnx.ModelProto, ranges: dict[str, float], preprocessing: Preprocessing) -> onnx.ModelProto:
    """Quantise the layers named in `ranges`, which gives the largest input that each is to tell apart."""
    inputs = quantisable_layers(folded)
    overrides = {
        inputs[layer]: [{"scale": np.array(largest / 127, np.float32), "zero_point": np.array(0, np.int8)}]
        for layer, largest in ranges.items()
    }
    # The quantiser insists on seeing an input, though the overrides replace all that it learns from it.
    blank = OneBatch(np.zeros_like(preprocessing.new_batch(1)))
    add_pre_process_metadata(folded)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(folded, source := Path(folder, "float.onnx"))
        quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            blank,
            quant_format=QuantFormat.QDQ,
            op_types_to_quantize=QUANTISED_OPERATORS,
            nodes_to_quantize=list(ranges),
            per_channel=True,
            activation_type=QuantType.QInt8,
            weight_type=QuantType.QInt8,
            extra_options={**TENSORRT_FORM, "TensorQuantOverrides": overrides},
        )
        return quantised_only_in(onnx.load(target), ranges)


def quantised_only_in(quantised: onnx.ModelProto, layers: Collection[str]) -> onnx.ModelProto:
    """A copy in which every other node reads floats again.

    The quantiser also rounds a tensor for its other readers, such as a residual sum or a layer left in float.
    """
    model = onnx.ModelProto()
    model.CopyFrom(quantised)
    nodes = model.graph.node
    rounded = {node.output[0]: node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}
    originals = {node.output[0]: rounded[node.input[0]] for node in nodes if node.op_type == "DequantizeLinear"}
    for node in nodes:
        if node.name not in layers:
            node.input[:] = [originals.get(name, name) for name in node.input]
    return drop_unused(model)
