"""Making a bundle's confidence mean what it says, and setting when it raises an alarm and when it gives a name."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrate.features import fit_atlas, fit_reaches, own_distances
from calibrate.photos import outputs_of, spread_over_classes, targets_of
from engine.atlas import Atlas
from engine.bundle import Bundle
from engine.datasets import Dataset, Sample
from engine.judge import Judge
from engine.runners.base import Runner
from engine.verdicts import HEALTHY, Calibration, is_damage, probabilities

MIN_VALIDATION_PHOTOS = 4
# Bounded, because a validation set without one mistake would drive the temperature to zero.
TEMPERATURES = np.geomspace(0.25, 4, 161)
USUAL_FALSE_ALARMS = 0.05
MIN_HEALTHY_PHOTOS, TILES_A_PHOTO, TAIL_SHARE = 10, 4, 0.2
UNFITTED_SLOPE = 0.5
MAX_PHOTOS = 2000  # for each of the fits, so that their memory has a limit


def checked_classes(targets: np.ndarray, classes: int) -> np.ndarray:
    """For each class, whether it has enough validation photos for its answers to be checked."""
    return np.bincount(targets, minlength=classes) >= MIN_VALIDATION_PHOTOS


def calibrated(bundle: Bundle, runner: Runner, dataset: Dataset, false_alarms: float | None = None) -> Bundle:
    """The atlas comes from the training photos, and every threshold from the validation photos."""
    labels, preprocessing = bundle.labels, bundle.preprocessing
    train, val = (_at_most(part) for part in (dataset.train, dataset.val))
    features = outputs_of(runner, train, preprocessing, tiles=1).features
    packed = fit_atlas(features, np.repeat(targets_of(train, labels), 2)).pack()
    atlas, held_out, targets = Atlas.unpack(packed), outputs_of(runner, val, preprocessing), targets_of(val, labels)
    checked = checked_classes(targets_of(dataset.val, labels), len(labels))
    sick = np.array([is_damage(sample.label) for sample in val])
    distances = own_distances(atlas, held_out.features[sick], targets[sick])
    calibration = Calibration(
        temperature=fit_temperature(held_out.logits, targets),
        unchecked_labels=tuple(label for label, enough in zip(labels, checked, strict=True) if not enough),
        reaches=tuple(fit_reaches(distances, targets[sick], atlas.classes)) if sick.any() else (),
    )
    return with_alarm(replace(bundle, features=packed, calibration=calibration), runner, dataset.val, false_alarms)


def with_alarm(bundle: Bundle, runner: Runner, held_out: Sequence[Sample], false_alarms: float | None) -> Bundle:
    """From the healthy photos among `held_out`, whole and as tiles would see them."""
    healthy = _at_most([sample for sample in held_out if sample.label == HEALTHY])
    if len(healthy) < MIN_HEALTHY_PHOTOS or not any(map(is_damage, bundle.labels)):
        return replace(bundle, calibration=replace(bundle.calibration, alarm_slope=UNFITTED_SLOPE))
    chances = Judge(bundle).chances(outputs_of(runner, healthy, bundle.preprocessing, TILES_A_PHOTO))
    logits = damage_logits(chances, bundle.labels)
    return replace(bundle, calibration=fit_alarm(bundle.calibration, logits, false_alarms))


def fit_alarm(calibration: Calibration, healthy_logits: np.ndarray, false_alarms: float | None) -> Calibration:
    """A frame of n views may have each of them wrong only 1/n as often, which is rarer than the photos can show.

    So the highest logits are taken to fall off exponentially (Pickands, 1975). Unless the user states a rate, what is
    more likely undamaged is never flagged: a farm's own photos are easier than the next farm's.
    """
    rate = false_alarms or USUAL_FALSE_ALARMS
    start = np.quantile(healthy_logits, 1 - TAIL_SHARE)
    slope = float(np.mean(healthy_logits[healthy_logits >= start] - start))
    level = start + slope * math.log(TAIL_SHARE / rate) if rate < TAIL_SHARE else np.quantile(healthy_logits, 1 - rate)
    level = float(level if false_alarms else max(level, 0))
    return replace(calibration, false_alarms=rate, alarm_logit=round(level, 3), alarm_slope=round(slope, 3))


def damage_logits(chances: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    damage = np.array([is_damage(label) for label in labels])
    return np.log((chances[:, damage].sum(1) + 1e-12) / (chances[:, ~damage].sum(1) + 1e-12))


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017, arXiv:1706.04599). Focal loss leaves a network underconfident."""
    return round(float(min(TEMPERATURES, key=lambda candidate: log_loss(logits, targets, candidate))), 4)


def log_loss(logits: np.ndarray, targets: np.ndarray, temperature: float = 1.0) -> float:
    right = probabilities(logits, temperature)[np.arange(len(targets)), targets]
    return float(-np.log(np.maximum(right, 1e-12)).mean())


def _at_most(samples: Sequence[Sample]) -> Sequence[Sample]:
    return samples if len(samples) <= MAX_PHOTOS else spread_over_classes(samples, MAX_PHOTOS)
