from dataclasses import replace

import numpy as np
import pytest

from engine.bundle import Calibration
from engine.images.tiling import Box
from engine.postprocessing.heads import Head
from engine.postprocessing.postprocessor import Assessment, Postprocessor, evidence_of
from engine.postprocessing.proposals import MAX_PROPOSALS, Level, Proposal, proposals_in
from engine.postprocessing.prototypes import Prototypes
from engine.postprocessing.search import Search, ground_of
from tests.support.spotter import spotter

LABELS = ("healthy", "damage", "rust", "rare", "mite")
PROPOSAL = Proposal(Box(0, 0, 8, 8), 64, 100, 1, 2)
PROTOTYPES = Prototypes(
    np.array([[0, 0], [9, 9], [5, 0]]),
    np.array([2, 2, 4]),
    np.ones(3),
    np.ones(2),
    np.ones((0, 2)),
    np.ones(0),
    np.zeros(3, bool),
)


def postprocessor(names=None, **limits):
    bundle = spotter()
    classifier = replace(bundle.classifier, labels=LABELS, prototypes=PROTOTYPES.pack())
    calibration, names = Calibration(unchecked_labels=("rare",), **limits), names or Head.of_logits(2, LABELS, 1)
    return Postprocessor(
        replace(bundle, classifier=classifier, labels=LABELS, calibration=calibration, names_head=names.pack())
    )


def look(probabilities=(0.01, 0.97, 0.01, 0.01), logit=20, features=(0, 0)):
    return Assessment(PROPOSAL, logit, None, np.array([*features, 0, *np.log(probabilities)]) if logit > 0 else None)


@pytest.mark.parametrize(
    ("probabilities", "label", "confidence", "candidates"),
    [
        ((0.1, 0.7, 0.05, 0.15), "rust", 0.7 * 0.8, ["rust", "mite", "rare"]),
        ((0.1, 0.4, 0.2, 0.3), None, 0.8, ["rust", "mite", "rare"]),
        ((0.1, 0.001, 0.7, 0.199), None, 0.8, ["rare", "mite"]),
        ((0.9, 0.098, 0.001, 0.001), None, 0.8, ["rust"]),
    ],
)
def test_a_spot_is_named_only_for_a_likely_and_checked_disease(probabilities, label, confidence, candidates):
    spot = postprocessor().spot_of([look(probabilities, np.log(4))])
    assert (spot.status, spot.label) == ("diseased" if label else "unknown", label)
    assert (spot.confidence, [one.label for one in spot.candidates]) == (pytest.approx(confidence), candidates)


@pytest.mark.parametrize(("features", "status"), [((1, 0), "diseased"), ((9, 6), "diseased"), ((5, 0), "unknown")])
def test_a_name_needs_a_crop_near_one_of_its_own_prototypes(features, status):
    assert postprocessor(radii=(1, 3, 1)).spot_of([look(features=features)]).status == status


@pytest.mark.parametrize(
    ("logits", "is_damage"), [((3, -1), True), ((1, -3), False), ((np.nan,), False), ((np.nan, 1), True)]
)
def test_several_looks_are_judged_together_and_an_overflow_counts_for_nothing(logits, is_damage):
    assert bool(postprocessor().spot_of([look(logit=logit) for logit in logits])) == is_damage


def test_the_detector_and_the_verifier_add_up_against_one_threshold():
    verified = {"logits": np.array([[0, 3], [0, np.inf]]), "features": np.zeros((2, 1))}
    logits = postprocessor(threshold=0.5).damage_logits(evidence_of([PROPOSAL] * 2, verified, ("healthy", "rust")))
    np.testing.assert_equal(logits, [1.5, np.nan])


@pytest.mark.parametrize(("features", "label"), [((0, 0), "rust"), ((9, 0), "mite")])
def test_an_estates_rows_win_only_where_its_gate_is_high(features, label):
    own = Head.of_logits(2, LABELS, 1)
    added = Head.of_features(np.array([4]), np.zeros((1, 2)), np.array([50]), own.width)
    assert postprocessor(own.beside(added, np.array([3, 0]), -10)).spot_of([look(features=features)]).label == label


def level(peaks, cell_px=16, leaf_cells=8, shape=(40, 60)):
    damage = np.full(shape, -9, np.float32)
    for place, logit in peaks.items():
        damage[place] = logit
    return Level(damage, np.zeros(shape, np.float32), np.full(shape, np.log(leaf_cells / 8), np.float32), cell_px)


def test_a_leaf_gets_one_proposal_from_all_the_levels():
    fine = level({(10, 10): 2, (10, 13): 3, (10, 20): 1, (30, 30): -5})
    coarse = level({(3, 4): 2.5, (12, 18): 0}, cell_px=48, shape=(14, 20))
    found = proposals_in([fine, coarse], 960, 640)
    assert [(one.logit, one.box) for one in found] == [
        (3, (208, 160, 16, 16)),
        (1, (320, 160, 16, 16)),
        (0, (864, 576, 48, 48)),
    ]


def test_a_frame_that_is_all_damage_gives_a_limited_number_of_proposals():
    flat = level({}, leaf_cells=1, shape=(68, 120))
    assert len(proposals_in([flat._replace(damage=flat.tea)], 1920, 1080)) == MAX_PROPOSALS


def test_a_tile_is_tea_if_a_tenth_of_it_is():
    ground = level({})
    ground.tea[:], ground.tea[:10, :10] = -6, 6
    assert [ground_of(Box(0, 0, side, side), [ground]).status for side in (480, 640 + 320)] == ["healthy", "not_tea"]


def test_a_damage_map_lies_where_the_damage_is():
    cells = Search(None, (), [], [level({(10, 20): 5})]).damage_over(Box(288, 112, 128, 128), 8)
    assert np.argwhere(cells > 0).tolist() == [[3, 2]]
