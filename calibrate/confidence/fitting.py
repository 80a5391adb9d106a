"""Making a bundle's confidence mean what it says, and setting when it flags a spot and when it gives a name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calibrate.confidence.damage import MIN_HEALTHY_VIEWS, with_damage_head, with_threshold
from calibrate.confidence.names import checked_classes, with_names
from calibrate.photos import spread_over_classes, targets_of
from calibrate.spots import as_cropped, proposed_in, sightings_of
from engine.bundle import Bundle
from engine.datasets import Dataset, Sample, list_sources, read_dataset, read_unsplit
from engine.datasets.annotations import annotations_of
from engine.diagnoser import Diagnoser
from engine.errors import DataError
from engine.results import HEALTHY, UNNAMED, is_damage

SUPPLIED = {HEALTHY, UNNAMED}  # classes that scenes can teach with no photos of their own
MAX_PHOTOS = 2000  # for each of the fits, so that their memory has a limit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recalibrated:
    bundle: Bundle
    is_whole: bool  # or else only the threshold was fitted
    left_out: int  # unreadable photos


def calibrated(
    bundle: Bundle, dataset: Dataset, false_alarms: float | None = None, unfamiliar: float | None = None
) -> Bundle:
    """Fits the names. Fits the first question too if the detector is the bundle's own, or a rate is stated."""
    train, val = _at_most(dataset.train), _at_most(dataset.val)
    paths = {sample.path for sample in val}
    with Diagnoser(bundle, "cpu", "fp32") as diagnoser:
        held_out = sightings_of(diagnoser, annotations_of(s for s in dataset.with_doubtful("val") if s.path in paths))
        seen = [*held_out, *proposed_in(bundle.detector, annotations_of(train))]
        crops = (as_cropped(part, seen, bundle.classifier.preprocessing.context) for part in (train, val))
        bundle = with_names(bundle, diagnoser.runners["classifier"], next(crops), next(crops), unfamiliar)
    if is_own := bundle.has_own_detector and dataset.has_boxed_pictures:
        bundle = with_damage_head(bundle, held_out)
    return with_threshold(bundle, held_out, false_alarms) if is_own or false_alarms else bundle


def recalibrated(
    bundle: Bundle,
    sources: Sequence[Path],
    false_alarms: float | None,
    unfamiliar: float | None,
    min_confidence: float | None = None,
) -> Recalibrated:
    """With photos of just the bundle's classes, all that `calibrated` fits. Otherwise the threshold alone."""
    if min_confidence:
        bundle = replace(bundle, calibration=replace(bundle.calibration, min_confidence=min_confidence))
    brought = {s.label for part in list_sources(sources, bundle.labels) for s in part if not s.is_doubtful}
    has_all = brought <= set(bundle.labels) <= brought | SUPPLIED and any(map(is_damage, brought))
    dataset = read_dataset(sources, bundle) if has_all else read_unsplit(sources, bundle)
    is_whole = has_all and _covers(dataset, bundle)
    if unfamiliar and not is_whole:
        raise DataError(
            "--unfamiliar needs training and validation photos of each class of a bundle that is not adapted"
        )
    parts, trained_on = ("val",) if is_whole else ("val", "train"), bundle.digests("train")
    unseen = annotations_of(s for part in parts for s in dataset.with_doubtful(part) if s.digest not in trained_on)
    healthy = [annotation for annotation in unseen if annotation.label in (HEALTHY, None)][:MAX_PHOTOS]
    if len(healthy) < MIN_HEALTHY_VIEWS and (false_alarms or not is_whole):
        raise DataError(
            f"the threshold needs {MIN_HEALTHY_VIEWS} or more boxed pictures, or photos in a folder called healthy, "
            f"that the bundle was not trained on or adapted to, and there are {len(healthy)}; add some"
        )
    if false_alarms and false_alarms * len(healthy) < 0.5:
        log.warning("%d pictures cannot show a rate of %g; bring %d", len(healthy), false_alarms, 1 / false_alarms)
    if is_whole:
        return Recalibrated(calibrated(bundle, dataset, false_alarms, unfamiliar), True, dataset.left_out)
    with Diagnoser(bundle, "cpu", "fp32") as diagnoser:
        held_out = sightings_of(diagnoser, healthy)
    return Recalibrated(with_threshold(bundle, held_out, false_alarms), False, dataset.left_out)


def _covers(dataset: Dataset, bundle: Bundle) -> bool:
    """Whether these photos can take the place of those that the bundle was calibrated on."""
    diseases = set(filter(is_damage, bundle.labels)) - SUPPLIED
    if bundle.is_adapted or not diseases <= set(dataset.labels) or not dataset.val:
        return False
    checked = np.array(bundle.labels)[checked_classes(targets_of(dataset.val, bundle.labels), len(bundle.labels))]
    return diseases <= {*checked, *bundle.calibration.unchecked_labels}


def _at_most(samples: Sequence[Sample]) -> Sequence[Sample]:
    return samples if len(samples) <= MAX_PHOTOS else spread_over_classes(samples, MAX_PHOTOS)
