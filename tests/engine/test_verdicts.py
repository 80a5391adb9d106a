import numpy as np
import pytest

from engine.tiling import Box
from engine.verdicts import Calibration, Diagnosis, Tile, judge_tile

BOX = Box(0, 0, 1, 1)
LABELS = ("healthy", "not_tea", "rust", "rare")


@pytest.mark.parametrize(
    ("chances", "status", "label", "confidence"),
    [
        ((0.7, 0.1, 0.1, 0.1), "healthy", "healthy", 0.7),
        ((0.1, 0.7, 0.1, 0.1), "not_tea", None, 0.7),
        ((0.1, 0.1, 0.7, 0.1), "diseased", "rust", 0.7),
        ((0.1, 0.1, 0.1, 0.7), "unknown", None, 0.8),
        ((0.2, 0.1, 0.4, 0.3), "unknown", None, 0.7),
    ],
)
def test_a_tile(chances, status, label, confidence):
    tile = judge_tile(BOX, 2 * np.log(chances), LABELS, Calibration(temperature=2, unchecked_labels=("rare",)))
    assert (tile.status, tile.label, tile.confidence) == (status, label, pytest.approx(confidence))


def test_a_frame_takes_the_surest_tile_of_the_first_status():
    ranked = [
        Tile(BOX, "diseased", "mite", 0.7),
        Tile(BOX, "diseased", "rust", 0.6),
        Tile(BOX, "unknown", None, 0.8),
        Tile(BOX, "healthy", "healthy", 0.9),
        Tile(BOX, "not_tea", None, 1.0),
        Tile(BOX, "unusable", None, None),
    ]
    for index, best in enumerate(ranked):
        frame = Diagnosis.from_tiles(ranked[index:][::-1])
        assert (frame.status, frame.label, frame.confidence) == (best.status, best.label, best.confidence)


def test_an_overflow_is_never_a_disease():
    assert judge_tile(BOX, np.array([0, 0, np.inf, np.nan]), LABELS, Calibration()).status == "unusable"
