"""Each precision on one back end, against FP32 on the CPU."""

from dataclasses import dataclass

import numpy as np

from engine.bundle import Bundle
from engine.errors import BackendError, BundleError
from engine.postprocessing.postprocessor import Judge
from engine.profiling.stages import summarise, time_runs
from engine.runners.base import Outputs, Runner
from engine.runners.choice import USUAL_PRECISION, open_runner
from engine.runners.cpu import CpuRunner
from engine.runners.reference import TOLERANCE, check_reference, extreme_views, relative_error
from engine.runtime.precisions import Backend, Precision

CLEARLY_FASTER = 0.9  # of the usual precision's time; a smaller gain is not worth INT8's rounding


@dataclass(frozen=True)
class Row:
    """`failure` says why a precision is unfit, and `skipped` why it was not tried."""

    precision: Precision
    size_mb: float | None = None
    median_ms: float | None = None
    p99_ms: float | None = None
    agreement: float | None = None  # the share of views with the answer that FP32 gives
    error: float | None = None
    failure: str | None = None
    skipped: str | None = None


def compare_precisions(bundle: Bundle, backend: Backend, batches: list[np.ndarray], runs: int) -> list[Row]:
    with CpuRunner(bundle.network) as exact:
        expected = _outputs_for(exact, batches)
    rows = []
    for precision in Precision:
        try:
            with open_runner(bundle, backend, precision) as runner:
                rows.append(_measure(runner, bundle, batches, expected, runs))
        except BundleError as error:
            rows.append(Row(precision, skipped=str(error)))
        except BackendError as error:
            rows.append(Row(precision, failure=str(error)))
    return rows


def best_precision(rows: list[Row], backend: Backend) -> Precision:
    """The back end's usual one, unless INT8 is clearly faster, or only FP32 is left."""
    fit = {row.precision: row.median_ms for row in rows if row.median_ms is not None and not row.failure}
    usual = USUAL_PRECISION[backend] if USUAL_PRECISION[backend] in fit else Precision.FP32
    return Precision.INT8 if fit.get(Precision.INT8, np.inf) < CLEARLY_FASTER * fit.get(usual, 0) else usual


def _measure(runner: Runner, bundle: Bundle, batches: list[np.ndarray], expected: Outputs, runs: int) -> Row:
    check_reference(runner, bundle)
    extremes = runner.run(bundle.preprocessing.batch_of(extreme_views(bundle.preprocessing)))
    found = _outputs_for(runner, batches)
    if not all(np.isfinite(output).all() for output in (*extremes, *found)):
        raise BackendError("it gives NaN or infinity on some frames")
    error = relative_error(found, expected)
    ours, theirs = map(Judge(bundle).answers, (found, expected))
    latency = summarise(time_runs(runner, batches, runs))
    return Row(
        runner.precision,
        size_mb=round(runner.size_bytes / 1e6, 2),
        median_ms=latency["median_ms"],
        p99_ms=latency["p99_ms"],
        agreement=round(float(np.mean(ours == theirs)), 4),
        error=round(error, 5),
        failure=None if error <= TOLERANCE[runner.precision] else "its outputs are too far from the CPU runner's",
    )


def _outputs_for(runner: Runner, batches: list[np.ndarray]) -> Outputs:
    return Outputs.joined([runner.run(batch) for batch in batches])
