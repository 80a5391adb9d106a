"""The verdict on a spot is two questions: is it damage, and which disease?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.bundle import Bundle
from engine.postprocessing.heads import Head
from engine.postprocessing.proposals import Proposal
from engine.postprocessing.prototypes import Prototypes
from engine.results import UNNAMED, Candidate, Spot, damage_mask, probabilities, sigmoid
from engine.runners.base import Outputs

CANDIDATES, LEAST_CANDIDATE = 3, 0.01
DAMAGE_SCORES = 3  # see `evidence_of`


class Assessment(NamedTuple):
    """One look at a proposal."""

    proposal: Proposal
    logit: float  # of damage, less the threshold
    evidence: np.ndarray  # what the damage head read
    appearance: np.ndarray | None  # what the names head reads. None unless it is damage


def evidence_of(proposals: Sequence[Proposal], verified: Outputs, labels: Sequence[str]) -> np.ndarray:
    """The verifier's features and its log odds of damage, then the detector's logits of damage and of tea."""
    logits, is_damage = verified["logits"], damage_mask(labels)
    odds = np.logaddexp.reduce(logits[:, is_damage], 1) - np.logaddexp.reduce(logits[:, ~is_damage], 1)
    detected = np.array([(proposal.logit, proposal.tea_logit) for proposal in proposals], np.float32)
    return np.column_stack([verified["features"], odds, detected])


def appearance_of(classified: Outputs) -> np.ndarray:
    return np.hstack([classified["features"], classified["logits"]])


class Postprocessor:
    def __init__(self, bundle: Bundle) -> None:
        self._labels, self._calibration = bundle.labels, bundle.calibration
        self._own_classes = len(bundle.classifier.labels)
        self._damage, self._names = Head.unpack(bundle.damage_head), Head.unpack(bundle.names_head)
        self._row_classes = np.eye(len(bundle.labels))[self._names.classes]
        self._radii = np.array(bundle.calibration.radii)
        self._prototypes = Prototypes.unpack(bundle.classifier.prototypes) if len(self._radii) else None

    def damage_logits(self, evidence: np.ndarray) -> np.ndarray:
        """Above 0 for damage. A look that overflowed in half precision is NaN, which is above nothing."""
        logits = self._damage(evidence)[:, 0] - self._calibration.threshold
        return np.where(np.isfinite(logits), logits, np.nan)

    def name_probabilities(self, appearances: np.ndarray) -> np.ndarray:
        """Of each label, given that there is damage."""
        scores = self._names(appearances)
        return (probabilities(scores, 1) if scores.size else scores) @ self._row_classes

    def label_probabilities(self, classified: Outputs) -> np.ndarray:
        """The classifier's opinion alone, of every label, as papers score it."""
        own = probabilities(classified["logits"], self._calibration.temperature)
        own, is_damage = np.pad(own, ((0, 0), (0, len(self._labels) - own.shape[1]))), damage_mask(self._labels)
        named = self.name_probabilities(appearance_of(classified))
        return own * ~is_damage + own[:, is_damage].sum(1, keepdims=True) * named

    def spot_of(self, looks: Sequence[Assessment]) -> Spot | None:
        """From one or several looks at the same place. None if it is no damage."""
        looks = [look for look in looks if not np.isnan(look.logit)]
        if not looks or (logit := sum(look.logit for look in looks) / len(looks)) <= 0:
            return None
        proposal, damaged = max(looks, key=lambda look: look.logit).proposal, sigmoid(logit)
        appearance = np.mean([look.appearance for look in looks if look.appearance is not None], 0)
        named = np.nan_to_num(self.name_probabilities(appearance[None])[0])
        ranked = np.argsort(-named, kind="stable").tolist()
        likely = (n for n in ranked if named[n] >= LEAST_CANDIDATE and self._labels[n] != UNNAMED)
        candidates = tuple(Candidate(self._labels[n], float(named[n])) for n in likely)[:CANDIDATES]
        if self._can_name(best := ranked[0], named[best], appearance[: -self._own_classes]):
            confidence = min(damaged * float(named[best]), 1.0)
            return Spot(proposal.box, "diseased", self._labels[best], confidence, proposal.area_px, candidates)
        return Spot(proposal.box, "unknown", None, damaged, proposal.area_px, candidates)

    def _can_name(self, disease: int, probability: float, features: np.ndarray) -> bool:
        calibration = self._calibration
        if probability < calibration.min_confidence or self._labels[disease] in (
            UNNAMED,
            *calibration.unchecked_labels,
        ):
            return False
        if not self._prototypes:
            return True
        own = np.flatnonzero(self._prototypes.classes == disease)
        return bool((self._prototypes.distances(features[None], own)[0] <= self._radii[own]).any())
