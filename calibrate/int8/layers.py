"""One network's layers, measured on what the node would show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import TensorProto, helper

from calibrate.photos import batches, spread_over_classes
from calibrate.spots import as_cropped, proposed_in
from engine.bundle import Bundle, Network
from engine.datasets import Sample
from engine.datasets.annotations import annotations_of
from engine.graphs.int8 import int8_graph, quantisable_layers, quantised_only_in
from engine.graphs.precision import plain_graph
from engine.images.pictures import read_picture
from engine.preprocessing.pyramid import DECODED_SIDE, level_sizes, levels_of, padded
from engine.runners.cpu import CpuRunner
from engine.runtime.progress import track

CROPS, SEARCHED_PICTURES = 96, 24
SENSITIVITY_PIXELS = 400_000  # of input, for each layer: a network is run once for each of them
CLIPPED_SHARE = 1e-5  # the rarest activations are clipped, so that the rest get finer steps
MOST_CLIPPED, SMALLEST_RANGE = 4096, 1e-6


@dataclass(frozen=True)
class MeasuredLayers:
    network: Network
    ranges: dict[str, float]  # the most sensitive layer first

    def in_float(self, share: float) -> list[str]:
        return list(self.ranges)[: int(share * len(self.ranges))]

    def with_ranges(self, float_share: float) -> Network:
        rounded = list(self.ranges.items())[len(self.in_float(float_share)) :]
        return replace(self.network, int8_ranges=dict(rounded))


def inputs_for(network: Network, bundle: Bundle, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Batches of one: the levels that the detector searches, or the crops that it leads a classifier to."""
    way = network.preprocessing
    if not network.is_detector:
        chosen = spread_over_classes(samples, CROPS)
        crops = as_cropped(chosen, proposed_in(bundle.detector, annotations_of(chosen)), way.context)
        return list(batches(crops, way, 1))
    # Boxed pictures are what a patrol sees, so they take turns with all the classes of photos together.
    boxed = spread_over_classes([sample for sample in samples if sample.crop], SEARCHED_PICTURES)
    photos = spread_over_classes([sample for sample in samples if not sample.crop], SEARCHED_PICTURES)
    turns = sorted([*enumerate(boxed), *enumerate(photos)], key=lambda turn: turn[0])
    levels = []
    for path in list(dict.fromkeys(sample.path for _, sample in turns))[:SEARCHED_PICTURES]:
        picture = read_picture(path, DECODED_SIDE)
        levels += levels_of(picture.pixels, level_sizes(picture.width, picture.height))
    return [way.batch_of([padded(level)]) for level in levels]


def measure_layers(network: Network, inputs: Sequence[np.ndarray]) -> MeasuredLayers:
    ranges = _ranges(plain_graph(network.graph), inputs)
    harm = _harm(network, int8_graph(plain_graph(network.graph), ranges, network.preprocessing), inputs)
    return MeasuredLayers(network, {layer: ranges[layer] for layer in sorted(harm, key=lambda layer: -harm[layer])})


def _ranges(probed: onnx.ModelProto, inputs: Sequence[np.ndarray]) -> dict[str, float]:
    layers = quantisable_layers(probed)
    del probed.graph.output[:]
    for tensor in dict.fromkeys(layers.values()):
        probed.graph.node.append(helper.make_node("Abs", [tensor], [f"|{tensor}"]))
        probed.graph.output.append(helper.make_tensor_value_info(f"|{tensor}", TensorProto.FLOAT, None))
    largest = {output.name: np.zeros(1, np.float32) for output in probed.graph.output}  # in rising order
    counts = dict.fromkeys(largest, 0)
    with CpuRunner(probed.SerializeToString()) as runner:
        for batch in track(inputs, "measuring ranges"):
            for name, values in runner.run(batch).items():
                counts[name] += values.size
                largest[name] = np.sort(np.append(largest[name], values[values > largest[name][0]]))[-MOST_CLIPPED:]
    kept = {name: values[-1 - int(CLIPPED_SHARE * counts[name]) :][0] for name, values in largest.items()}
    return {layer: max(float(kept[f"|{tensor}"]), SMALLEST_RANGE) for layer, tensor in layers.items()}


def _harm(network: Network, quantised: onnx.ModelProto, inputs: Sequence[np.ndarray]) -> dict[str, float]:
    """How far the logits move when that layer alone is rounded."""
    few = inputs[: 1 + int(np.cumsum([batch[0, 0].size for batch in inputs]).searchsorted(SENSITIVITY_PIXELS))]

    def logits_of(graph: bytes) -> np.ndarray:
        with CpuRunner(graph) as runner:
            return np.concatenate([runner.run(one)["maps" if network.is_detector else "logits"].ravel() for one in few])

    expected = logits_of(network.graph)
    return {
        layer: float(np.square(logits_of(quantised_only_in(quantised, {layer}).SerializeToString()) - expected).mean())
        for layer in track(list(quantisable_layers(quantised)), "finding sensitive layers")
    }
