"""A bundle whose network finds red discs, and canopy to put them on. With it a test knows what should be found."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from engine.bundle import Bundle
from engine.images.drawing import draw_canopy
from engine.preprocessing.inputs import Preprocessing
from engine.results import Calibration
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference

LABEL = "red_spot"


def write_spotter(path, label=LABEL):
    def constant(name, values, *shape):
        return numpy_helper.from_array(np.array(values, np.float32).reshape(shape), name)

    node = helper.make_node
    steps = [
        node("Conv", ["image", "redness", "floor"], ["red"]),
        node("Clip", ["red", "zero", "one"], ["is_red"]),
        node("AveragePool", ["is_red"], ["share"], kernel_shape=[16, 16], strides=[16, 16]),
        node("Conv", ["share", "gain", "bias"], ["damage"]),
        node("GlobalMaxPool", ["damage"], ["worst"]),
        node("Flatten", ["worst"], ["features"]),
        node("MatMul", ["features", "classes"], ["logits"]),
    ]
    constants = [
        constant("redness", [0, -1, 1], 1, 3, 1, 1),
        constant("floor", -40, 1),
        constant("zero", 0),
        constant("one", 1),
        constant("gain", 40, 1, 1, 1, 1),
        constant("bias", -5, 1),
        constant("classes", [0, 1], 1, 2),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["N", 3, 112, 112])
    shapes = {"logits": ["N", 2], "features": ["N", 1], "damage": ["N", 1, 7, 7]}
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    graph = helper.make_graph(steps, "spotter", [image], outputs, constants)
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    parts = {"labels": ("healthy", label), "calibration": Calibration(), "preprocessing": Preprocessing(size=112)}
    with CpuRunner(network) as runner:
        reference = record_reference(runner, parts["preprocessing"])
    replace(Bundle.load(), network=network, reference=reference, int8_ranges={}, lessons=b"", **parts).save(path)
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
