"""A bundle's network in the precision that a back end is to compute in."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from engine.bundle import Network
from engine.graphs.folding import fold_norms, unshare_weights
from engine.graphs.int8 import int8_graph
from engine.runtime.precisions import Precision

# A stored weight `w` is the float16 initializer `w.half` and a Cast from it.
HALF_SUFFIX = ".half"
# A sum over a whole feature map can pass 65504, the largest float16, where no single value does.
SUMMING_OPERATORS = ["GlobalAveragePool", "ReduceMean", "ReduceSum"]


def derive_graph(network: Network, precision: Precision) -> onnx.ModelProto:
    """Inputs and outputs stay float32 in every precision."""
    model = plain_graph(network.graph)
    if precision is Precision.INT8:
        return int8_graph(model, network.require_int8_ranges(), network.preprocessing)
    if precision is Precision.FP16:
        model = convert_float_to_float16(model, keep_io_types=True, op_block_list=SUMMING_OPERATORS)
        OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)
    return model


def plain_graph(network: bytes) -> onnx.ModelProto:
    """The FP32 graph, from which the others are made."""
    return unshare_weights(fold_norms(float_graph(network)))


def float_graph(network: bytes) -> onnx.ModelProto:
    """Plain float32 weights, as TensorRT's parser wants them for a convolution."""
    model = onnx.load_from_string(network)
    graph = model.graph
    for cast in [node for node in graph.node if node.op_type == "Cast" and node.input[0].endswith(HALF_SUFFIX)]:
        graph.node.remove(cast)
    for tensor in graph.initializer:
        if tensor.name.endswith(HALF_SUFFIX):
            widened = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(widened, tensor.name.removesuffix(HALF_SUFFIX)))
    return model
