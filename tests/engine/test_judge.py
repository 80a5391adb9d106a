from dataclasses import replace

import numpy as np
import pytest

from engine.postprocessing.heads import Lesson, pack_lessons
from engine.postprocessing.postprocessor import WHOLE, Judge
from engine.postprocessing.prototypes import Atlas
from engine.results import Calibration
from engine.runners.base import Outputs

LABELS = ("healthy", "not_tea", "rust", "rare")
ATLAS = Atlas(
    np.array([[0, 0], [9, 9], [5, 0]]), np.array([2, 2, 0]), np.ones(3), np.ones(2), np.ones((0, 2)), np.ones(0)
)


@pytest.fixture
def judged(starter):
    def judged(chances, tiles=1, features=(0, 0), labels=LABELS, **thresholds):
        calibration = Calibration(temperature=2, unchecked_labels=("rare",), **thresholds)
        judge = Judge(replace(starter, labels=labels, calibration=calibration, features=ATLAS.pack(), lessons=b""))
        outputs = Outputs(np.tile(2 * np.log(chances), (tiles, 1)), np.tile(features, (tiles, 1)), None)
        return judge.tiles(outputs, [WHOLE] * tiles)[0]

    return judged


@pytest.mark.parametrize(
    ("chances", "status", "label", "confidence"),
    [
        ((0.7, 0.1, 0.1, 0.1), "healthy", "healthy", 0.7),
        ((0.1, 0.7, 0.1, 0.1), "not_tea", None, 0.7),
        ((0.1, 0.1, 0.7, 0.1), "diseased", "rust", 0.7),
        ((0.1, 0.1, 0.1, 0.7), "unknown", None, 0.8),
        ((0.2, 0.1, 0.4, 0.3), "unknown", None, 0.7),
        ((0.4, 0.01, 0.3, 0.29), "unknown", None, 0.59),
        ((0.45, 0.44, 0.1, 0.01), "healthy", "healthy", 0.45),
    ],
)
def test_a_tile(judged, chances, status, label, confidence):
    tile = judged(chances)
    assert (tile.status, tile.label, tile.confidence) == (status, label, pytest.approx(confidence))


def test_a_tile_among_many_has_to_be_surer(judged):
    assert [judged((0.2, 0.01, 0.78, 0.01), tiles, alarm_slope=1).status for tiles in (1, 8)] == ["diseased", "healthy"]


@pytest.mark.parametrize(("features", "status"), [((1, 0), "diseased"), ((9, 6), "diseased"), ((5, 0), "unknown")])
def test_a_name_needs_a_view_near_one_of_its_own_centres(judged, features, status):
    assert judged((0.01, 0.01, 0.97, 0.01), features=features, reaches=(1, 3, 1)).status == status


def test_a_healthy_stranger_stays_healthy(judged):
    assert judged((0.97, 0.01, 0.01, 0.01), features=(99, 99), reaches=(1, 3, 1)).status == "healthy"


@pytest.mark.parametrize(
    ("chances", "features", "wariness", "status"),
    [
        ((0.59, 0.01, 0.39, 0.01), (99, 99), 2, "unknown"),
        ((0.59, 0.01, 0.39, 0.01), (99, 99), 1, "healthy"),
        ((0.59, 0.01, 0.39, 0.01), (5, 0), 2, "healthy"),
        ((0.69, 0.01, 0.29, 0.01), (99, 99), 2, "healthy"),
        ((0.01, 0.59, 0.39, 0.01), (99, 99), 2, "not_tea"),
    ],
)
def test_a_wary_bundle_asks_more_of_a_stranger_that_would_pass_as_healthy(judged, chances, features, wariness, status):
    assert judged(chances, features=features, reaches=(1, 3, 1), wariness=wariness).status == status


def test_wariness_is_not_for_tiles(judged):
    assert judged((0.59, 0.01, 0.39, 0.01), 2, (99, 99), reaches=(1, 3, 1), wariness=2).status == "healthy"


def test_a_model_of_diseases_alone_always_sees_damage(judged):
    assert judged((0.6, 0.4), tiles=200, labels=("mite", "rust"), alarm_slope=20).label == "mite"


def test_an_overflow_is_never_a_disease(judged):
    assert judged((1, 1, np.inf, np.nan)).status == "unusable"


@pytest.mark.parametrize(
    ("taught", "gate", "features", "wanted"),
    [
        ((3,), 30, (9, 9), (0.25, 0, 0, 0.75)),  # sick photos alone leave the chance of damage as it was
        ((0, 3), 30, (9, 9), (0.5, 0, 0, 0.5)),
        ((0, 3), -30, (9, 9), (0.2, 0.2, 0.6, 0)),
        ((0, 3), 30, (0, 0), (0.2, 0.2, 0.6, 0)),
    ],
)
def test_an_estates_lesson_is_only_for_views_like_its_own(starter, taught, gate, features, wanted):
    nothing = np.zeros((len(taught), 2)), np.zeros(len(taught))
    lesson = Lesson(np.array(taught), *nothing, centres=np.array([1]), gate=np.array([0, 0, gate]))
    parts = {"features": ATLAS.pack(), "lessons": pack_lessons([lesson]), "calibration": Calibration(reaches=(1, 1, 1))}
    outputs = Outputs(np.log([[0.2, 0.2, 0.6]]), np.array([features]), None)
    assert Judge(replace(starter, labels=LABELS, **parts)).chances(outputs)[0] == pytest.approx(wanted, abs=1e-6)


def test_a_second_opinion_moves_names_and_nothing_else(starter):
    lessons = pack_lessons([Lesson(np.array([2, 3]), np.zeros((2, 2)), np.log([1, 3]))])
    judge = Judge(replace(starter, labels=LABELS, calibration=Calibration(), lessons=lessons))
    outputs = Outputs(np.log([[0.1, 0.1, 0.7, 0.1]]), np.zeros((1, 2)), None)
    assert judge.chances(outputs)[0] == pytest.approx([0.1, 0.1, 0.2, 0.6])


@pytest.mark.parametrize(("rare", "status"), [(1e-5, "diseased"), (0.3, "unknown")])
def test_at_the_edge_of_its_reach_a_name_needs_the_networks_favour(judged, rare, status):
    assert judged((0.01, 0.01, 0.98 - rare, rare), features=(1.5, 0), reaches=(1, 3, 1), max_doubt=0).status == status
