from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from calibrate.int8 import fitting, layers
from engine.bundle import Bundle, Network
from engine.datasets import read_dataset
from engine.diagnoser import Diagnoser
from engine.errors import DataError, TeascoutError
from engine.postprocessing.heads import Head
from engine.preprocessing.inputs import LEAF_CONTEXT, Preprocessing
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference
from tests.support.processes import edge
from tests.support.spotter import canopy_with, spotter

# It tells two reds apart by a difference that `fragile` carries beside a value 10,000 times as large.
NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
toy (float[batch, 3, 64, 64] image)
=> (float[batch, 2] logits, float[batch, 4] features, float[batch, 1, 2, 2] damage)
{
    [middle] middle = Slice (image, starts, ends, axes)
    [first] wide = Conv (middle, first, offset)
    [fragile] narrow = Conv (wide, fragile)
    [map] damage = Conv (narrow, map)
    [pool] pooled = GlobalAveragePool (narrow)
    [flatten] features = Flatten (pooled)
    [classifier] logits = Gemm <transB = 1> (features, classifier)
}
"""
WEIGHTS = {
    "first": np.array([[0, 0, 0], [0.01, -0.01, 0]])[:, :, None, None],
    "offset": np.array([10_000, 0]),
    "fragile": np.array([[0, 1], [0, -1], [0, 2], [0, -2]])[:, :, None, None],
    "map": np.array([1, 0, 0, 0])[None, :, None, None],
    "classifier": np.array([[3, 0, 1, 0], [0, 3, 0, 1]]),
}
MIDDLE = {"starts": [31, 31], "ends": [33, 33], "axes": [2, 3]}
COLOURS = {"pink": (110, 30, 220), "orange": (30, 110, 220)}


@pytest.fixture(scope="module")
def toy():
    """The spotter says what is damage, and the toy names it."""
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(numpy_helper.from_array(w.astype("f4"), name) for name, w in WEIGHTS.items())
    model.graph.initializer.extend(numpy_helper.from_array(np.array(ends), name) for name, ends in MIDDLE.items())
    graph, way, labels = model.SerializeToString(), Preprocessing(64, 1, LEAF_CONTEXT), tuple(COLOURS)
    classifier = Network("toy", "toy", way, graph, labels, record_reference(CpuRunner(graph), way))
    return spotter().naming_with(classifier, Head.of_logits(4, labels, 1).pack())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("photos")
    for split, seeds in (("train", range(2)), ("val", range(2, 7))):
        for number, (label, colour) in enumerate(COLOURS.items()):
            (place := tmp_path / "data" / split / label).mkdir(parents=True)
            for seed in seeds:
                photo = cv2.circle(canopy_with([], 256, 192, 2 * seed + number), (60 + 20 * seed, 96), 30, colour, -1)
                cv2.imwrite(str(place / f"{seed}.png"), photo)
    return tmp_path / "data"


def test_every_network_is_fitted_and_the_sensitive_layer_is_left_in_float(toy, folder, tmp_path):
    toy.save(path := tmp_path / "toy.bundle")
    done = edge("calibrate", "int8", folder, "--model", path, "--out", path)
    assert done.returncode == 0, done.stderr
    assert "in float: fragile" in done.stdout
    assert "macro-F1 1.000 for 1.000" in done.stdout
    fitted = Bundle.load(path)
    assert set(fitted.classifier.int8_ranges) == {"first", "map", "classifier"}
    assert 200 < fitted.classifier.int8_ranges["first"] < 300
    assert fitted.id == toy.id
    with Diagnoser(fitted, "cpu", "int8") as diagnoser:
        assert diagnoser.diagnose_file(folder / "val" / "pink" / "3.png").label == "pink"


def test_borrowed_networks_keep_their_ranges_and_a_bundles_own_detector_is_fitted_again(toy, folder):
    ranges = {"redness": 254.0}
    toy = replace(toy, **{role: replace(toy.networks[role], int8_ranges=ranges) for role in ("detector", "verifier")})
    dataset = read_dataset([folder], toy)
    fitted = fitting.fit_int8(toy, dataset).bundle
    assert fitted.detector.int8_ranges == fitted.verifier.int8_ranges == ranges
    own = replace(toy, classifier=replace(toy.classifier, training={"has_own_detector": True}))
    assert list(fitting.fit_int8(own, dataset).float_layers) == ["detector", "classifier"]


def test_the_detector_is_measured_on_searched_levels_and_a_classifier_on_crops(toy, folder):
    samples = read_dataset([folder], toy).train
    assert {one.shape[2:] for one in layers.inputs_for(toy.detector, toy, samples)} == {(192, 256), (64, 96)}
    middles = [crop[0, 2, 32, 32] for crop in layers.inputs_for(toy.classifier, toy, samples)]
    assert middles == pytest.approx([220] * 4, abs=10)


def test_a_result_that_loses_names_is_refused(toy, folder, monkeypatch):
    monkeypatch.setattr(fitting, "FLOAT_SHARES", (0.0,))
    monkeypatch.setattr(Diagnoser, "check", lambda _: 0)
    with pytest.raises(TeascoutError, match=r"refused.*macro-F1 0\.\d+ for 1\.000"):
        fitting.fit_int8(toy, read_dataset([folder], toy))


def test_boxed_pictures_alone_will_do_and_a_result_that_loses_their_spots_is_refused(tmp_path, monkeypatch):
    rows = ["path,label,cx,cy,w,h"]
    for seed, split in enumerate(("train", "val")):
        (tmp_path / split).mkdir()
        cv2.imwrite(str(tmp_path / split / "0.png"), canopy_with([(160, 180), (480, 180)], seed=seed))
        rows += [f"{split}/0.png,damage,{x},0.5,0.1,0.17" for x in (0.25, 0.75)]
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    bundle = spotter()
    dataset = read_dataset([tmp_path], bundle)
    assert fitting.fit_int8(bundle, dataset).int8_f1 == 1
    blinded = replace(bundle, detector=replace(bundle.detector, int8_ranges={"redness": 20.0}))
    monkeypatch.setattr(Diagnoser, "check", lambda _: 0)
    with pytest.raises(TeascoutError, match=r"refused.*macro-F1 0\.000 for 1\.000.* 0\.0% of spots"):
        fitting.fit_int8(blinded, dataset)


def test_photos_of_other_classes_are_refused(toy, folder):
    with pytest.raises(DataError, match="no class called orange, pink"):
        fitting.fit_int8(other := replace(toy, labels=("rust", "blight")), read_dataset([folder], other))
