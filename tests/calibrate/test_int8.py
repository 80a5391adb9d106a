from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from calibrate import int8
from engine.bundle import Bundle
from engine.datasets import read_dataset
from engine.errors import TeascoutError
from engine.results import Calibration
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference
from tests.support.processes import assert_one_line_error, edge

# It tells green from red by a difference that `fragile` carries beside a value 10,000 times as large.
NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
toy (float[batch, 3, 224, 224] image)
=> (float[batch, 2] logits, float[batch, 4] features, float[batch, 1, 7, 7] damage)
{
    [first] wide = Conv <strides = [32, 32]> (image, first, offset)
    [fragile] narrow = Conv (wide, fragile)
    [map] damage = Conv (narrow, map)
    [pool] pooled = GlobalAveragePool (narrow)
    [flatten] features = Flatten (pooled)
    [classifier] logits = Gemm <transB = 1> (features, classifier)
}
"""
WEIGHTS = {
    "first": np.array([[0, 0, 0], [0, 0.01, -0.01]])[:, :, None, None],
    "offset": np.array([10_000, 0]),
    "fragile": np.array([[0, 1], [0, -1], [0, 2], [0, -2]])[:, :, None, None],
    "map": np.array([1, 0, 0, 0])[None, :, None, None],
    "classifier": np.array([[3, 0, 1, 0], [0, 3, 0, 1]]),
}


@pytest.fixture
def toy(starter):
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(numpy_helper.from_array(w.astype("f4"), name) for name, w in WEIGHTS.items())
    network = model.SerializeToString()
    reference = record_reference(CpuRunner(network), starter.preprocessing)
    unfitted = {"calibration": Calibration(), "lessons": b"", "int8_ranges": {}}
    return replace(starter, network=network, labels=("healthy", "Red Rust"), reference=reference, **unfitted)


@pytest.fixture
def folder(tmp_path, canopy):
    for label, channels in (("healthy", [0, 1, 2]), ("red_rust", [0, 2, 1])):
        (tmp_path / "data" / label).mkdir(parents=True)
        for index in range(20):
            cv2.imwrite(str(tmp_path / "data" / label / f"{index}.jpg"), canopy[:224, 20 * index :][:, :224, channels])
    return tmp_path / "data"


def test_the_sensitive_layer_is_found_and_left_in_float(toy, folder, tmp_path):
    toy.save(tmp_path / "toy.bundle")
    done = edge("calibrate", "int8", folder, "--model", tmp_path / "toy.bundle", "--out", tmp_path / "toy.bundle")
    assert done.returncode == 0, done.stderr
    assert "in float: fragile" in done.stdout
    fitted = Bundle.load(tmp_path / "toy.bundle")
    assert set(fitted.int8_ranges) == {"first", "map", "classifier"}
    assert 100 < fitted.int8_ranges["first"] < 300
    assert (fitted.id, fitted.network) == (toy.id, toy.network)


def test_a_result_that_loses_accuracy_is_refused(toy, folder, monkeypatch):
    monkeypatch.setattr(int8, "FLOAT_SHARES", (0.0,))
    monkeypatch.setattr(int8, "MIN_AGREEMENT", 0)
    monkeypatch.setattr(int8, "check_reference", lambda *_: None)
    with pytest.raises(TeascoutError, match=r"refused.*macro-F1 0\.\d+ for 1\.000"):
        int8.fit_int8(toy, read_dataset([folder], toy))


def test_photos_of_other_classes_are_refused(folder, tmp_path):
    assert_one_line_error(edge("calibrate", "int8", folder, "--out", tmp_path / "x.bundle"), "no class called red_rust")
    assert not (tmp_path / "x.bundle").exists()
