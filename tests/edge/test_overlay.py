import numpy as np
import pytest

from edge.capture.frames import Moment
from edge.findings.looks import Look
from edge.findings.overlay import damage_over
from engine.images.pictures import Picture
from engine.images.tiling import Box
from engine.results import Tile


def test_the_maps_of_several_tiles_are_laid_where_the_crop_shows_them():
    left, right = np.full((2, 8, 8), -9.0)
    left[2, 5] = right[6, 3] = 9  # at x 55, y 25 and at x 95, y 65
    tiles = tuple(Tile(Box(x, 0, 80, 80), "unknown", None, 0.9) for x in (0, 60, 120))
    look = Look(Moment("camera", 0), Picture.from_frame(np.zeros((80, 200, 3))), (0, 0), tiles, [left, right, None])
    laid = np.reshape(damage_over(look, Box(30, 0, 80, 80)), (16, 16))
    y, x = 5 * np.indices((16, 16)) + 2.5
    for half, centre in ((np.s_[:8], (55, 25)), (np.s_[8:], (95, 65))):
        assert [np.average(along[half], weights=laid[half]) for along in (x + 30, y)] == pytest.approx(centre)
    assert (laid.min(), laid.max()) == (0, 56)  # each hot cell is spread over four and their neighbours
