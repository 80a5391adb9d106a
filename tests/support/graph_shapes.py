"""The shapes of a graph's input and outputs, which TensorRT knows before it runs the graph."""

import numpy as np

_known = {}


def shapes_for(graph, session, input_shape):
    """From a run, because ONNX's shape inference gives up at the detector's Resize."""
    if (key := (hash(graph), input_shape)) not in _known:
        outputs = session.run(None, {(name := session.get_inputs()[0].name): np.zeros(input_shape, np.float32)})
        named = zip(session.get_outputs(), outputs, strict=True)
        _known[key] = {name: input_shape} | {tensor.name: values.shape for tensor, values in named}
    return _known[key]
