"""Making a network's confidence mean what it says."""

from collections.abc import Sequence

import numpy as np

from engine.verdicts import Calibration, probabilities

MIN_VALIDATION_PHOTOS = 4
# Bounded, because a validation set without one mistake would drive the temperature to zero.
TEMPERATURES = np.geomspace(0.25, 4, 161)


def checked_classes(targets: np.ndarray, classes: int) -> np.ndarray:
    """For each class, whether it has enough validation photos for its answers to be checked."""
    return np.bincount(targets, minlength=classes) >= MIN_VALIDATION_PHOTOS


def fit_calibration(logits: np.ndarray, targets: np.ndarray, labels: Sequence[str]) -> Calibration:
    """Temperature scaling (Guo et al., 2017) on validation photos. Focal loss leaves a network underconfident."""
    checked = checked_classes(targets, len(labels))
    return Calibration(
        temperature=round(float(min(TEMPERATURES, key=lambda candidate: log_loss(logits, targets, candidate))), 4),
        unchecked_labels=tuple(label for label, enough in zip(labels, checked, strict=True) if not enough),
    )


def log_loss(logits: np.ndarray, targets: np.ndarray, temperature: float = 1.0) -> float:
    right = probabilities(logits, temperature)[np.arange(len(targets)), targets]
    return float(-np.log(np.maximum(right, 1e-12)).mean())
