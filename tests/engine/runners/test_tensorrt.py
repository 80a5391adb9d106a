"""Building, caching and falling back, with the real runner on the stand-in."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from engine.errors import BackendError, BundleError
from engine.preprocessing.pyramid import SEARCHED_PIXELS, SIDE_STEP, level_sizes
from engine.runners.choice import open_runner, open_runners
from engine.runners.tensorrt.shapes import range_of, ranges_for
from engine.runtime.cache import CacheFile
from engine.runtime.precisions import Backend, Precision
from tests.support.standin_control import standin, standin_environment


@pytest.fixture(scope="module")
def detector(starter):
    return starter.detector


def open_and_close(network, *acting_as, precision=Precision.FP16, rebuild=False):
    with standin(*acting_as) as rules:
        open_runner(network, Backend.TENSORRT, precision, rebuild).close()
    return rules.calls


def builds(network, *acting_as, **options):
    return open_and_close(network, *acting_as, **options)["Builder.build_serialized_network"]


def close_all(runners):
    for runner in runners.values():
        runner.close()
    return runners.values()


@pytest.mark.parametrize(
    ("version", "asked", "built"), [("10.16.1", None, "fp16"), ("10.16.1", "fp32", "fp32"), ("11.4.0", None, "fp16")]
)
def test_the_precision_reaches_the_builder_of_each_network(starter, version, asked, built):
    with standin(version) as rules:
        close_all(open_runners(starter, Backend.TENSORRT, asked and Precision(asked)))
    assert rules.calls[f"built {built}"] == 2


def test_an_engine_is_built_once_for_each_network_version_gpu_and_precision(detector):
    assert [builds(detector), builds(detector)] == [1, 0]
    assert builds(replace(detector, int8_ranges={})) == 0
    assert builds(replace(detector, graph=detector.graph + b"\x32\x01x")) == 1  # a doc string, in protobuf
    assert builds(detector, "10.16.1") == 1
    assert builds(detector, "10.3.0", "other gpu") == 1
    assert open_and_close(detector, precision=Precision.INT8)["built int8"] == 1
    assert builds(detector, rebuild=True) == 1


@given(st.integers(1, 20_000), st.integers(1, 20_000))
@example(5000, 5000)
@example(721, 720)
@example(2048, 253)
def test_every_level_of_any_picture_has_a_profile(detector, width, height):
    ranges = ranges_for(detector)
    for size in level_sizes(width, height):
        shape = (1, 3, *(side + -side % SIDE_STEP for side in size[::-1]))
        assert ranges[range_of(shape, ranges)].holds(shape)


def test_a_frames_levels_each_have_a_tuned_profile_and_none_is_huge(detector):
    ranges = ranges_for(detector)
    for index, shape in enumerate([(1, 3, 192, 320), (1, 3, 544, 960), (1, 3, 960, 544)]):
        assert (range_of(shape, ranges), ranges[index].usual) == (index, shape)
    assert max(math.prod(shapes.most[2:]) for shapes in ranges) < 3 * SEARCHED_PIXELS
    with pytest.raises(ValueError, match="levels of a picture's pyramid"):
        range_of((1, 3, 1088, 1920), ranges)


@pytest.mark.parametrize(("role", "profile"), [("detector", 1), ("detector", 2), ("classifier", 0), ("classifier", 1)])
def test_each_profile_has_to_reproduce_the_reference(starter, role, profile):
    with pytest.raises(BackendError, match=f"does not reproduce the {role}'s"):
        builds(starter.networks[role], "10.3.0", f"wrong profile {profile}")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.path.write_bytes(file.path.read_bytes()[:-1000]),
        lambda file: file.write(b"a plan that TensorRT refuses"),
        lambda file: file.write(file.read().replace(b'"wrong": [false', b'"wrong": [true')),
    ],
    ids=["cut", "stale", "wrong answers"],
)
def test_a_bad_cached_engine_is_built_again_with_the_old_timings(detector, cache, spoil):
    builds(detector)
    spoil(CacheFile(*cache.glob("*.engine")))
    assert open_and_close(detector)["built with timings"] == 1
    assert builds(detector) == 0


def test_timings_that_tensorrt_refuses_are_replaced(detector):
    builds(detector)
    calls = open_and_close(detector, "10.3.0", "foreign timings", rebuild=True)
    assert (calls["built fp16"], calls["built with timings"]) == (1, 0)


def test_a_cache_that_cannot_be_written_only_costs_time(detector, cache, caplog):
    cache.write_text("a file in the folder's place")
    assert builds(detector) == 1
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
            open_runners(starter, Backend.TENSORRT)
        ran_on = {(own.backend, own.precision, own.fallback_reason) for own in close_all(open_runners(starter))}
    assert ran_on == {(Backend.CPU, Precision.FP32, str(refusal.value))}
    assert str(refusal.value) in caplog.text
    assert not list(cache.glob("*.engine"))


def test_int8_needs_a_calibrated_bundle(starter):
    with pytest.raises(BundleError, match="edge calibrate int8"):
        open_runners(replace(starter, detector=replace(starter.detector, int8_ranges={})), precision=Precision.INT8)


def test_running_allocates_nothing_and_survives_a_failed_launch(detector):
    with standin() as rules, open_runner(detector, Backend.TENSORRT, Precision.FP16) as runner:
        failing = mock.patch.dict(os.environ, STANDIN_FAULTS="execute")
        with failing, pytest.raises(BackendError, match="could not run the network: Cask"):
            runner.run(np.zeros((1, 3, 16, 16), np.float32))
        for count, rows, columns in ((1, 68, 120), (5, 2, 2), (1, 120, 68)):
            maps = runner.run(np.zeros((count, 3, 8 * rows, 8 * columns), np.float32))["maps"]
            assert (maps.shape, np.isfinite(maps).all()) == ((count, 3, rows, columns), True)
        assert [rules.calls["mem_alloc"], rules.calls["pagelocked_empty"], rules.alive["Stream"]] == [3, 2, 1]


@pytest.mark.parametrize("ending", ["pass", "del diagnoser", "raise SystemExit"])
def test_a_program_that_never_closes_leaks_no_context(ending):
    # The stand-in's check at exit is registered first, so that it runs last, as pycuda's does.
    program = f"import standin_rules, engine\ndiagnoser = engine.Diagnoser(backend='tensorrt')\n{ending}"
    done = subprocess.run([sys.executable, "-c", program], env=standin_environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
