"""The figures of an evaluation. docs/evaluation.md describes them."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from engine.postprocessing.second_look import look_at

from calibrate.evaluation.corruptions import Hardship
from calibrate.evaluation.metrics import Scoring
from calibrate.evaluation.selection import Selection
from calibrate.photos import spread_over_classes, view_of
from engine.datasets import Sample
from engine.diagnoser import Diagnoser
from engine.graphs.structure import Structure
from engine.postprocessing.postprocessor import WHOLE, Judge
from engine.preprocessing.quality import find_fault
from engine.profiling.stages import time_runs
from engine.results import NOT_TEA, Tile
from engine.runners.base import MAX_BATCH
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track

FORMAT_VERSION = 1
HARDSHIP_PHOTOS, MISTAKES = 300, 24
TIMED_RUNS = 30

Report = dict[str, Any]


class Judged(NamedTuple):
    chances: np.ndarray
    verdicts: list[Tile]


def evaluate_bundle(
    diagnoser: Diagnoser, photos: Selection, hardships: Mapping[str, Hardship]
) -> tuple[Report, list[np.ndarray]]:
    """The report, and the view of each mistake in it."""
    bundle, samples = diagnoser.bundle, photos.samples
    labels = [*bundle.labels, *sorted({sample.label for sample in samples} - set(bundle.labels))]
    (judged,) = _judge(diagnoser, samples, [None], "scoring")
    scoring = _scoring(labels, samples, judged)
    classes, means = scoring.by_class()
    wrong = np.flatnonzero(scoring.answers != scoring.truth)
    worst = wrong[np.argsort(-judged.chances[wrong].max(1), kind="stable")][:MISTAKES]
    report = {
        "v": FORMAT_VERSION,
        "model": bundle.id,
        "architecture": bundle.architecture["name"],
        "split": photos.split,
        "photos": len(samples),
        "groups": scoring.group_count,
        "unreadable": photos.unreadable,
        "notes": list(photos.notes),
        **_accuracies(scoring, judged),
        "macro": means,
        "classes": classes,
        "confusion": {"labels": labels, "counts": scoring.confusion()},
        "statuses": dict(Counter(tile.status for tile in judged.verdicts).most_common()),
        "robustness": _robustness(diagnoser, labels, samples, hardships),
        "cost": _cost(diagnoser, samples[0]),
        "mistakes": [
            {
                "path": str(samples[index].path),
                "label": samples[index].label,
                "answer": labels[scoring.answers[index]],
                "confidence": round(float(judged.chances[index].max()), 4),
                "status": judged.verdicts[index].status,
            }
            for index in worst
        ],
        "training": {key: bundle.training.get(key) for key in ("recipe", "best_epoch", "history", "pruning")},
    }
    return report, [view_of(samples[index], bundle.preprocessing) for index in worst]


def _judge(
    diagnoser: Diagnoser, samples: Sequence[Sample], hardships: Sequence[Hardship | None], description: str
) -> list[Judged]:
    """Under each hardship, through the node's own resize, quality gate, denoising, runner and thresholds."""
    bundle = diagnoser.bundle

    def prepare(index: int) -> tuple[np.ndarray, list[bool]]:
        clean = view_of(samples[index], bundle.preprocessing)
        views = [harm(clean, np.random.default_rng(index)) if harm else clean for harm in hardships]
        return bundle.preprocessing.batch_of(views), [bool(find_fault(view)) for view in views]

    judge, parts, verdicts, step = Judge(bundle), [], [], max(MAX_BATCH // len(hardships), 2)
    with ThreadPoolExecutor(usable_cores()) as pool:
        for start in track(range(0, len(samples), step), description):
            inputs, faulty = zip(*pool.map(prepare, range(start, min(start + step, len(samples)))), strict=True)
            parts.append(judge.chances(outputs := look_at(np.concatenate(inputs), 1, bundle, diagnoser.runner)))
            judged = zip(judge.photos(outputs), np.ravel(faulty), strict=True)
            verdicts += [Tile.unusable(WHOLE) if fault else tile for tile, fault in judged]
    chances, kinds = np.concatenate(parts), len(hardships)
    return [Judged(chances[kind::kinds], verdicts[kind::kinds]) for kind in range(kinds)]


def _scoring(labels: list[str], samples: Sequence[Sample], judged: Judged) -> Scoring:
    truth = np.array([labels.index(sample.label) for sample in samples])
    return Scoring(labels, truth, judged.chances.argmax(1), judged.chances, [sample.group for sample in samples])


def _accuracies(scoring: Scoring, judged: Judged) -> dict[str, Any]:
    said = np.array([NOT_TEA if tile.status == NOT_TEA else tile.label for tile in judged.verdicts], object)
    return {
        "accuracy": scoring.share(scoring.answers == scoring.truth),
        "verdict_accuracy": scoring.share(said == np.array(scoring.labels, object)[scoring.truth]),
    }


def _robustness(
    diagnoser: Diagnoser, labels: list[str], samples: Sequence[Sample], hardships: Mapping[str, Hardship]
) -> list[dict[str, Any]]:
    if not hardships:
        return []
    samples = samples if len(samples) <= HARDSHIP_PHOTOS else spread_over_classes(samples, HARDSHIP_PHOTOS)
    each = _judge(diagnoser, samples, [None, *hardships.values()], "scoring under hardships")
    return [
        {
            "condition": name,
            "photos": len(samples),
            "unusable": round(statistics.fmean(tile.status == "unusable" for tile in judged.verdicts), 4),
        }
        | _accuracies(_scoring(labels, samples, judged), judged)
        for name, judged in zip(["clean", *hardships], each, strict=True)
    ]


def _cost(diagnoser: Diagnoser, sample: Sample) -> dict[str, Any]:
    bundle, runner, structure = diagnoser.bundle, diagnoser.runner, Structure(diagnoser.bundle.network)
    batch = bundle.preprocessing.batch_of([view_of(sample, bundle.preprocessing)])
    return {
        "parameters": structure.parameters(structure.widths),
        "macs": (macs := structure.macs(structure.widths)),
        "flops": 2 * macs,
        "latency_ms": round(statistics.median(time_runs(runner, [batch], TIMED_RUNS)), 3),
        "backend": runner.backend.value,
        "precision": runner.precision.value,
        "device": runner.device,
    }
