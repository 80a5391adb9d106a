"""Which channels of a graph have to be removed together.

It works on the ONNX graph, so that a board without torch can narrow a network to time it. Weights keep their torch
names there, so the same answer narrows the torch network. Channels that meet an operator which is not followed here
stay as they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from engine.graphs.folding import Weights
from engine.runners.base import INPUT_NAME
from engine.runtime.disjoint import DisjointSets

LAYERS = ("Conv", "Gemm")
ELEMENTWISE = ("Add", "Div", "Max", "Min", "Mul", "Sub")
PER_CHANNEL = frozenset(
    """
    AveragePool Clip Elu Erf GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity LeakyRelu MaxPool Relu
    Resize Sigmoid Softplus Tanh
    """.split()
)
REDUCTIONS = ("ReduceMax", "ReduceMean")

Shapes = dict[str, tuple[int, ...]]


class Channels(NamedTuple):
    """A tensor's channel axis, and the groups that lie along it one after another."""

    axis: int
    groups: tuple[int, ...]


@dataclass
class Coupling:
    widths: list[int] = field(default_factory=list)  # of each group
    pinned: set[int] = field(default_factory=set)
    ties: dict[str, dict[int, tuple[int, ...]]] = field(default_factory=dict)  # by weight and axis


def tensor_shapes(model: onnx.ModelProto, side: int) -> Shapes:
    """For one view. From a real run, because shape inference gives up on the reshapes in transformers."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del probed.graph.output[:]
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
        1,
    )
    session = onnxruntime.InferenceSession(probed.SerializeToString(), options, providers=["CPUExecutionProvider"])
    view = np.zeros((1, 3, side, side), np.float32)
    values = session.run(names, {INPUT_NAME: view})
    stored = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    return stored | {INPUT_NAME: view.shape} | {name: value.shape for name, value in zip(names, values, strict=True)}


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def couple_channels(model: onnx.ModelProto, weights: Weights, shapes: Shapes, fixed_outputs: Sequence[str]) -> Coupling:
    tracer = _Tracer(weights, shapes)
    tracer.start(INPUT_NAME, pinned=True)
    for node in model.graph.node:
        tracer.follow(node)
    tracer.pin(fixed_outputs)
    return tracer.merged()


class _Tracer:
    def __init__(self, weights: Weights, shapes: Shapes) -> None:
        self.weights, self.shapes = weights, shapes
        self.found, self.channels = Coupling(), dict[str, Channels]()
        self.same: DisjointSets[int] = DisjointSets()

    def follow(self, node: onnx.NodeProto) -> None:
        traced = [name for name in node.input if name in self.channels]
        if traced and (result := self._result(node, traced)):
            self.channels |= dict.fromkeys(node.output, result)
        elif traced:
            self.pin(traced)
            for name in node.output:
                if len(self.shapes.get(name, ())) > 1:
                    self.start(name, pinned=True)

    def start(self, name: str, pinned: bool = False) -> Channels:
        self.found.widths.append(self.shapes[name][1])
        self.channels[name] = Channels(1, (len(self.found.widths) - 1,))
        self.pin([name] * pinned)
        return self.channels[name]

    def pin(self, names: Sequence[str]) -> None:
        self.found.pinned.update(group for name in names for group in self.channels[name].groups)

    def merged(self) -> Coupling:
        """With one number for each set of joined groups, in the order in which the graph makes them."""
        roots = [self.same.root(group) for group in range(len(self.found.widths))]
        number = {root: index for index, root in enumerate(dict.fromkeys(roots))}
        ties = {
            name: {axis: tuple(number[roots[group]] for group in groups) for axis, groups in axes.items()}
            for name, axes in self.found.ties.items()
        }
        pinned = {number[roots[group]] for group in self.found.pinned}
        return Coupling([self.found.widths[root] for root in number], pinned, ties)

    def _result(self, node: onnx.NodeProto, traced: list[str]) -> Channels | None:
        """None where the channels cannot be followed."""
        kind, settings, first = node.op_type, attributes_of(node), self.channels[traced[0]]
        shape = self.shapes[traced[0]]
        if kind in ELEMENTWISE:
            return self._elementwise(node, traced)
        if kind == "Concat" and len(traced) == len(node.input):
            parts = [self.channels[name] for name in traced]
            if all(part.axis == settings["axis"] % len(shape) for part in parts):
                return Channels(first.axis, sum((part.groups for part in parts), ()))
            return self._join(parts)
        if traced != node.input[:1]:
            return None
        if kind in LAYERS and all(name in self.weights for name in node.input[1:]):  # not a fixed filter
            return self._layer(node, settings, first)
        if kind == "Transpose":
            return Channels(settings["perm"].index(first.axis), first.groups)
        if kind == "Split":
            return first if settings.get("axis", 0) % len(shape) != first.axis else None
        if first.axis != 1:
            return None
        if kind == "BatchNormalization":
            return self._tie(node.input[1:], 0, first)
        if kind in REDUCTIONS and "axes" in settings:
            axes = {axis % len(shape) for axis in settings["axes"]}
            if axes == {1} and settings.get("keepdims", 1):  # as in CBAM: a summary of however many there are
                return self.start(node.output[0], pinned=True)
            return first if min(axes) > 1 else None
        return first if kind in PER_CHANNEL or (kind == "Flatten" and math.prod(shape[2:]) == 1) else None

    def _layer(self, node: onnx.NodeProto, settings: dict[str, Any], source: Channels) -> Channels | None:
        before, after = self.shapes[node.input[0]], self.shapes[node.output[0]]
        if source.axis != 1:  # as in ECA: a kernel that slides along the channels fits any number of them
            return source if node.op_type == "Conv" and before == after and before[1] == 1 else None
        if (groups := settings.get("group", 1)) > 1:
            return self._tie(node.input[1:], 0, source) if groups == before[1] == after[1] else None
        if node.op_type == "Gemm" and not settings.get("transB"):
            return None
        self._tie(node.input[1:2], 1, source)
        return self._tie(node.input[1:], 0, self.start(node.output[0]))

    def _elementwise(self, node: onnx.NodeProto, traced: list[str]) -> Channels | None:
        wide = [name for name in traced if self.shapes[name][self.channels[name].axis] > 1] or traced
        shape = self.shapes[node.output[0]]
        if any(len(self.shapes[name]) != len(shape) for name in traced):
            return None
        result = self._join([self.channels[name] for name in wide])
        for name in set(node.input) - set(wide) if result else ():
            assert result is not None
            axis = result.axis - len(shape) + len(self.shapes[name])
            if axis >= 0 and self.shapes[name][axis] > 1:
                if name not in self.weights:
                    return None
                self._tie([name], axis, result)
        return result

    def _join(self, parts: list[Channels]) -> Channels | None:
        if len({(part.axis, *(self.found.widths[group] for group in part.groups)) for part in parts}) > 1:
            return None
        for part in parts[1:]:
            for pair in zip(parts[0].groups, part.groups, strict=True):
                self.same.join(*pair)
        return parts[0]

    def _tie(self, names: Sequence[str], axis: int, channels: Channels) -> Channels:
        for name in names:
            earlier = self.found.ties.setdefault(name, {}).setdefault(axis, channels.groups)
            if not self._join([Channels(channels.axis, earlier), channels]):  # a layer that runs twice
                self.found.pinned.update(earlier + channels.groups)
        return channels
