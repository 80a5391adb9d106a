"""A bundle whose networks find red discs, and canopy to put them on. With it a test knows what should be found."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from calibrate.confidence.damage import damage_head
from engine.bundle import Bundle, Calibration, Network
from engine.images.drawing import draw_canopy
from engine.postprocessing.heads import Head
from engine.preprocessing.inputs import LEAF_CONTEXT, Preprocessing
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference

LABEL = "red_spot"
node = helper.make_node


def _constant(name, values, *shape):
    return numpy_helper.from_array(np.array(values, np.float32).reshape(shape), name)


def _network(labels, sides, steps, constants, shapes):
    """`steps` start from `share`: how much of each cell of 8 px is red."""
    redness = [
        node("Conv", ["image", "redness", "floor"], ["red"], "redness"),
        node("Clip", ["red", "zero", "one"], ["is_red"]),
        node("AveragePool", ["is_red"], ["share"], kernel_shape=[8, 8], strides=[8, 8]),
    ]
    fixed = [_constant("redness", [0, -1, 1], 1, 3, 1, 1), _constant("floor", -40, 1)]
    fixed += [_constant("zero", 0), _constant("one", 1)]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 3, *sides])
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    graph = helper.make_graph(redness + steps, "spotter", [image], outputs, fixed + constants)
    stored = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    network = Network("spotter", "spotter", Preprocessing(64, 1, LEAF_CONTEXT), stored, labels)
    with CpuRunner(stored) as runner:
        return replace(network, reference=record_reference(runner, network.preprocessing))


def spotter(label=LABEL):
    """To it everything is tea, with leaves of 110 px at the scale that is searched."""
    detector = _network(
        (),
        ["height", "width"],
        [
            node("AveragePool", ["share"], ["around"], kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
            node("Add", ["share", "around"], ["both"]),
            node("Conv", ["both", "gain", "bias"], ["maps"], "maps"),
        ],
        [_constant("gain", [7, 0, 0], 3, 1, 1, 1), _constant("bias", [-6, 4, np.log(110 / 64)], 3)],
        {"maps": ["N", 3, "rows", "columns"]},
    )
    classifier = _network(
        ("healthy", label),
        [64, 64],
        [
            node("Conv", ["share", "gain", "bias"], ["damage"], "damage"),
            node("GlobalMaxPool", ["damage"], ["worst"]),
            node("Flatten", ["worst"], ["features"]),
            node("MatMul", ["features", "classes"], ["logits"]),
        ],
        [_constant("gain", 12, 1, 1, 1, 1), _constant("bias", -5, 1), _constant("classes", [0, 1], 1, 2)],
        {"logits": ["N", 2], "features": ["N", 1], "damage": ["N", 1, 8, 8]},
    )
    names = Head.of_logits(1, classifier.labels, 1).pack()
    return Bundle(detector, None, classifier, classifier.labels, Calibration(), damage_head(classifier), names)


def write_spotter(path, label=LABEL):
    spotter(label).save(path)
    return path


@lru_cache
def _canopy(width, height, seed):
    return cv2.resize(draw_canopy(width // 2, height // 2, seed, leaf_px=65), (width, height))


def canopy_with(lesions, width=640, height=360, seed=1, radius=30):
    picture = _canopy(width, height, seed).copy()
    for centre in lesions:
        cv2.circle(picture, centre, radius, (30, 30, 220), cv2.FILLED)
    return picture


def write_pan(path, strip, step_px=40, width=640):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (width, len(strip)))
    for left in range(0, strip.shape[1] - width + 1, step_px):
        writer.write(strip[:, left : left + width].copy())
    writer.release()
    return path
