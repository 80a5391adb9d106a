"""Scores on labelled photos."""

from collections.abc import Iterable

import numpy as np

from engine.results import probabilities


def macro_f1(answers: np.ndarray, targets: np.ndarray, classes: Iterable[object]) -> float:
    """The mean F1 of `classes`, over all photos: an answer outside them is a miss."""
    scores = []
    for name in classes:
        answered, wanted = answers == name, targets == name
        scores.append(2 * (answered & wanted).sum() / max(answered.sum() + wanted.sum(), 1))
    return float(np.mean(scores))


def log_loss(logits: np.ndarray, targets: np.ndarray, temperature: float = 1.0) -> float:
    right = probabilities(logits, temperature)[np.arange(len(targets)), targets]
    return float(-np.log(np.maximum(right, 1e-12)).mean())
