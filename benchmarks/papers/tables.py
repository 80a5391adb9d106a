"""Results as Markdown."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from benchmarks.papers.rows import Row
from benchmarks.papers.running import key_of

MOST_SEEDS = 10


def table_lines(rows: Sequence[Row], results: dict[str, dict[str, Any]]) -> Iterator[str]:
    pruning = any(row.run.cut for row in rows)
    third = "Reward" if pruning else "With noise"
    yield f"| Row | Paper | Validation | Test, by seed | {third} | Parameters | Multiply-adds |"
    yield "|---" * 7 + "|"
    for row in rows:
        keys = (key_of(row.run.seeded(seed)) for seed in range(MOST_SEEDS))
        if not (runs := [results[key] for key in keys if key in results]):
            yield f"| {row.name} | {row.claim} | not run | | | | |"
            continue
        each = ", ".join(f"{100 * run['accuracy']:.1f}" for run in runs)
        accuracy, noisy, parameters, macs = (
            fmean(run[name] for run in runs) for name in ("val_accuracy", "noisy_accuracy", "parameters", "macs")
        )
        reward = f"{fmean(run['reward'] for run in runs):.2f}" if row.run.cut else ""
        cells = [f"{100 * accuracy:.1f}", each, reward if pruning else f"{100 * noisy:.1f}"]
        yield f"| {row.name} | {row.claim} | {' | '.join(cells)} | {parameters / 1e6:.2f} M | {macs / 1e6:.0f} M |"
