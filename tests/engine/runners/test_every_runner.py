"""One contract for the CPU runner, the TensorRT runner on the stand-ins, on real CUDA, and on real TensorRT."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib.util import find_spec

import numpy as np
import pytest

from engine.errors import BackendError
from engine.postprocessing.prototypes import Atlas
from engine.runners.choice import open_runner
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
def runner(request, starter, tmp_path_factory):
    kind, precision = request.param
    libraries = standin(kind) if kind[0].isdigit() else standin_on_real_cuda() if kind == "cuda" else nullcontext()
    with pytest.MonkeyPatch.context() as patch, libraries:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        with open_runner(starter, Backend.CPU if kind == "cpu" else Backend.TENSORRT, precision) as opened:
            yield opened
        with pytest.raises(BackendError, match="closed"):
            opened.run(starter.preprocessing.new_batch(1))


@pytest.fixture(scope="module")
def batch(starter, canopy):
    return starter.preprocessing.batch_of([canopy[12 * n :, 22 * n :][:224, :224] for n in range(17)])


def test_it_reproduces_the_reference(runner, starter):
    assert check_reference(runner, starter) <= TOLERANCE[runner.precision]


@pytest.mark.parametrize("count", [1, 2, 17])
def test_any_batch_length_agrees_with_fp32_on_the_cpu(runner, starter, batch, count):
    found = runner.run(batch[:count])
    width = len(Atlas.unpack(starter.features).scale)
    assert [output.shape for output in found] == [(count, len(starter.labels)), (count, width), (count, 1, 7, 7)]
    assert {(type(output), output.dtype.name) for output in found} == {(np.ndarray, "float32")}
    assert relative_error(found, CpuRunner(starter.network).run(batch[:count])) <= TOLERANCE[runner.precision]


def test_outputs_are_the_callers_from_any_thread(runner, batch):
    parts = [batch[start : start + 1 + start % 2] for start in range(6)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(runner.run, parts))
    for part, outputs in zip(parts, together, strict=True):
        np.testing.assert_equal(runner.run(part), outputs)
    assert not np.array_equal(together[0].logits, together[2].logits)


def test_a_strided_batch_is_read_as_it_looks(runner, batch):
    np.testing.assert_equal(runner.run(batch[:4:2, :, ::-1]), runner.run(batch[:4:2, :, ::-1].copy()))


def test_extreme_frames_give_numbers(runner, starter):
    outputs = runner.run(starter.preprocessing.batch_of(extreme_views(starter.preprocessing)))
    assert all(np.isfinite(output).all() for output in outputs)


def test_a_wrong_input_is_refused(runner, batch):
    for wrong in (batch[:0], batch[0], batch[:1, :, :100], batch[:1].astype(float)):
        with pytest.raises(ValueError, match="expected float32 views"):
            runner.run(wrong)


def test_stages_and_layers_are_timed(runner, batch):
    trace = []
    runner.run(batch[:2], trace)
    assert {span.stage for span in trace} == {"copy_in", "compute", "copy_out"}
    assert max(trace, key=lambda span: span.duration_ms).stage == "compute"
    assert {len(times) for times in runner.time_layers(batch[:2], runs=2).values()} == {2}
