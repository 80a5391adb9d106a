import json
from dataclasses import asdict

import cv2
import numpy as np
import pytest

from engine.diagnoser import Diagnoser
from engine.errors import DataError, TeascoutError
from engine.graphs.structure import Structure
from engine.profiling.board import jetson_state
from engine.profiling.comparison import Row, best_precision
from engine.profiling.latency import LatencyTable, measure_latency, save_tables
from engine.profiling.profile import run_profile
from engine.profiling.stages import summarise_stages
from engine.profiling.workload import Workload
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Span
from tests.support.spotter import canopy_with, spotter


@pytest.fixture(scope="module")
def spotting():
    return spotter()


def workload_of(folder, *pictures):
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{index}.png"), picture)
    return Workload.of_photos(folder, 1)


def test_the_inputs_are_those_of_the_nodes_path(spotting, tmp_path):
    dark, spotted = canopy_with([]) // 50, canopy_with([(100, 100), (400, 200)])
    with Diagnoser(spotting, "cpu") as diagnoser:
        with pytest.raises(DataError, match="passes the quality gate"):
            workload_of(tmp_path, dark).inputs(diagnoser)
        inputs = workload_of(tmp_path, dark, spotted, canopy_with([])).inputs(diagnoser)
        assert len(diagnoser.diagnose(spotted).spots) == 2
    levels = [(1, 3, 368, 640), (1, 3, 128, 224)]
    assert [{role: [batch.shape for batch in own] for role, own in frame.items()} for frame in inputs] == [
        {"detector": levels, "classifier": [(2, 3, 64, 64)]},
        {"detector": levels, "classifier": []},
    ]


def test_a_classifier_that_is_given_no_crop_is_still_checked_and_timed(spotting, tmp_path):
    workload = workload_of(tmp_path, canopy_with([]))
    report, _, usual = run_profile(spotting, workload, Backend.CPU, None, warm_up=0, runs=2, compare=True, check=True)
    assert report["check"]["passed"]
    assert {role: own["inputs"] for role, own in report["networks"].items()} == {"detector": 2, "classifier": 0}
    assert {layer["network"] for layer in report["layers"]} == set(usual) == {"detector", "classifier"}
    assert "calibrate int8" in report["precisions"][-1]["skipped"]


def test_the_detectors_table_follows_its_widths(starter, tmp_path):
    detector, level = starter.detector, np.zeros((1, 3, 128, 224), np.float32)
    save_tables({"detector": measure_latency(detector, Backend.CPU, Precision.FP32, level)}, tmp_path / "table.json")
    table, structure = (
        LatencyTable.load(tmp_path / "table.json", "detector"),
        Structure(detector.graph, detector.preprocessing.size),
    )
    assert np.mean(np.array(table.ms)[:, -1] > 1e-4) > 0.9  # the kernels' names were traced to their layers
    assert 0 < table.model_for(structure)(structure.scaled(0.125)) < table.model_for(structure)(structure.widths)


def test_a_table_of_version_1_is_the_classifiers(tmp_path):
    fields = {
        "structure": "ab",
        "device": "d",
        "precision": "fp16",
        "views": 8,
        "weights": [[1, 2]],
        "ms": [[0.1, 0.2]],
    }
    (path := tmp_path / "table.json").write_text(json.dumps({"v": 1} | fields))
    table = LatencyTable.load(path, "classifier")
    assert asdict(table) == fields
    # An unfinished run's checkpoint knows its table by this.
    assert repr(table) == f"LatencyTable({', '.join(f'{name}={value!r}' for name, value in fields.items())})"
    with pytest.raises(TeascoutError, match="no times for the detector"):
        LatencyTable.load(path, "detector")


def test_a_stage_is_summed_over_crops_and_summarised_over_frames():
    traces = [[Span("resize", "a", 0, ms / 2), Span("resize", "b", 0, ms / 2)] for ms in range(101)]
    figures = {"min": 0, "mean": 50, "median": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
    assert summarise_stages(traces) == {"resize": {f"{name}_ms": figure for name, figure in figures.items()}}


@pytest.mark.parametrize(
    ("backend", "fp16", "int8", "best"),
    [
        (Backend.TENSORRT, {"median_ms": 2}, {"median_ms": 1.5}, "int8"),
        (Backend.TENSORRT, {"median_ms": 2}, {"median_ms": 1.95}, "fp16"),
        (Backend.TENSORRT, {"median_ms": 2}, {"median_ms": 1, "failure": "wrong"}, "fp16"),
        (Backend.TENSORRT, {"failure": "NaN"}, {"skipped": "no ranges"}, "fp32"),
        (Backend.CPU, {"median_ms": 2}, {"median_ms": 9}, "fp32"),
    ],
)
def test_int8_is_chosen_only_where_it_is_faster(backend, fp16, int8, best):
    rows = [Row(Precision.FP32, median_ms=4), Row(Precision.FP16, **fp16), Row(Precision.INT8, **int8)]
    assert best_precision(rows, backend) == best


def test_a_jetsons_power_mode_and_clocks_are_read(tmp_path):
    assert jetson_state(tmp_path) is None
    files = {
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3\n# KERNEL_VARIANT: oot\n",
        "etc/nvpmodel.conf": "# < POWER_MODEL ID=0 NAME=example >\n< POWER_MODEL ID=0 NAME=15W >\n",
        "var/lib/nvpmodel/status": "pmode:0000 fmode:quiet",
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano\0",
    }
    for kind, mhz in (("min", 306), ("cur", 408), ("max", 612)):
        files[f"sys/class/devfreq/17000000.gpu/{kind}_freq"] = f"{mhz}000000\n"
        files[f"sys/devices/system/cpu/cpufreq/policy0/scaling_{kind}_freq"] = "1510400\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert jetson_state(tmp_path) == {
        "model": "NVIDIA Jetson Orin Nano",
        "release": "R36 (release), REVISION: 4.3",
        "power_mode": "15W (0)",
        "clocks_mhz": {
            "cpu policy0": {"min": 1510, "cur": 1510, "max": 1510},
            "17000000.gpu": {"min": 306, "cur": 408, "max": 612},
        },
        "clocks_pinned": False,
    }
