"""A whole profile. docs/jetson.md describes its fields."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from engine.bundle import Bundle
from engine.diagnoser import Diagnoser
from engine.errors import BackendError
from engine.profiling.board import jetson_state, peak_memory_mb
from engine.profiling.comparison import best_precision, compare_precisions
from engine.profiling.stages import END_TO_END, summarise_stages, time_runs, trace_frames
from engine.profiling.workload import Inputs, Workload
from engine.runners.base import Runner
from engine.runners.choice import gpu_device, prefer, tensorrt_expected
from engine.runners.reference import reference_views
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Span

FORMAT_VERSION = 1
MAX_LAYER_RUNS, MAX_COMPARISON_RUNS = 10, 20

Report = dict[str, Any]


class Profile(NamedTuple):
    report: Report
    traces: list[list[Span]]
    usual_batches: dict[str, np.ndarray]  # by role: the detector's finest level, and a frame's crops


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
) -> Profile:
    """With `check` it also judges the board, and stores the precision that is to be the default on it."""
    with Diagnoser(bundle, Backend.AUTO if check and backend is Backend.TENSORRT else backend, precision) as diagnoser:
        runner = diagnoser.runner
        traces = trace_frames(diagnoser, workload, warm_up, runs)
        # Read now: the clocks are still under load, and the passes below take memory that the node does not.
        jetson, peak_mb = jetson_state(), peak_memory_mb()
        inputs, few_runs = workload.inputs(diagnoser), min(runs, MAX_COMPARISON_RUNS)
        usual = {role: _usual_batches(bundle, role, inputs) for role in bundle.networks}
        layers = _layer_table(diagnoser, usual, min(runs, MAX_LAYER_RUNS))
        networks = {
            role: _network_row(own, [frame[role] for frame in inputs], few_runs)
            for role, own in diagnoser.runners.items()
        }
        views = len(next(workload.diagnoses(diagnoser)).tiles)
        gpu_bytes = sum(own.gpu_memory_bytes or 0 for own in diagnoser.runners.values())
    stages = summarise_stages(traces)
    compared_on, device, failures = runner.backend, runner.device, []
    if check and runner.fallback_reason:
        # One precision that fails sends the timing to the CPU, and the others may still work on the GPU.
        try:
            compared_on, device = Backend.TENSORRT, gpu_device()
        except BackendError as error:
            failures = [str(error)] if backend is Backend.TENSORRT or tensorrt_expected() else []
    rows = compare_precisions(bundle, compared_on, workload, inputs, few_runs) if compare or check else []
    report = {
        "v": FORMAT_VERSION,
        "model": bundle.id,
        "backend": runner.backend.value,
        "precision": runner.precision.value,
        "device": runner.device,
        "fallback_reason": runner.fallback_reason,
        "jetson": jetson,
        "input": workload.description,
        "views": views,
        "warm_up": warm_up,
        "runs": runs,
        "stages": stages,
        "throughput_fps": round(1000 / stages[END_TO_END]["mean_ms"], 1),
        "peak_memory_mb": peak_mb,
        "gpu_memory_mb": None if runner.gpu_memory_bytes is None else round(gpu_bytes / 1e6, 1),
        "networks": networks,
        "layers": layers,
        "compared_on": compared_on.value,
        "precisions": [asdict(row) for row in rows],
    }
    if check:
        best = best_precision(rows, compared_on)
        prefer(bundle, device, best)
        failures += [f"{row.precision}: {row.failure}" for row in rows if row.failure]
        report["check"] = {"passed": not failures, "failures": failures, "default_precision": best.value}
    return Profile(report, traces, {role: batches[0] for role, batches in usual.items()})


def _usual_batches(bundle: Bundle, role: str, inputs: Sequence[Inputs]) -> list[np.ndarray]:
    """Of the picture that gives the network the median amount of work, or one drawn crop if none gives it any."""
    frames = sorted((frame[role] for frame in inputs if frame[role]), key=lambda own: sum(map(np.size, own)))
    way = bundle.networks[role].preprocessing
    return frames[len(frames) // 2] if frames else [way.batch_of(reference_views(way)[:1])]


def _network_row(runner: Runner, frames: Sequence[Sequence[np.ndarray]], runs: int) -> dict[str, float]:
    return {
        "inputs": round(statistics.fmean(sum(map(len, batches)) for batches in frames), 1),
        "median_ms": round(statistics.median(time_runs(runner, frames, runs)), 4),
        "size_mb": round(runner.size_bytes / 1e6, 2),
    }


def _layer_table(diagnoser: Diagnoser, usual: Inputs, runs: int) -> list[dict[str, Any]]:
    medians: dict[tuple[str, str], float] = defaultdict(float)
    for role, batches in usual.items():
        for batch in batches:
            for name, times_ms in diagnoser.runners[role].time_layers(batch, runs).items():
                medians[role, name] += statistics.median(times_ms)
    total = sum(medians.values()) or 1
    return [
        {"network": role, "name": name, "median_ms": round(ms, 4), "share": round(ms / total, 4)}
        for (role, name), ms in medians.items()
    ]
