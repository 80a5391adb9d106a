"""`edge build`, `edge profile` and the node's choice of back end, as real processes."""

import json
import re
import signal
import threading
from contextlib import closing

import pytest
from PIL import Image

from edge.capture.video import Video
from edge.pipeline import Pipeline
from engine import Diagnoser
from engine.runners.tensorrt.gpu import missing_package
from engine.runtime.precisions import Precision
from tests.support.cameras import write_video
from tests.support.processes import assert_one_line_error, edge, free_endpoint, run_to_end, started
from tests.support.standin_control import standin, standin_environment

QUICK = ("--runs", 3, "--warm-up", 1)
STAGES = ["decode", "resize", "quality", "visushrink", "copy_in", "compute", "copy_out", "verdict"]
STAGES += ["search", "examine", "end_to_end"]


def test_the_node_uses_the_engine_that_build_made(photos):
    environment = standin_environment("11.4.0")
    assert re.search("ready in fp16 for TensorRT 11.4.0.*detector.*classifier", edge("build", env=environment).stdout)
    messages, log, code = run_to_end(photos, env=environment)
    last = messages["status"][-1]
    assert (code, last["frames"], last["backend"], last["precision"], last["fallback_reason"]) == (
        0,
        5,
        "tensorrt",
        "fp16",
        None,
    )
    assert "building" not in log


def test_a_fallback_is_explained_in_the_log_and_in_every_status(photos):
    messages, log, code = run_to_end(photos, env=standin_environment("10.3.0", "no driver"))
    assert code == 0
    assert "warning: running on the CPU: CUDA does not work" in log
    assert {(status["backend"], status["fallback_reason"][:18]) for status in messages["status"]} == {
        ("cpu", "CUDA does not work")
    }


def test_a_gpu_that_fails_in_mid_run_ends_the_node_with_the_reason(photos):
    messages, log, code = run_to_end(photos, env=standin_environment("10.3.0", "gpu lost"))
    assert code == 1
    assert "launch failure" in messages["status"][-1]["last_error"]
    assert log.splitlines()[-1].startswith("error: CUDA failed")


@pytest.mark.skipif(not missing_package(), reason="TensorRT is installed")
@pytest.mark.parametrize(
    "command", [("build",), ("run", "--camera", "0", "--backend", "tensorrt", "--bind", "tcp://127.0.0.1:*")]
)
def test_asking_for_tensorrt_without_it_fails(command):
    assert_one_line_error(edge(*command), "is not installed")


@pytest.mark.parametrize(("command", "code"), [("build", 130), ("run", 0)])
def test_ctrl_c_ends_a_build_and_leaves_no_engine(photos, cache, command, code):
    options = ("--camera", photos, "--bind", free_endpoint()) * (command == "run")
    with started(command, *options, env=standin_environment("10.3.0", "slow build")) as process:
        assert process.stderr.readline().startswith("building")
        process.send_signal(signal.SIGINT)
        assert process.wait(2 if command == "run" else 10) == code
    assert not list(cache.glob("*.engine"))


def test_the_next_search_is_preprocessed_while_the_gpu_works(tmp_path, canopy, spotter, monkeypatch):
    source = Video(write_video(tmp_path / "row.avi", canopy, 2))
    prepared, overlapped = threading.Semaphore(0), []
    with standin(), Diagnoser(backend="tensorrt") as diagnoser:
        import tensorrt

        run, compute = diagnoser.runner.run, tensorrt.IExecutionContext._compute

        def compute_once_two_are_prepared(context):
            overlapped.append(overlapped[0] if overlapped else all(prepared.acquire(timeout=10) for _ in range(2)))
            compute(context)

        monkeypatch.setattr(diagnoser.runner, "run", lambda *given: (prepared.release(), run(*given))[1])
        monkeypatch.setattr(tensorrt.IExecutionContext, "_compute", compute_once_two_are_prepared)
        with closing(Pipeline(source, diagnoser, "auto").observations(threading.Event())) as observations:
            assert [len(seen.search.tiles) for seen in observations if seen] == [2, 2]
    assert overlapped == [True] * 4  # two levels for each frame


@pytest.mark.parametrize("backend", ["cpu", "tensorrt"])
def test_a_profile_in_every_form(tmp_path, backend):
    chart, trace = tmp_path / "new" / "chart.png", tmp_path / "trace.json"
    options = ("--json", "--backend", backend, "--chart", chart, "--trace", trace)
    options += ("--no-compare",) * (backend == "tensorrt")  # the checks below compare them
    report = json.loads(edge("profile", *QUICK, *options, env=standin_environment()).stdout)
    assert (report["backend"], report["views"], list(report["stages"])) == (backend, 8, STAGES)
    for times in report["stages"].values():
        ordered = [times[f"{name}_ms"] for name in ("min", "median", "p90", "p95", "p99", "max")]
        assert ordered == sorted(ordered)
    assert report["stages"]["compute"]["mean_ms"] < report["stages"]["end_to_end"]["mean_ms"]
    assert min(report["throughput_fps"], report["peak_memory_mb"]) > 0
    assert sum(layer["share"] for layer in report["layers"]) == pytest.approx(1, abs=0.01)
    assert {layer["network"] for layer in report["layers"]} == set(report["networks"]) == {"detector", "classifier"}
    if backend == "cpu":
        assert {row["precision"]: row["failure"] for row in report["precisions"]} == dict.fromkeys(Precision)
        assert report["precisions"][0]["agreement"] == 1
    events = [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]
    assert (events.count("end_to_end"), events.count("search")) == (3, 3)
    with Image.open(chart) as picture:
        assert (46, 125, 79) in {colour for _, colour in picture.getcolors(1 << 16)}


def test_a_check_makes_int8_the_default_only_where_it_measured_faster(photos):
    photo = photos / "IMG_0.jpg"
    done = edge("profile", "--check", *QUICK, "--photos", photo, env=standin_environment("10.3.0", "fast int8"))
    assert (done.returncode, "Check passed." in done.stdout, "is now int8" in done.stdout) == (0, True, True)
    assert "using the int8 engine" in edge("diagnose", photo, env=standin_environment("10.3.0")).stderr
    assert "building the fp16 engine" in edge("diagnose", photo, env=standin_environment("10.3.0", "other gpu")).stderr


@pytest.mark.parametrize(
    ("fault", "reason"), [("wrong int8", "does not reproduce"), ("no driver", "CUDA does not work")]
)
def test_a_check_fails_on_a_bad_board(photos, fault, reason):
    done = edge("profile", "--check", *QUICK, "--photos", photos, env=standin_environment("10.3.0", fault))
    assert "Check FAILED" in done.stdout
    assert_one_line_error(done, reason)


@pytest.mark.skipif(not missing_package(), reason="TensorRT is installed")
def test_a_check_without_tensorrt_says_what_it_covered(photos):
    done = edge("profile", "--check", *QUICK, "--photos", photos)
    assert (done.returncode, "TensorRT was not checked" in done.stdout) == (0, True)


def test_a_check_keeps_the_gpu_in_use_when_only_fp16_fails(photos):
    environment = standin_environment("10.3.0", "wrong fp16")
    options = ("--check", "--json", "--backend", "tensorrt", "--photos", photos / "IMG_0.jpg")
    report = json.loads(edge("profile", *QUICK, *options, env=environment).stdout)
    assert (report["compared_on"], report["check"]["passed"]) == ("tensorrt", False)
    assert [bool(row["failure"]) for row in report["precisions"]] == [False, True, False]
    assert f"ready in {report['check']['default_precision']}" in edge("build", env=environment).stdout
