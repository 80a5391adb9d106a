"""The second question: the head that names a disease, and how far from the prototypes a name is still given."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from calibrate.confidence.prototypes import USUAL_UNFAMILIAR, fit_prototypes, fit_radii, own_distances
from calibrate.confidence.regression import SHARPNESSES, Regression
from calibrate.photos import outputs_of, targets_of
from calibrate.scores import log_loss
from engine.bundle import Bundle
from engine.datasets import Sample
from engine.postprocessing.heads import Head
from engine.postprocessing.postprocessor import appearance_of
from engine.postprocessing.prototypes import Prototypes
from engine.results import UNNAMED, damage_mask, is_damage
from engine.runners.base import Runner

MIN_VALIDATION_PHOTOS = 4
# Bounded, because a validation set without one mistake would drive the temperature to zero.
TEMPERATURES = np.geomspace(0.25, 4, 161)
OWN_SHARES = (0, 0.25, 0.5, 0.75, 1)  # of the network's logits, beside a regression
MIN_PHOTOS, MIN_GAIN = 50, 0.05  # to validate a regression on; and of their log loss


def checked_classes(targets: np.ndarray, classes: int) -> np.ndarray:
    """For each class, whether it has enough validation photos for its answers to be checked."""
    return np.bincount(targets, minlength=classes) >= MIN_VALIDATION_PHOTOS


def with_names(
    bundle: Bundle, runner: Runner, train: Sequence[Sample], val: Sequence[Sample], unfamiliar: float | None
) -> Bundle:
    """Every limit is set on the validation crops, against prototypes and a head that were fitted without them.

    Those two are then fitted again to all the crops, because each further shoot makes them hold on more others.
    """
    labels, samples = bundle.labels, [*train, *val]
    outputs = outputs_of(runner, samples, bundle.classifier.preprocessing, parts=1)
    features, targets = outputs["features"].reshape(len(samples), 2, -1), targets_of(samples, labels)
    is_val, is_sick = np.arange(len(samples)) >= len(train), damage_mask(labels)[targets]
    trial, prototypes = (
        Prototypes.unpack(fit_prototypes(np.concatenate(features[part]), targets[part].repeat(2)).pack())
        for part in (~is_val, slice(None))
    )
    temperature = fit_temperature(outputs["logits"][::2][is_val], targets[is_val])
    own = Head.of_logits(features.shape[2], labels, temperature)
    appearances = appearance_of(outputs)[::2][is_sick & is_val]
    head = _with_regression(own, trial, features[is_sick], targets[is_sick], is_val[is_sick], appearances)
    distances = own_distances(trial, features[is_sick & is_val, 0], targets[is_sick & is_val])
    checked = zip(labels, checked_classes(targets[is_val], len(labels)), strict=True)
    calibration = replace(
        bundle.calibration,
        temperature=temperature,
        unchecked_labels=tuple(
            label for label, is_enough in checked if label == UNNAMED or (is_damage(label) and not is_enough)
        ),
        radii=fit_radii(distances, targets[is_sick & is_val], prototypes.classes, unfamiliar or USUAL_UNFAMILIAR),
        unfamiliar=unfamiliar,
    )
    classifier = replace(bundle.classifier, prototypes=prototypes.pack())
    return replace(bundle, classifier=classifier, names_head=head.pack(), calibration=calibration)


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017, arXiv:1706.04599). Focal loss leaves a network underconfident."""
    return round(float(min(TEMPERATURES, key=lambda candidate: log_loss(logits, targets, candidate))), 4)


def _with_regression(
    own: Head,
    prototypes: Prototypes,
    features: np.ndarray,
    targets: np.ndarray,
    is_val: np.ndarray,
    appearances: np.ndarray,
) -> Head:
    """A network that is trained to ignore light and surroundings judges damage better on another farm, and names it
    worse on its own. So the names are fitted again on plain crops, and kept if that clearly helps."""
    classes = np.unique(targets[~is_val])
    if len(classes) < 2 or is_val.sum() < MIN_PHOTOS or not np.isin(targets, classes).all():
        return own
    regression = Regression(prototypes, features)
    trial, whole = (
        Head.of_features(classes, *regression.of_classes(photos, targets[photos]), own.width)
        for photos in (np.flatnonzero(~is_val), np.arange(len(targets)))
    )

    def loss(pair: tuple[float, float]) -> float:
        return log_loss(trial.times(pair[0]).plus(own, pair[1])(appearances), classes.searchsorted(targets[is_val]))

    sharpness, share = min(product(SHARPNESSES, OWN_SHARES), key=loss)
    return whole.times(sharpness).plus(own, share) if loss((sharpness, share)) < loss((0, 1)) - MIN_GAIN else own
