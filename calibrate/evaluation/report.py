"""The figures of an evaluation. docs/evaluation.md describes them."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from calibrate.evaluation.answers import Answers, answers_to
from calibrate.evaluation.corruptions import Corruption
from calibrate.evaluation.cost import cost_of
from calibrate.evaluation.metrics import CLASS_SCORES, NO_SCORE, Scoring
from calibrate.evaluation.selection import Selection
from calibrate.photos import spread_over_classes, view_of
from calibrate.spot_scores import count_spots
from engine.datasets import Sample
from engine.datasets.annotations import annotations_of
from engine.diagnoser import Diagnoser
from engine.results import HEALTHY, NOT_TEA

FORMAT_VERSION = 1
CORRUPTED_PICTURES, MISTAKES = 300, 24

Report = dict[str, Any]


def evaluate_bundle(
    diagnoser: Diagnoser, photos: Selection, corruptions: Mapping[str, Corruption]
) -> tuple[Report, list[np.ndarray]]:
    """The report, and the classifier's view of each mistake in it."""
    bundle, (answers,) = diagnoser.bundle, answers_to(diagnoser, photos.samples, [None], "scoring")
    samples = answers.shown
    labels = [*bundle.labels, *sorted({sample.label for sample in samples} - set(bundle.labels))]
    guesses = [labels[index] for index in answers.probabilities.argmax(1)]
    surest_first = np.argsort(-answers.probabilities.max(1), kind="stable")
    worst = [index for index in surest_first if guesses[index] != samples[index].label][:MISTAKES]
    report = {
        "v": FORMAT_VERSION,
        "model": bundle.id,
        "architecture": bundle.classifier.architecture,
        "split": photos.split,
        "photos": len(samples),
        "groups": len({str(sample.group) for sample in samples}),
        "unreadable": photos.unreadable,
        "notes": list(photos.notes),
        **_accuracies(labels, answers),
        **_by_class(labels, answers),
        "statuses": dict(Counter(verdict.status for verdict in answers.verdicts).most_common()),
        **_spots(photos.samples, answers),
        "robustness": _robustness(diagnoser, labels, photos.samples, corruptions),
        "cost": cost_of(diagnoser),
        "mistakes": [
            {
                "path": str(samples[index].path),
                "label": samples[index].label,
                "answer": guesses[index],
                "confidence": round(float(answers.probabilities[index].max()), 4),
                "status": answers.verdicts[index].status,
            }
            for index in worst
        ],
        "training": {key: bundle.training.get(key) for key in ("recipe", "best_epoch", "history", "pruning")},
    }
    return report, [view_of(answers.shown[index], bundle.classifier.preprocessing) for index in worst]


def _scoring(labels: list[str], answers: Answers) -> Scoring:
    truth = np.array([labels.index(sample.label) for sample in answers.shown])
    groups = [sample.group for sample in answers.shown]
    return Scoring(labels, truth, answers.probabilities.argmax(1), answers.probabilities, groups)


def _accuracies(labels: list[str], answers: Answers) -> Report:
    if not answers.shown:
        return {"accuracy": NO_SCORE, "verdict_accuracy": NO_SCORE}
    scoring = _scoring(labels, answers)
    said = np.array([NOT_TEA if verdict.status == NOT_TEA else verdict.label for verdict in answers.verdicts], object)
    return {
        "accuracy": scoring.share(scoring.answers == scoring.truth),
        "verdict_accuracy": scoring.share(said == np.array(labels, object)[scoring.truth]),
    }


def _by_class(labels: list[str], answers: Answers) -> Report:
    if not answers.shown:
        nothing = {"labels": labels, "counts": [[0] * len(labels)] * len(labels)}
        return {"macro": dict.fromkeys(CLASS_SCORES, NO_SCORE), "classes": {}, "confusion": nothing}
    scoring = _scoring(labels, answers)
    classes, means = scoring.by_class()
    return {"macro": means, "classes": classes, "confusion": {"labels": labels, "counts": scoring.confusion()}}


def _spots(samples: Sequence[Sample], answers: Answers) -> Report:
    """Nothing without boxed pictures. A healthy picture in a folder of them is one with no box."""
    folders = {sample.path.parent for sample in samples if sample.crop}
    boxed = [one for one in annotations_of(samples) if one.path.parent in folders and one.label in (None, HEALTHY)]
    if not boxed:
        return {}
    counts = count_spots((annotation, answers.diagnoses[annotation.path]) for annotation in boxed)
    figures = {
        "pictures": counts.pictures,
        "boxes": counts.boxes,
        "found": round(counts.found / counts.boxes, 4) if counts.boxes else None,
        "false_a_picture": round(counts.false / counts.pictures, 4),
        "doubtful_a_picture": round(counts.doubtful / counts.pictures, 4),
        "doubled": round(counts.doubled / max(counts.found, 1), 4),
    }
    return {"spots": figures}


def _robustness(
    diagnoser: Diagnoser, labels: list[str], samples: Sequence[Sample], corruptions: Mapping[str, Corruption]
) -> list[Report]:
    if not corruptions:
        return []
    in_turn = list(dict.fromkeys(sample.path for sample in spread_over_classes(samples, len(samples))))
    chosen = set(in_turn[:CORRUPTED_PICTURES])
    samples = [sample for sample in samples if sample.path in chosen]
    each = answers_to(diagnoser, samples, [None, *corruptions.values()], "scoring under corruptions")
    return [
        {
            "condition": name,
            "photos": len(answers.shown),
            "unusable": round(statistics.fmean(said.status == "unusable" for said in answers.diagnoses.values()), 4),
        }
        | _accuracies(labels, answers)
        | _spots(samples, answers)
        for name, answers in zip(["clean", *corruptions], each, strict=True)
    ]
