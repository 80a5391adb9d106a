from pathlib import Path

import numpy as np
import pytest

from calibrate.confidence.damage import with_damage_head, with_threshold
from calibrate.confidence.names import _with_regression, checked_classes, fit_temperature
from calibrate.confidence.prototypes import fit_prototypes, fit_radii, own_distances
from calibrate.scores import macro_f1
from calibrate.spots import Sighting
from engine.datasets import LeafBox
from engine.datasets.annotations import Annotation, LabelledBox
from engine.images.tiling import Box
from engine.postprocessing.heads import Head
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import Proposal
from engine.results import Tile, probabilities
from tests.support.spotter import spotter

SPOTTER = spotter()


def sighting(label, *looks, boxes=()):
    """Each look is the x of a proposal, the verifier's log odds and the detector's logit."""
    made = [
        Assessment(Proposal(Box(x, 40, 20, 20), 1, 50, detected, 0), 0, np.array([0, verified, detected, 0]), None)
        for x, verified, detected in looks
    ]
    return Sighting(Annotation(Path(), label, boxes), Tile(Box(0, 0, 1000, 100), "healthy", None, 1), [], made)


def test_the_temperature_undoes_a_known_scaling():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    targets = np.array([rng.choice(3, p=likely) for likely in probabilities(logits, 1)])
    assert fit_temperature(logits / 2, targets) == pytest.approx(0.5, rel=0.08)


def test_a_class_with_few_photos_is_unchecked():
    targets = np.array([0] * 4 + [1] * 3)
    assert checked_classes(targets, 3).tolist() == [True, False, False]


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.3])
def test_the_threshold_holds_its_rate_among_healthy_views(rate):
    fitted, fresh = np.random.default_rng(0).logistic(0, 1, (2, 3000))
    seen = [sighting("healthy", (0, x, x), (500, x - 1, x - 1)) for x in fitted] + [sighting("rust", (0, 9, 9))] * 999
    assert np.mean(fresh > with_threshold(SPOTTER, seen, rate).calibration.threshold) == pytest.approx(rate, rel=0.3)


def test_easy_photos_lower_the_threshold_only_for_a_stated_rate():
    easy = [sighting("healthy", (0, -2, -2)), sighting("healthy")] * 10
    assert [with_threshold(SPOTTER, easy, rate).calibration.threshold for rate in (None, 0.05)] == [0, -2]


def test_in_a_boxed_picture_only_a_spot_outside_damage_and_doubt_is_false():
    labels = ("damage", None, "healthy")
    boxes = tuple(
        LabelledBox(LeafBox(x, 0.5, 0.1, 0.5), label) for x, label in zip((0.1, 0.3, 0.5), labels, strict=True)
    )
    seen = sighting(None, *((x, 0, 0) for x in (100, 80, 300, 500, 800)), boxes=boxes)
    assert [[look.proposal.box.x for look in looks] for looks in (seen.true_looks(), seen.false_looks())] == [
        [100],
        [500, 800],
    ]


def test_the_damage_head_gives_the_true_log_odds():
    rng = np.random.default_rng(0)
    seen = [sighting(("healthy", "rust")[n % 2], (0, *rng.normal(2 * (n % 2), 2, 2))) for n in range(2000)]
    head = Head.unpack(with_damage_head(SPOTTER, seen).damage_head)
    assert [*head.weight[0, 1:3], *head.bias] == pytest.approx([0.5, 0.5, -1], abs=0.12)


def test_a_stranger_is_found_where_the_known_photos_never_vary():
    rng = np.random.default_rng(0)
    mixing, means = rng.normal(0, 3, (4, 60)), rng.normal(0, 5, (2, 60))

    def known(count):
        targets = np.arange(count) % 2
        return means[targets] + rng.normal(size=(count, 4)) @ mixing + rng.normal(0, 0.2, (count, 60)), targets

    prototypes, (held_out, targets), (fresh, _) = fit_prototypes(*known(1200)), known(200), known(200)
    radius = max(fit_radii(own_distances(prototypes, held_out, targets), targets, prototypes.classes))
    assert np.mean(own_distances(prototypes, fresh, targets) <= radius) > 0.95
    # In a straight line this is a far smaller step than the known photos take.
    assert np.mean(own_distances(prototypes, fresh + rng.normal(0, 1, fresh.shape), targets) <= radius) < 0.05


def test_macro_f1_counts_other_answers_as_misses():
    answers, targets = np.array(["a", "unknown", "b", "b"]), np.array(["a", "a", "b", "c"])
    assert macro_f1(answers, targets, "ab") == pytest.approx(2 / 3)


@pytest.mark.parametrize(("network_is_right", "is_refitted"), [(0.5, True), (0.999, False)])
def test_names_are_fitted_again_only_if_that_helps(network_is_right, is_refitted):
    rng, targets = np.random.default_rng(0), np.arange(200) % 2
    features = rng.normal(size=(200, 2, 30)) + 3 * targets[:, None, None] * (np.arange(30) < 3)
    prototypes, is_val = fit_prototypes(features[:, 0], targets), np.arange(200) >= 120
    logits = np.log(np.where(np.eye(2)[targets], network_is_right, 1 - network_is_right))
    own, appearances = Head.of_logits(30, ("mite", "rust"), 1), np.hstack([features[:, 0], logits])
    head = _with_regression(own, prototypes, features, targets, is_val, appearances[is_val])
    assert (head is not own) == is_refitted
    assert np.mean(head(appearances).argmax(1) == targets) > 0.95
