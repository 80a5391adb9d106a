import pytest

from engine.profiling.board import jetson_state
from engine.profiling.comparison import Row, best_precision
from engine.profiling.stages import summarise_stages
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Span


def test_a_stage_is_summed_over_tiles_and_summarised_over_frames():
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
