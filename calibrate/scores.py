"""Scores on labelled photos."""

from collections.abc import Iterable

import numpy as np


def macro_f1(answers: np.ndarray, targets: np.ndarray, classes: Iterable[object]) -> float:
    """The mean F1 of `classes`, over all photos: an answer outside them is a miss."""
    scores = []
    for name in classes:
        answered, wanted = answers == name, targets == name
        scores.append(2 * (answered & wanted).sum() / max(answered.sum() + wanted.sum(), 1))
    return float(np.mean(scores))
