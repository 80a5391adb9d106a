"""A bundle's network in the precision that a back end is to compute in."""

import numpy as np
import onnx
from onnx import numpy_helper

# A stored weight `w` is the float16 initializer `w.half` and a Cast from it.
HALF_SUFFIX = ".half"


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
