"""A stored network's layers and groups of channels: what it costs at any widths, and the graph at those widths."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from engine.graphs.channels import LAYERS, attributes_of, couple_channels, tensor_shapes
from engine.graphs.folding import Weights, weights_of
from engine.graphs.precision import float_graph

STEP = 8  # widths are multiples of this, for the vector units of CPUs and GPUs
FIXED_OUTPUTS = ("logits", "damage", "maps")

Kept = Sequence[np.ndarray]  # for each group, the indices of the channels that stay


class Layer(NamedTuple):
    """One run of a convolution or a linear layer."""

    name: str
    weight: str
    offset: str | None  # what a constant can be added to the output through: a bias, or the next norm's mean
    norm_scale: str | None
    side: int  # of its output
    positions: int
    stride: int


class Structure:
    def __init__(self, graph: bytes, side: int) -> None:
        """Costs are for one view of `side` pixels each way."""
        self.model = float_graph(graph)
        self.weights, self.shapes = weights_of(self.model), tensor_shapes(self.model, side)
        nodes = self.model.graph.node
        fixed = [output.name for output in self.model.graph.output if output.name in FIXED_OUTPUTS]
        coupling = couple_channels(self.model, self.weights, self.shapes, fixed)
        self.widths, self.ties = np.array(coupling.widths), coupling.ties
        self.prunable = [
            group for group, width in enumerate(self.widths) if group not in coupling.pinned and width > STEP
        ]
        norms = {node.input[0]: node for node in nodes if node.op_type == "BatchNormalization"}
        self.layers = [self._layer(node, norms.get(node.output[0])) for node in nodes if node.op_type in LAYERS]
        statistics = {name for norm in norms.values() for name in norm.input[3:]}
        self._parameter_sizes = _Sizes(self, [name for name in self.weights if name not in statistics])
        self.layer_sizes = _Sizes(self, [layer.weight for layer in self.layers])
        self.positions = np.array([layer.positions for layer in self.layers])
        self._product_macs = sum(
            math.prod(self.shapes[node.output[0]]) * self.shapes[node.input[0]][-1]
            for node in nodes
            if node.op_type == "MatMul"
        )

    @property
    def digest(self) -> str:
        """Equal for networks that differ only in the values of their weights."""
        layers = [(layer.weight, self.shapes[layer.weight], layer.positions) for layer in self.layers]
        return hashlib.sha256(repr(layers).encode()).hexdigest()[:16]

    def macs(self, widths: np.ndarray) -> int:
        """Multiply-adds of one view, in convolutions and matrix products."""
        return round(self.layer_sizes(widths) @ self.positions) + self._product_macs

    def parameters(self, widths: np.ndarray) -> int:
        return round(self._parameter_sizes(widths).sum())

    def scaled(self, shares: float | np.ndarray) -> np.ndarray:
        """The nearest allowed widths to these shares of the full ones."""
        allowed = np.clip(np.round(shares * self.widths / STEP), 1, np.maximum(self.widths // STEP, 1)) * STEP
        widths = self.widths.copy()
        widths[self.prunable] = allowed[self.prunable]
        return widths

    def spans(self, name: str, axis: int) -> list[tuple[int, slice]]:
        """Each group along one axis of a weight, and where it lies."""
        groups = self.ties.get(name, {}).get(axis, ())
        ends = np.cumsum(self.widths[list(groups)])
        return [(group, slice(end - self.widths[group], end)) for group, end in zip(groups, ends, strict=True)]

    def kept_along(self, name: str, axis: int, kept: Kept) -> np.ndarray:
        parts = [kept[group] + span.start for group, span in self.spans(name, axis)]
        return np.concatenate(parts) if parts else np.arange(self.shapes[name][axis])

    def narrowed(self, kept: Kept) -> Weights:
        weights = dict(self.weights)
        for name, axes in self.ties.items():
            for axis in axes:
                weights[name] = weights[name].take(self.kept_along(name, axis, kept), axis)
        return weights

    def graph_with(self, weights: Weights) -> bytes:
        """In float32, with weights that may be narrower."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
        for node in model.graph.node:
            for setting in node.attribute:
                if (node.op_type, setting.name) == ("Conv", "group") and 1 < setting.i == self.shapes[node.input[1]][0]:
                    setting.i = len(weights.get(node.input[1], range(setting.i)))
        for output in model.graph.output:
            if output.name not in FIXED_OUTPUTS:
                output.type.tensor_type.shape.dim[1].dim_param = "width"
        return model.SerializeToString()

    def _layer(self, node: onnx.NodeProto, norm: onnx.NodeProto | None) -> Layer:
        sides = self.shapes[node.output[0]][2:] or (1,)
        offset = norm.input[3] if norm else next(iter(node.input[2:]), None)
        stride = attributes_of(node).get("strides", [1])[0]
        return Layer(node.name, node.input[1], offset, norm and norm.input[1], sides[0], math.prod(sides), stride)


class _Sizes:
    """The number of values in each of some weights, as a function of the widths. A search asks this very often."""

    def __init__(self, structure: Structure, names: list[str]) -> None:
        self._full = np.array([math.prod(structure.shapes[name]) for name in names], float)
        self._shares = np.zeros((2, len(names), len(structure.widths)))
        for row, name in enumerate(names):
            for slot, (axis, groups) in enumerate(structure.ties.get(name, {}).items()):
                np.add.at(self._shares[slot, row], list(groups), 1 / structure.shapes[name][axis])
        self._untied = ~self._shares.any(2)

    def __call__(self, widths: np.ndarray) -> np.ndarray:
        return self._full * (self._shares @ widths + self._untied).prod(0)
