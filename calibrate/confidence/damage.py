"""The first question: how the detector's and the verifier's logits add up, and the threshold on their sum."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrate.spots import Sighting
from engine.bundle import Bundle, Network
from engine.postprocessing.heads import Head
from engine.postprocessing.postprocessor import DAMAGE_SCORES
from engine.runtime.arrays import unpack_arrays

# From the mean of the two networks' logits, the logit of tea and 1, to a weight for each score and a bias. The two
# count equally: a photo's true spot is the detector's strongest, so a fit would trust the detector too much.
TIES = np.array([[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
USUAL_WEIGHTS = np.array([1.0, 0, 0])
RESTRAINT, NEWTON_STEPS = 4.0, 20  # towards those, as the weight of so many spots
USUAL_FALSE_ALARMS = 0.05
MIN_HEALTHY_VIEWS = 10
LEAST_THRESHOLD = -3.0


def damage_head(verifier: Network, weights: np.ndarray = USUAL_WEIGHTS) -> bytes:
    """The verifier's features are left for `edge adapt` to weigh."""
    features = unpack_arrays(verifier.reference)["features"].shape[1]
    return Head.of_scores(np.zeros(1, int), weights[None] @ TIES[:, :-1], weights[-1:], features).pack()


def with_damage_head(bundle: Bundle, held_out: Sequence[Sighting]) -> Bundle:
    """Logistic regression on the proposals that are known to be true or false."""
    looks = [(look, 1) for seen in held_out for look in seen.true_looks()]
    looks += [(look, 0) for seen in held_out for look in seen.false_looks()]
    weights, count = USUAL_WEIGHTS, len(USUAL_WEIGHTS)
    scores = np.array([TIES @ [*look.evidence[-DAMAGE_SCORES:], 1] for look, _ in looks]).reshape(-1, count)
    truth = np.array([is_true for _, is_true in looks])
    for _ in range(NEWTON_STEPS):
        said = (1 + np.tanh(scores @ weights / 2)) / 2
        slope = scores.T @ (said - truth) + RESTRAINT * (weights - USUAL_WEIGHTS)
        weights = weights - np.linalg.solve((scores.T * said * (1 - said)) @ scores + RESTRAINT * np.eye(count), slope)
    head = damage_head(bundle.verifier or bundle.classifier, weights)
    return replace(bundle, damage_head=head, calibration=replace(bundle.calibration, threshold=0.0))


def with_threshold(bundle: Bundle, held_out: Sequence[Sighting], false_alarms: float | None) -> Bundle:
    """The lowest at which no more than `false_alarms` of the healthy views have a false spot.

    Unless the user states a rate, it is only ever raised: a farm's own photos are easier than the next farm's.
    """
    head, worst = Head.unpack(bundle.damage_head), []
    for seen in held_out:
        false = [(look.proposal.box.centre, head(look.evidence[None]).item()) for look in seen.false_looks()]
        worst += [
            max((logit for centre, logit in false if view.holds(*centre)), default=-math.inf)
            for view in seen.healthy_views()
        ]
    if len(worst) < MIN_HEALTHY_VIEWS:
        return bundle
    level = sorted(worst, reverse=True)[math.floor((false_alarms or USUAL_FALSE_ALARMS) * len(worst))]
    threshold = math.ceil(1000 * max(level, LEAST_THRESHOLD if false_alarms else bundle.calibration.threshold)) / 1000
    return replace(bundle, calibration=replace(bundle.calibration, threshold=threshold, false_alarms=false_alarms))
