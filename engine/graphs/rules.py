"""What TensorRT's ONNX parser accepts, checked without TensorRT.

The operators are a long-supported part of onnx-tensorrt's docs/operators.md; add to them from that list. The form of
quantisation is that of NvInfer.h.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper

from engine.errors import TeascoutError
from engine.graphs.folding import Weights, weights_of

OPSET = 17
OPERATORS = frozenset(
    """
    Abs Add And AveragePool BatchNormalization Cast Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose
    Cos CumSum DepthToSpace DequantizeLinear Div Einsum Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements
    Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization
    LeakyRelu Less Log MatMul Max MaxPool Min Mod Mul Neg Not Or PRelu Pad Pow QuantizeLinear Range Reciprocal ReduceL2
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize ScatterND Selu Shape Sigmoid Sign Sin Slice
    Softmax Softplus Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where
    """.split()
)
TYPES = frozenset(
    {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL}
)


def check_rules(model: onnx.ModelProto) -> None:
    if broken := list(broken_rules(model)):
        more = f" (and {len(broken) - 1} more)" * (len(broken) > 1)
        raise TeascoutError(f"TensorRT would refuse this graph: {broken[0]}{more}")


def broken_rules(model: onnx.ModelProto) -> Iterator[str]:
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version != OPSET:
            yield f"opset {opset.version} is not {OPSET}"
    try:
        onnx.checker.check_model(model)
        graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        yield f"it is not valid ONNX: {' '.join(str(error).split())}"
        return
    yield from _broken_type_rules(graph)
    constants = weights_of(model)
    producers = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        for problem in _broken_node_rules(node, constants, producers):
            yield f"{node.op_type} {node.name} {problem}"
    readers = Counter(node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm"))
    yield from (f"the weights {name} are shared by {count} layers" for name, count in readers.items() if count > 1)


def _broken_type_rules(graph: onnx.GraphProto) -> Iterator[str]:
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    for name, kind in (types | {tensor.name: tensor.data_type for tensor in graph.initializer}).items():
        if kind not in TYPES:
            yield f"{name} has the type {TensorProto.DataType.Name(kind)}"
    for value in graph.input:
        if not value.type.tensor_type.shape.dim[1].dim_value:
            yield f"{value.name} has a free number of channels"


def _broken_node_rules(node: onnx.NodeProto, constants: Weights, producers: dict[str, onnx.NodeProto]) -> Iterator[str]:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.domain not in ("", "ai.onnx") or node.op_type not in OPERATORS:
        yield "is not a supported operator"
    elif node.op_type == "MaxPool" and len(node.output) > 1:
        yield "has an indices output"
    elif node.op_type == "BatchNormalization" and attributes.get("training_mode"):
        yield "is in training mode"
    elif node.op_type in ("Conv", "Gemm"):
        weights = producers.get(node.input[1])
        if weights is not None and weights.op_type not in ("Constant", "DequantizeLinear"):
            yield "has weights that are computed"
        if any(name in producers and producers[name].op_type != "Constant" for name in node.input[2:]):
            yield "has a bias that is not a float constant"
    elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        yield from _broken_quantisation_rules(node, attributes.get("axis", 1), constants, producers)


def _broken_quantisation_rules(
    node: onnx.NodeProto, axis: int, constants: Weights, producers: dict[str, onnx.NodeProto]
) -> Iterator[str]:
    source, scale, zero_point = node.input[0], constants.get(node.input[1]), constants.get([*node.input, ""][2])
    if node.op_type == "DequantizeLinear":
        if source not in producers or producers[source].op_type != "QuantizeLinear":
            yield "does not follow a QuantizeLinear"
            return
        source = producers[source].input[0]
    if zero_point is None or zero_point.dtype != np.int8 or zero_point.any():
        yield "needs a constant int8 zero point of 0"
    if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
        yield "needs a constant, positive scale"
    elif scale.size > 1 and source not in constants:
        yield "has more than one scale for an activation"
    elif scale.size > 1 and axis != 0:
        yield "has scales along an axis other than the output channels"
