"""A whole profile. docs/jetson.md describes its fields."""

import statistics
from dataclasses import asdict
from typing import Any

from engine.bundle import Bundle
from engine.diagnoser import Diagnoser
from engine.errors import BackendError
from engine.profiling.board import jetson_state, peak_memory_mb
from engine.profiling.comparison import best_precision, compare_precisions
from engine.profiling.stages import END_TO_END, summarise_stages, trace_frames
from engine.profiling.workload import Workload
from engine.runners.base import MAX_BATCH
from engine.runners.choice import gpu_device, prefer, tensorrt_expected
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Span

FORMAT_VERSION = 1
MAX_LAYER_RUNS, MAX_COMPARISON_RUNS = 10, 20

Report = dict[str, Any]


def run_profile(
    bundle: Bundle,
    workload: Workload,
    backend: Backend,
    precision: Precision | None,
    *,
    warm_up: int,
    runs: int,
    compare: bool,
    check: bool,
) -> tuple[Report, list[list[Span]]]:
    """With `check` it also judges the board, and stores the precision that is to be the default on it."""
    with Diagnoser(bundle, Backend.AUTO if check and backend is Backend.TENSORRT else backend, precision) as diagnoser:
        runner = diagnoser.runner
        traces = trace_frames(diagnoser, workload, warm_up, runs)
        # Read now: the clocks are still under load, and the passes below take memory that the node does not.
        jetson, peak_mb = jetson_state(), peak_memory_mb()
        batches = workload.batches(diagnoser)
        layers = runner.time_layers(batches[0][:MAX_BATCH], min(runs, MAX_LAYER_RUNS))
    stages = summarise_stages(traces)
    compared_on, device, failures = runner.backend, runner.device, []
    if check and runner.fallback_reason:
        # One precision that fails sends the timing to the CPU, and the others may still work on the GPU.
        try:
            compared_on, device = Backend.TENSORRT, gpu_device()
        except BackendError as error:
            failures = [str(error)] if backend is Backend.TENSORRT or tensorrt_expected() else []
    rows = compare_precisions(bundle, compared_on, batches, min(runs, MAX_COMPARISON_RUNS)) if compare or check else []
    report = {
        "v": FORMAT_VERSION,
        "model": bundle.id,
        "backend": runner.backend.value,
        "precision": runner.precision.value,
        "device": runner.device,
        "fallback_reason": runner.fallback_reason,
        "jetson": jetson,
        "input": workload.description,
        "views": len(batches[0]),
        "warm_up": warm_up,
        "runs": runs,
        "stages": stages,
        "throughput_fps": round(1000 / stages[END_TO_END]["mean_ms"], 1),
        "peak_memory_mb": peak_mb,
        "gpu_memory_mb": None if runner.gpu_memory_bytes is None else round(runner.gpu_memory_bytes / 1e6, 1),
        "layers": _layer_table(layers),
        "compared_on": compared_on.value,
        "precisions": [asdict(row) for row in rows],
    }
    if check:
        best = best_precision(rows, compared_on)
        prefer(bundle, device, best)
        failures += [f"{row.precision}: {row.failure}" for row in rows if row.failure]
        report["check"] = {"passed": not failures, "failures": failures, "default_precision": best.value}
    return report, traces


def _layer_table(times_ms: dict[str, list[float]]) -> list[dict[str, Any]]:
    medians = {name: statistics.median(times) for name, times in times_ms.items()}
    total = sum(medians.values()) or 1
    return [{"name": name, "median_ms": round(ms, 4), "share": round(ms / total, 4)} for name, ms in medians.items()]
