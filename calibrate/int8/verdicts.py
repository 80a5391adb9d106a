"""What a bundle says of held-out pictures on the node's path, to compare one precision with another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrate.scores import macro_f1
from calibrate.spot_scores import count_spots
from calibrate.spots import sightings_of
from engine.datasets.annotations import Annotation
from engine.diagnoser import Diagnoser
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import SAME_LEAF
from engine.results import Diagnosis

CLOSE_CALL = 0.5  # as a logit. Any rounding at all tips some of the spots that lie this near the threshold


@dataclass(frozen=True)
class Verdicts:
    annotations: Sequence[Annotation]
    diagnoses: list[Diagnosis]
    damage: list[list[Assessment]]  # each picture's looks that became spots

    @classmethod
    def of(cls, diagnoser: Diagnoser, annotations: Sequence[Annotation]) -> "Verdicts":
        sightings = sightings_of(diagnoser, annotations)
        damage = [[look for look in seen.looks if look.logit > 0] for seen in sightings]
        return cls(annotations, [seen.diagnosis(diagnoser) for seen in sightings], damage)

    @property
    def answers(self) -> np.ndarray:
        return np.array([diagnosis.label or diagnosis.status for diagnosis in self.diagnoses])

    def f1(self, classes: Sequence[str]) -> float:
        """The mean over `classes` of photos. The boxes of boxed pictures count as one class more."""
        truth = np.array([annotation.label or "" for annotation in self.annotations])
        scores = [macro_f1(self.answers[truth != ""], truth[truth != ""], [label]) for label in classes]
        diagnosed = zip(self.annotations, self.diagnoses, strict=True)
        spots = count_spots((annotation, said) for annotation, said in diagnosed if annotation.label is None)
        return float(np.mean(scores + [spots.f1] * bool(spots.boxes)))

    def same_answers(self, other: "Verdicts") -> float:
        """The share of pictures with the same name or status."""
        return float(np.mean(self.answers == other.answers))

    def same_spots(self, other: "Verdicts") -> float:
        """The share of either's spots, but for close calls, that the other has on the same leaf."""
        kept = [
            any(_share_a_leaf(look, second) for second in theirs)
            for first, then in ((self, other), (other, self))
            for ours, theirs in zip(first.damage, then.damage, strict=True)
            for look in ours
            if look.logit > CLOSE_CALL
        ]
        return float(np.mean(kept)) if kept else 1.0


def _share_a_leaf(first: Assessment, second: Assessment) -> bool:
    apart = np.subtract(first.proposal.box.centre, second.proposal.box.centre)
    return bool(np.hypot(*apart) <= SAME_LEAF * first.proposal.leaf_px)
