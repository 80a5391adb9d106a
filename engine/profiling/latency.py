"""A table of each layer's time at several widths, measured on a board so that pruning elsewhere can aim at latency."""

import json
import re
import statistics
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from engine.bundle import Network
from engine.errors import TeascoutError
from engine.graphs.structure import Structure
from engine.profiling.stages import time_runs
from engine.runners.choice import open_runner
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference
from engine.runtime.atomic import replacing
from engine.runtime.precisions import Backend, Precision
from engine.runtime.progress import track

FORMAT_VERSION = 2
PRUNED_ROLES = ("detector", "classifier")
SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)  # of every width; on TensorRT each costs an engine build
RUNS = 15


@dataclass(frozen=True)
class LatencyTable:
    structure: str  # the digest of the network that it is for
    device: str
    precision: str
    views: int
    weights: list[list[int]]  # for each layer, its number of weights at each of the shares
    ms: list[list[float]]  # and its time there, with the operators that follow it

    def model_for(self, structure: Structure) -> Callable[[np.ndarray], float]:
        """Milliseconds for any widths. A layer is never taken to be faster than it is with fewer weights."""
        if structure.digest != self.structure:
            raise TeascoutError("the latency table is of another network; run `edge profile` with this bundle again")
        sizes, ms = np.array(self.weights, float), np.maximum.accumulate(self.ms, axis=1)
        spans, rises = np.maximum(np.diff(sizes), 1), np.diff(ms)

        def latency(widths: np.ndarray) -> float:
            reached = np.clip(
                (structure.layer_sizes(widths)[:, None] - sizes[:, :-1] + 1 - np.sign(np.diff(sizes))) / spans, 0, 1
            )
            return float(ms[:, 0].sum() + (reached * rises).sum())

        return latency

    @classmethod
    def load(cls, path: Path, role: str) -> "LatencyTable":
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("v")) > FORMAT_VERSION:
                raise TeascoutError(f"{path}: a newer release wrote this table; upgrade Teascout")
            tables = {"classifier": cls(**fields)} if version == 1 else {n: cls(**own) for n, own in fields.items()}
            if not (table := tables.get(role)):
                raise TeascoutError(
                    f"{path}: has no times for the {role}; write it again with `edge profile --latency-table`, "
                    "or prune with --network classifier"
                )
            if not np.isfinite(np.array([table.weights, table.ms], float)).all():
                raise ValueError("it holds a time that is not a number")
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise TeascoutError(f"{path}: not a table written by `edge profile --latency-table`") from error
        return table


def save_tables(tables: Mapping[str, LatencyTable], path: Path) -> None:
    """By role."""
    with replacing(path) as file:
        file.write(json.dumps({"v": FORMAT_VERSION} | {role: asdict(own) for role, own in tables.items()}).encode())


def measure_latency(network: Network, backend: Backend, precision: Precision, batch: np.ndarray) -> LatencyTable:
    """The times are for `batch`. A detector's is larger than its training size, and only the shares matter."""
    structure = Structure(network.graph, network.preprocessing.size)
    sizes, times = [], []
    for share in track(SHARES, "timing narrowed networks"):
        widths = structure.scaled(share) if share < 1 else structure.widths
        graph = structure.graph_with(structure.narrowed([np.arange(width) for width in widths]))
        with CpuRunner(graph) as exact:
            narrowed = replace(network, graph=graph, reference=record_reference(exact, network.preprocessing))
        with open_runner(narrowed, backend, precision) as runner:
            kernels = {name: statistics.median(ms) for name, ms in runner.time_layers(batch, RUNS).items()}
            sizes.append(structure.layer_sizes(widths).round())
            shares = _by_layer(structure, kernels) + 1e-9 * (macs := sizes[-1] * structure.positions) / macs.sum()
            # Timing the layers slows them, and some of the time is in no layer.
            times.append(shares / shares.sum() * statistics.median(time_runs(runner, [[batch]], RUNS)))
    weights, ms = np.transpose(sizes).astype(int).tolist(), np.transpose(times).round(5).tolist()
    return LatencyTable(structure.digest, runner.device, runner.precision.value, len(batch), weights, ms)


def _by_layer(structure: Structure, kernels: dict[str, float]) -> np.ndarray:
    """Runtimes name a fused kernel after nodes in it. Each node's time goes to the last layer before it."""
    layers = {layer.name: index for index, layer in enumerate(structure.layers)}
    owners, last = {}, 0
    for node in structure.model.graph.node:
        owners[node.name] = last = layers.get(node.name, last)
    ms = np.zeros(len(layers))
    for kernel, time_ms in kernels.items():
        named = [owners[name] for name in re.findall(r"/[\w./]+", kernel) if name in owners]
        np.add.at(ms, named, time_ms / max(len(named), 1))
    return ms
