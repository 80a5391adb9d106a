"""Leaving ever more layers in float, until INT8 gives the verdicts that FP32 does."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrate.confidence.names import checked_classes
from calibrate.int8.layers import inputs_for, measure_layers
from calibrate.int8.verdicts import Verdicts
from calibrate.photos import spread_over_classes, targets_of
from engine.bundle import Bundle
from engine.datasets import Dataset
from engine.datasets.annotations import Annotation, annotations_of
from engine.diagnoser import Diagnoser
from engine.errors import BackendError, DataError, TeascoutError
from engine.graphs.precision import derive_graph
from engine.graphs.rules import check_rules
from engine.runtime.precisions import Precision

VALIDATION_PHOTOS, VALIDATION_BOXED_PICTURES = 160, 24
FLOAT_SHARES = (0.0, 0.1, 0.25, 0.5)  # of each network's layers, tried in turn
MAX_F1_LOSS = 0.02
# Mistakes can cancel out in F1, so the answers and the spots themselves have to stay too.
MIN_AGREEMENT = 0.95

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Int8Fit:
    bundle: Bundle
    float_layers: dict[str, list[str]]  # by the role of each network that was fitted; the most sensitive first
    float_f1: float
    int8_f1: float
    same_answers: float
    same_spots: float

    @property
    def is_acceptable(self) -> bool:
        return self.float_f1 - self.int8_f1 <= MAX_F1_LOSS and min(self.same_answers, self.same_spots) >= MIN_AGREEMENT

    @property
    def outcome(self) -> str:
        return (
            f"has macro-F1 {self.int8_f1:.3f} for {self.float_f1:.3f}, "
            f"and keeps {self.same_answers:.1%} of answers and {self.same_spots:.1%} of spots"
        )


def fit_int8(bundle: Bundle, dataset: Dataset) -> Int8Fit:
    """Ranges and sensitivity come from the training pictures. The validation pictures only accept or refuse."""
    held_out, classes = _held_out(bundle, dataset)
    measured = {
        role: measure_layers(network, inputs_for(network, bundle, dataset.train))
        for role, network in bundle.networks.items()
        if _is_own(bundle, role) or not network.int8_ranges
    }
    with Diagnoser(bundle, "cpu", "fp32") as exact:
        before = Verdicts.of(exact, held_out)

    for share in FLOAT_SHARES:
        networks: dict[str, Any] = {role: layers.with_ranges(share) for role, layers in measured.items()}
        with Diagnoser(candidate := replace(bundle, **networks), "cpu", "int8") as rounded:
            try:
                rounded.check()
            except BackendError:
                outcome = "misses the reference outputs"
            else:
                after = Verdicts.of(rounded, held_out)
                in_float = {role: layers.in_float(share) for role, layers in measured.items()}
                scores = before.f1(classes), after.f1(classes), after.same_answers(before), after.same_spots(before)
                if (fit := Int8Fit(candidate, in_float, *scores)).is_acceptable:
                    for network in networks.values():
                        check_rules(derive_graph(network, Precision.INT8))
                    return fit
                outcome = fit.outcome
        log.info("with %.0f%% of the layers in float, INT8 %s", 100 * share, outcome)
    raise TeascoutError(f"refused: even with {share:.0%} of the layers in float, INT8 {outcome}; keep to FP16")


def _is_own(bundle: Bundle, role: str) -> bool:
    """The starter's networks in another bundle were fitted on more kinds of picture than its owner has."""
    return role == "classifier" or (role == "detector" and bundle.has_own_detector)


def _held_out(bundle: Bundle, dataset: Dataset) -> tuple[list[Annotation], list[str]]:
    """The pictures to compare on, and the classes that have enough photos among them to be scored."""
    photos = spread_over_classes([sample for sample in dataset.val if not sample.crop], VALIDATION_PHOTOS)
    checked = np.array(bundle.labels)[checked_classes(targets_of(photos, bundle.labels), len(bundle.labels))]
    classes = [label for label in checked if label not in bundle.calibration.unchecked_labels]
    boxed = annotations_of(sample for sample in dataset.with_doubtful("val") if sample.crop)
    boxed = [boxed[index] for index in np.random.default_rng(0).permutation(len(boxed))[:VALIDATION_BOXED_PICTURES]]
    if not dataset.train or not (classes or any(box.is_damage for picture in boxed for box in picture.boxes)):
        raise DataError(
            "INT8 needs training photos, and boxes or a class with enough validation photos to score; add photos"
        )
    return [*annotations_of(photos), *boxed], classes
