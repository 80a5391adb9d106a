"""Each precision on one back end, against FP32 on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.bundle import Bundle
from engine.diagnoser import Diagnoser
from engine.errors import BackendError, BundleError
from engine.profiling.stages import summarise, time_runs
from engine.profiling.workload import Inputs, Workload
from engine.runners.base import Outputs, joined
from engine.runners.choice import USUAL_PRECISION
from engine.runners.reference import TOLERANCE, check_reference, extreme_views, relative_error
from engine.runtime.precisions import Backend, Precision

CLEARLY_FASTER = 0.9  # of the usual precision's time; a smaller gain is not worth INT8's rounding


@dataclass(frozen=True)
class Row:
    """Of all the networks. `failure` says why a precision is unfit, and `skipped` why it was not tried."""

    precision: Precision
    size_mb: float | None = None
    median_ms: float | None = None
    p99_ms: float | None = None
    agreement: float | None = None  # the share of views with the answer that FP32 gives
    error: float | None = None
    failure: str | None = None
    skipped: str | None = None


class _Said(NamedTuple):
    answers: np.ndarray  # for each view
    outputs: dict[str, Outputs]  # by role, and flattened, since levels differ in size


def compare_precisions(
    bundle: Bundle, backend: Backend, workload: Workload, inputs: Sequence[Inputs], runs: int
) -> list[Row]:
    with Diagnoser(bundle, Backend.CPU, Precision.FP32) as exact:
        expected = _said_by(exact, workload, inputs)
    rows = []
    for precision in Precision:
        try:
            with Diagnoser(bundle, backend, precision) as diagnoser:
                rows.append(_measure(diagnoser, workload, inputs, expected, runs))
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


def _measure(diagnoser: Diagnoser, workload: Workload, inputs: Sequence[Inputs], expected: _Said, runs: int) -> Row:
    runners, precision, extremes = diagnoser.runners, diagnoser.runner.precision, []
    for role, network in diagnoser.bundle.networks.items():
        check_reference(runners[role], network)
        extremes.append(runners[role].run(network.preprocessing.batch_of(extreme_views(network.preprocessing))))
    found = _said_by(diagnoser, workload, inputs)
    if not all(np.isfinite(output).all() for own in (*extremes, *found.outputs.values()) for output in own.values()):
        raise BackendError("it gives NaN or infinity on some frames")
    error = max(relative_error(outputs, expected.outputs[role]) for role, outputs in found.outputs.items())
    times = [time_runs(runner, [frame[role] for frame in inputs], runs) for role, runner in runners.items()]
    latency = summarise(np.sum(times, 0))
    return Row(
        precision,
        size_mb=round(sum(runner.size_bytes for runner in runners.values()) / 1e6, 2),
        median_ms=latency["median_ms"],
        p99_ms=latency["p99_ms"],
        agreement=round(float(np.mean(found.answers == expected.answers)), 4),
        error=round(error, 5),
        failure=None if error <= TOLERANCE[precision] else "its outputs are too far from the CPU runner's",
    )


def _said_by(diagnoser: Diagnoser, workload: Workload, inputs: Sequence[Inputs]) -> _Said:
    answers = [tile.label or tile.status for diagnosis in workload.diagnoses(diagnoser) for tile in diagnosis.tiles]
    outputs = {}
    for role, runner in diagnoser.runners.items():
        if parts := [runner.run(batch) for frame in inputs for batch in frame[role]]:
            outputs[role] = joined([{name: values.ravel() for name, values in part.items()} for part in parts])
    return _Said(np.array(answers), outputs)
