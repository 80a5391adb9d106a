"""Between a torch network and a bundle's ONNX graph.

Batch norms stay separate and weights keep their torch names, so the graph is the only copy that training needs.
Runtimes fold the norms as they load.
"""

import copy
import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from engine.bundle import Bundle, Network
from engine.bundle.archive import checksum
from engine.errors import TeascoutError
from engine.graphs.folding import Weights, weights_of
from engine.graphs.precision import HALF_SUFFIX, float_graph, plain_graph
from engine.graphs.rules import OPSET, check_rules
from engine.preprocessing.inputs import Preprocessing
from engine.runners.base import INPUT_NAME
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference, reference_views
from train.networks import build_network
from train.networks.detector import Detector

TOLERANCE = 1e-3  # of an output's largest value


def stored_network(
    network: nn.Module, architecture: str, preprocessing: Preprocessing, labels: tuple[str, ...], record: dict[str, Any]
) -> Network:
    with CpuRunner(graph := export_network(network, preprocessing)) as runner:
        reference = record_reference(runner, preprocessing)
    return Network(checksum(graph)[:8], architecture, preprocessing, graph, labels, reference, training=record)


def export_network(network: nn.Module, preprocessing: Preprocessing) -> bytes:
    """The graph with its weights in half precision, checked against torch and against TensorRT's rules."""
    network = copy.deepcopy(network).eval()
    # Biases and norms are small, and a variance can leave the range of float16, so they stay as they are.
    halved = {name: weight for name, weight in network.named_parameters() if weight.ndim in (2, 4)}
    for weight in halved.values():
        weight.data = weight.data.half().float()
    inputs = preprocessing.batch_of(reference_views(preprocessing))
    model = _trace(network, torch.from_numpy(inputs[:1]))
    _store_as_half(model.graph, set(halved))
    graph: bytes = model.SerializeToString()
    check_rules(plain_graph(graph))
    _check_against_torch(graph, network, inputs)
    return graph


def check_trainable(bundle: Bundle) -> None:
    if bundle.is_adapted:
        raise TeascoutError(
            "an adapted bundle cannot be pruned or teach; use the one it came from, and adapt afterwards"
        )


def rebuild_network(stored: Network) -> nn.Module:
    """The torch network that it was exported from."""
    shape = len(stored.labels), stored.preprocessing.size
    network = Detector() if stored.is_detector else build_network(stored.architecture, *shape)
    return take_weights(network, weights_of(float_graph(stored.graph))).eval()


def take_weights(network: nn.Module, weights: Weights) -> nn.Module:
    """In place. The layers take the weights' shapes too, which is all that a pruned network needs."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        if name in weights:  # the graph lacks what only training uses
            tensor.data = torch.tensor(weights[name], dtype=tensor.dtype)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            if 1 < layer.groups == layer.in_channels == layer.out_channels:
                layer.groups = len(layer.weight)
            layer.out_channels, layer.in_channels = len(layer.weight), layer.weight.shape[1] * layer.groups
    return network


def _trace(network: nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    exported, is_detector = io.BytesIO(), isinstance(network, Detector)
    outputs = ["maps"] if is_detector else ["logits", "features", "damage"]
    free = {name: {0: "batch"} for name in (INPUT_NAME, *outputs)}
    if is_detector:
        free = {INPUT_NAME: {0: "batch", 2: "height", 3: "width"}, "maps": {0: "batch", 2: "rows", 3: "columns"}}
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor starts at opset 18 and folds the norms away.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        torch.onnx.export(
            network,
            (example,),
            exported,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT_NAME],
            output_names=outputs,
            dynamic_axes=free,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # or weights that happen to be equal are merged and lose their names
        )
    model = onnx.load_from_string(exported.getvalue())
    del model.graph.input[1:]
    return model


def _store_as_half(graph: onnx.GraphProto, names: set[str]) -> None:
    for tensor in graph.initializer:
        if (name := tensor.name) in names:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), name + HALF_SUFFIX)
            )
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], f"{name}/Cast", to=TensorProto.FLOAT))


@torch.no_grad()
def _check_against_torch(graph: bytes, network: nn.Module, inputs: np.ndarray) -> None:
    with CpuRunner(graph) as runner:
        exported = runner.run(inputs)
    for (name, ours), theirs in zip(exported.items(), network(torch.from_numpy(inputs)), strict=True):
        error = np.abs(ours - theirs.numpy()).max()
        if not error <= TOLERANCE * max(1, theirs.abs().max()):
            raise TeascoutError(f"the exported {name} differ from torch's by {error:.3g}; no bundle was written")
