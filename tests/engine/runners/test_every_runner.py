"""One contract for the CPU runner, the TensorRT runner on the stand-ins, on real CUDA, and on real TensorRT."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib.util import find_spec

import numpy as np
import pytest

from engine.errors import BackendError
from engine.preprocessing.pyramid import level_sizes, levels_of, padded
from engine.runners.choice import open_runners
from engine.runners.cpu import CpuRunner
from engine.runners.reference import TOLERANCE, check_reference, extreme_views, relative_error
from engine.runners.tensorrt.gpu import missing_package
from engine.runtime.precisions import Backend, Precision
from tests.support.real_cuda import standin_on_real_cuda
from tests.support.standin_control import standin

NEEDS_GPU = [
    pytest.mark.gpu,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(bool(missing_package()), reason="no TensorRT"),
]
NEEDS_CUDA = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("pycuda"), reason="no pycuda")]
RUNNERS = [
    pytest.param((kind, precision), id=f"{kind}-{precision}", marks=NEEDS_GPU if kind == "hardware" else ())
    for kind in ("cpu", "10.3.0", "11.4.0", "hardware")
    for precision in Precision
] + [pytest.param(("cuda", Precision.FP32), id="cuda", marks=NEEDS_CUDA)]


@pytest.fixture(scope="module", params=RUNNERS)
def runners(request, starter, tmp_path_factory):
    kind, precision = request.param
    libraries = standin(kind) if kind[0].isdigit() else standin_on_real_cuda() if kind == "cuda" else nullcontext()
    with pytest.MonkeyPatch.context() as patch, libraries:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        opened = open_runners(starter, Backend.CPU if kind == "cpu" else Backend.TENSORRT, precision)
        yield opened
        for role, runner in opened.items():
            runner.close()
            with pytest.raises(BackendError, match="closed"):
                runner.run(starter.networks[role].preprocessing.new_batch(1))


@pytest.fixture(scope="module")
def exact(starter):
    return {role: CpuRunner(network.graph) for role, network in starter.networks.items()}


@pytest.fixture(params=["detector", "classifier"])
def role(request):
    return request.param


@pytest.fixture
def runner(runners, role):
    return runners[role]


@pytest.fixture
def batch(starter, canopy, role):
    way = starter.networks[role].preprocessing
    return way.batch_of([canopy[12 * n :, 22 * n :][: way.size, : way.size] for n in range(17)])


def assert_agrees(runner, exact, batch):
    found, expected = runner.run(batch), exact.run(batch)
    assert {name: output.shape for name, output in found.items()} == {name: own.shape for name, own in expected.items()}
    assert {(type(output), output.dtype.name) for output in found.values()} == {(np.ndarray, "float32")}
    assert relative_error(found, expected) <= TOLERANCE[runner.precision]


def test_it_reproduces_the_reference(runner, starter, role):
    assert check_reference(runner, starter.networks[role]) <= TOLERANCE[runner.precision]


def test_any_batch_length_agrees_with_fp32_on_the_cpu(runner, exact, role, batch):
    for count in (1, 2, 17):
        assert_agrees(runner, exact[role], batch[:count])


def test_the_detector_takes_the_levels_of_wide_tall_and_tiny_pictures(runners, exact, starter, canopy):
    for picture in (np.tile(canopy[:48], (1, 4, 1)), np.tile(canopy[:, :48], (5, 1, 1)), canopy[:9, :9]):
        for level in levels_of(picture, level_sizes(*picture.shape[1::-1])):
            batch = starter.detector.preprocessing.batch_of([padded(level)])
            assert_agrees(runners["detector"], exact["detector"], batch)


def test_outputs_are_the_callers_from_any_thread(runner, batch):
    parts = [batch[start : start + 1 + start % 2] for start in range(6)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(runner.run, parts))
    for part, outputs in zip(parts, together, strict=True):
        np.testing.assert_equal(runner.run(part), outputs)
    assert relative_error(together[0], together[2]) > 0


def test_a_strided_batch_is_read_as_it_looks(runner, batch):
    np.testing.assert_equal(runner.run(batch[:4:2, :, ::-1]), runner.run(batch[:4:2, :, ::-1].copy()))


def test_extreme_frames_give_numbers(runner, starter, role):
    way = starter.networks[role].preprocessing
    assert all(np.isfinite(output).all() for output in runner.run(way.batch_of(extreme_views(way))).values())


def test_a_wrong_input_is_refused(runner, batch, role):
    cut = batch[:1, :2] if role == "detector" else batch[:1, :, :48]
    for wrong in (batch[:0], batch[0], cut, batch[:1].astype(float)):
        with pytest.raises(ValueError, match="expected float32 views"):
            runner.run(wrong)


def test_stages_and_layers_are_timed(runner, batch):
    trace = []
    runner.run(batch[:2], trace)
    assert {span.stage for span in trace} == {"copy_in", "compute", "copy_out"}
    assert {len(times) for times in runner.time_layers(batch[:1], runs=2).values()} == {2}
