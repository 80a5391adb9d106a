"""Making a bundle's confidence mean what it says, and setting when it raises an alarm and when it gives a name."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrate.confidence.naming import fit_naming
from calibrate.confidence.prototypes import USUAL_UNFAMILIAR, fit_atlas, fit_reaches, own_distances, upper_limit
from calibrate.photos import batches, outputs_of, spread_over_classes, targets_of
from engine.bundle import Bundle
from engine.datasets import Dataset, Sample
from engine.postprocessing.heads import TINY, pack_lessons
from engine.postprocessing.postprocessor import Judge
from engine.postprocessing.prototypes import Atlas
from engine.postprocessing.second_look import with_mirrors
from engine.results import HEALTHY, Calibration, damage_mask, doubts, is_damage, probabilities
from engine.runners.base import Outputs, Runner

MIN_VALIDATION_PHOTOS = 4
# Bounded, because a validation set without one mistake would drive the temperature to zero.
TEMPERATURES = np.geomspace(0.25, 4, 161)
USUAL_FALSE_ALARMS = 0.05
MIN_HEALTHY_PHOTOS, TILES_A_PHOTO, TAIL_SHARE = 10, 4, 0.2
UNFITTED_SLOPE = 0.5
SECOND_LOOK = 0.9  # in logits. Of the views near the alarm, a mirror moves about one in ten further
BEYOND_REACH = 0.03  # of the sick validation photos
MAX_PHOTOS = 2000  # for each of the fits, so that their memory has a limit


def checked_classes(targets: np.ndarray, classes: int) -> np.ndarray:
    """For each class, whether it has enough validation photos for its answers to be checked."""
    return np.bincount(targets, minlength=classes) >= MIN_VALIDATION_PHOTOS


def calibrated(
    bundle: Bundle, runner: Runner, dataset: Dataset, false_alarms: float | None = None, unfamiliar: float | None = None
) -> Bundle:
    """Every threshold is set on the validation photos, against an atlas and names that were fitted without them.

    Those two are then fitted again to all the photos, because each further shoot makes them hold on more others.
    """
    labels, (train, val) = bundle.labels, (_at_most(part) for part in (dataset.train, dataset.val))
    trained, held_out = (outputs_of(runner, part, bundle.preprocessing, tiles=1) for part in (train, val))
    features = np.concatenate([trained.features, held_out.features]).reshape(len(train) + len(val), 2, -1)
    targets, logits = targets_of([*train, *val], labels), held_out.logits[::2]
    is_val, is_sick = np.arange(len(targets)) >= len(train), damage_mask(labels)[targets]
    trial, atlas = (
        Atlas.unpack(fit_atlas(np.concatenate(features[part]), targets[part].repeat(2)).pack())
        for part in (~is_val, slice(None))
    )
    checked, sick_val = checked_classes(targets_of(dataset.val, labels), len(labels)), is_val & is_sick
    distances = own_distances(trial, features[sick_val, 0], targets[sick_val])
    reaches = fit_reaches(distances, targets[sick_val], atlas.classes, BEYOND_REACH)
    temperature, max_doubt = fit_temperature(logits, targets[is_val]), None
    before = probabilities(logits[is_sick[is_val]], temperature)
    # A photo that is not flagged has no name to lose, and its doubt would only loosen the limit.
    if (tested := np.isfinite(distances) & (before[:, damage_mask(labels)].sum(1) > 0.5)).any():
        remoteness = distances / np.array(reaches)[atlas.classes.searchsorted(targets[sick_val])]
        diseases = logits[is_sick[is_val]][:, damage_mask(labels)] / temperature
        max_doubt = round(upper_limit(doubts(remoteness, diseases)[tested], unfamiliar or USUAL_UNFAMILIAR), 3)
    calibration = Calibration(
        temperature=temperature,
        max_doubt=max_doubt,
        unchecked_labels=tuple(label for label, enough in zip(labels, checked, strict=True) if not enough),
        unfamiliar=unfamiliar,
        wariness=bundle.calibration.wariness,
        reaches=tuple(reaches),
    )
    lessons = fit_naming(trial, features[is_sick], targets[is_sick], is_val[is_sick], before)
    fitted = replace(bundle, features=atlas.pack(), calibration=calibration, lessons=pack_lessons(lessons))
    return with_alarm(fitted, runner, dataset.val, false_alarms)


def covers(dataset: Dataset, bundle: Bundle) -> bool:
    """Whether these photos can take the place of those that the bundle was calibrated on."""
    if bundle.is_adapted or dataset.labels != bundle.labels or not dataset.val:
        return False
    checked = np.array(bundle.labels)[checked_classes(targets_of(dataset.val, bundle.labels), len(bundle.labels))]
    return {*checked, *bundle.calibration.unchecked_labels} == set(bundle.labels)


def unseen_healthy(bundle: Bundle, samples: Sequence[Sample]) -> list[Sample]:
    trained_on = bundle.digests("train")
    return [sample for sample in samples if sample.label == HEALTHY and sample.digest not in trained_on]


def with_alarm(bundle: Bundle, runner: Runner, held_out: Sequence[Sample], false_alarms: float | None) -> Bundle:
    """From the healthy photos among `held_out`, whole and as tiles would see them."""
    healthy = _at_most(unseen_healthy(bundle, held_out))
    if len(healthy) < MIN_HEALTHY_PHOTOS or not any(map(is_damage, bundle.labels)):
        return replace(bundle, calibration=replace(bundle.calibration, alarm_slope=UNFITTED_SLOPE))
    inputs = batches(healthy, bundle.preprocessing, tiles=TILES_A_PHOTO)
    # All get the second look, since the alarm that would choose them is yet to be fitted.
    looks = [with_mirrors(runner.run(batch), batch, np.ones(len(batch), bool), runner) for batch in inputs]
    judge, outputs = Judge(bundle), Outputs.joined(looks)
    logits = log_odds(judge.chances(outputs), judge.damage, ~judge.damage) + np.log(judge.wariness(outputs))
    calibration = fit_alarm(bundle.calibration, logits, false_alarms)
    return replace(bundle, calibration=replace(calibration, second_look=SECOND_LOOK))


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
    return replace(calibration, false_alarms=false_alarms, alarm_logit=round(level, 3), alarm_slope=round(slope, 3))


def log_odds(chances: np.ndarray, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Of one set of classes against another, in each view."""
    return np.log((chances[:, these].sum(1) + TINY) / (chances[:, those].sum(1) + TINY))


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017, arXiv:1706.04599). Focal loss leaves a network underconfident."""
    return round(float(min(TEMPERATURES, key=lambda candidate: log_loss(logits, targets, candidate))), 4)


def log_loss(logits: np.ndarray, targets: np.ndarray, temperature: float = 1.0) -> float:
    right = probabilities(logits, temperature)[np.arange(len(targets)), targets]
    return float(-np.log(np.maximum(right, 1e-12)).mean())


def _at_most(samples: Sequence[Sample]) -> Sequence[Sample]:
    return samples if len(samples) <= MAX_PHOTOS else spread_over_classes(samples, MAX_PHOTOS)
