"""Building, caching and falling back, with the real runner on the stand-in."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from engine.errors import BackendError, BundleError
from engine.runners.choice import open_runner
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Backend, Precision
from tests.support.standin_control import standin, standin_environment

BLANK = np.zeros((1, 3, 224, 224), np.float32)


def open_and_close(bundle, *acting_as, **options):
    with standin(*acting_as) as rules:
        open_runner(bundle, Backend.TENSORRT, **options).close()
    return rules.calls


def builds(bundle, *acting_as, **options):
    return open_and_close(bundle, *acting_as, **options)["Builder.build_serialized_network"]


@pytest.mark.parametrize("version", ["10.16.1", "11.4.0"])
@pytest.mark.parametrize(("asked", "built"), [(None, "fp16"), (Precision.FP32, "fp32"), (Precision.INT8, "int8")])
def test_the_precision_reaches_the_builder(starter, version, asked, built):
    assert open_and_close(starter, version, precision=asked)[f"built {built}"] == 1


def test_an_engine_is_built_once_for_each_model_version_gpu_and_precision(starter):
    assert [builds(starter), builds(starter)] == [1, 0]
    assert builds(replace(starter, calibration=replace(starter.calibration, temperature=2))) == 0
    assert builds(replace(starter, network=starter.network + b"\x32\x01x")) == 1  # a doc string, in protobuf
    assert builds(starter, "10.16.1") == 1
    assert builds(starter, "10.3.0", "other gpu") == 1
    assert builds(starter, precision=Precision.FP32) == 1
    assert builds(starter, rebuild=True) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.path.write_bytes(file.path.read_bytes()[:-1000]),
        lambda file: file.write(b"a plan that TensorRT refuses"),
        lambda file: file.write(file.read().replace(b'"wrong": false', b'"wrong": true')),
    ],
    ids=["cut", "stale", "wrong answers"],
)
def test_a_bad_cached_engine_is_built_again_with_the_old_timings(starter, cache, spoil):
    builds(starter)
    spoil(CacheFile(*cache.glob("*.engine")))
    assert open_and_close(starter)["built with timings"] == 1
    assert builds(starter) == 0


def test_timings_that_tensorrt_refuses_are_replaced(starter):
    builds(starter)
    calls = open_and_close(starter, "10.3.0", "foreign timings", rebuild=True)
    assert (calls["built fp16"], calls["built with timings"]) == (1, 0)


def test_a_cache_that_cannot_be_written_only_costs_time(starter, cache, caplog):
    cache.write_text("a file in the folder's place")
    assert builds(starter) == 1
    assert "cannot write" in caplog.text


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no driver", "CUDA does not work.*no CUDA-capable device"),
        ("no libraries", "TensorRT does not load.*libnvinfer"),
        ("no builder", "start its builder.*error: 35"),
        ("parser", "could not parse.*Wavelet"),
        ("build", "could not build.*implementation"),
        ("no memory", "out of memory"),
        ("wrong engine", "does not reproduce"),
    ],
)
def test_a_failure_is_explained_and_only_auto_falls_back(starter, cache, caplog, fault, reason):
    with standin("10.3.0", fault):
        with pytest.raises(BackendError, match=reason) as refusal:
            open_runner(starter, Backend.TENSORRT)
        with open_runner(starter) as runner:
            assert (runner.backend, runner.precision) == (Backend.CPU, Precision.FP32)
    assert runner.fallback_reason == str(refusal.value)
    assert runner.fallback_reason in caplog.text
    assert not list(cache.glob("*.engine"))


def test_int8_needs_a_calibrated_bundle(starter):
    with pytest.raises(BundleError, match="edge calibrate int8"):
        open_runner(replace(starter, int8_ranges={}), precision=Precision.INT8)


def test_running_allocates_nothing_and_survives_a_failed_launch(starter):
    with standin("10.3.0", "execute") as rules, open_runner(starter) as runner:
        with pytest.raises(BackendError, match="could not run the network: Cask"):
            runner.run(BLANK)
        for count in (1, 5, 1):
            assert np.isfinite(runner.run(BLANK.repeat(count, 0)).logits).all()
        assert [rules.calls["mem_alloc"], rules.calls["pagelocked_empty"], rules.alive["Stream"]] == [4, 4, 1]


@pytest.mark.parametrize("ending", ["pass", "del diagnoser", "raise SystemExit"])
def test_a_program_that_never_closes_leaks_no_context(ending):
    # The stand-in's check at exit is registered first, so that it runs last, as pycuda's does.
    program = f"import standin_rules, engine\ndiagnoser = engine.Diagnoser(backend='tensorrt')\n{ending}"
    done = subprocess.run([sys.executable, "-c", program], env=standin_environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
