"""What the networks cost to run: the classifier for one crop, and the detector for a 1080p frame."""

import statistics
from typing import Any

import numpy as np

from engine.diagnoser import Diagnoser
from engine.graphs.structure import Structure
from engine.preprocessing.pyramid import level_sizes, levels_of, padded
from engine.profiling.stages import time_runs

FRAME = (1920, 1080)
TIMED_RUNS = 20


def cost_of(diagnoser: Diagnoser) -> dict[str, Any]:
    pixels, runner = np.random.default_rng(0).integers(256, size=(*FRAME[::-1], 3), dtype=np.uint8), diagnoser.runner
    levels = [padded(level) for level in levels_of(pixels, level_sizes(*FRAME))]
    return _cost(diagnoser, "classifier", [diagnoser.bundle.classifier.preprocessing.resize(pixels)]) | {
        "backend": runner.backend.value,
        "precision": runner.precision.value,
        "device": runner.device,
        "detector": _cost(diagnoser, "detector", levels),
    }


def _cost(diagnoser: Diagnoser, role: str, views: list[np.ndarray]) -> dict[str, Any]:
    network = diagnoser.bundle.networks[role]
    structure, side = Structure(network.graph, network.preprocessing.size), network.preprocessing.size
    # The detector is all convolutions, so its work grows exactly as the area does.
    macs = structure.macs(structure.widths) * sum(view[..., 0].size for view in views) // side**2
    batches = [network.preprocessing.batch_of([view]) for view in views]
    return {
        "parameters": structure.parameters(structure.widths),
        "macs": macs,
        "flops": 2 * macs,
        "latency_ms": round(statistics.median(time_runs(diagnoser.runners[role], [batches], TIMED_RUNS)), 3),
    }
