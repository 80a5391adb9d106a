"""Rewrites of a float graph that have to come before any rounding."""

from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

Weights = dict[str, np.ndarray]


def weights_of(model: onnx.ModelProto) -> Weights:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def fold_norms(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place. Convolutions keep their names, so INT8 ranges fitted on a laptop find their layers on any board."""
    graph = model.graph
    weights = weights_of(model)
    convolutions = {node.output[0]: node for node in graph.node if node.op_type == "Conv"}
    readers = Counter(name for node in graph.node for name in node.input)
    for norm in [node for node in graph.node if node.op_type == "BatchNormalization"]:
        conv = convolutions.get(norm.input[0])
        if conv is None or readers[norm.input[0]] > 1:
            continue
        scale, shift, mean, variance = (weights[name] for name in norm.input[1:])
        gain = scale / np.sqrt(variance + next((field.f for field in norm.attribute if field.name == "epsilon"), 1e-5))
        bias = weights[conv.input[2]] if len(conv.input) > 2 else 0
        folded = {
            f"{conv.name}.weight": weights[conv.input[1]] * gain[:, None, None, None],
            f"{conv.name}.bias": (bias - mean) * gain + shift,
        }
        graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in folded.items())
        conv.input[1:], conv.output[0] = list(folded), norm.output[0]
        graph.node.remove(norm)
    return drop_unused(model)


def unshare_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place: a layer that runs twice, as in CBAM, gets a copy of its weights for the second time.

    TensorRT 10.16 is reported to fail an FP16 build when it casts one constant for two layers.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    taken = set()
    for node in model.graph.node:
        for position, name in enumerate(node.input):
            if name in taken and name in weights:
                copy = model.graph.initializer.add()
                copy.CopyFrom(weights[name])
                copy.name = node.input[position] = f"{node.name}/{name}"
            taken.add(name)
    return model


def drop_unused(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place: remove the nodes and weights that no output depends on."""
    graph = model.graph
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
    del graph.value_info[:]
    return model
