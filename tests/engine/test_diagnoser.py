from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from engine import Diagnoser, TeascoutError
from engine.images.pictures import Picture
from tests.support.close_ups import LABELS, close_up
from tests.support.spotter import LABEL, canopy_with, spotter


@pytest.fixture(scope="module")
def frame(canopy):
    return cv2.resize(canopy, (1920, 1080))


@pytest.fixture(scope="module")
def spotting():
    with Diagnoser(spotter()) as opened:
        yield opened


@pytest.mark.parametrize(
    ("width", "height", "radius"), [(320, 240, 20), (1920, 1080, 30), (1080, 1920, 50), (4001, 3003, 90)]
)
def test_each_lesion_is_one_spot_with_its_box_and_area_at_any_size(spotting, width, height, radius):
    lesions = [(width // 5, height // 4), (4 * width // 5, 2 * height // 3)]
    spots = spotting.diagnose(canopy_with(lesions, width, height, radius=radius)).spots
    assert np.abs(np.array(sorted(spot.box.centre for spot in spots)) - lesions).max() < radius / 2
    assert [spot.area_px for spot in spots] == pytest.approx([np.pi * radius**2] * 2, rel=0.5)
    assert {(spot.status, spot.label, spot.track) for spot in spots} == {("diseased", LABEL, None)}


def test_the_tiles_only_sort_the_spots(spotting):
    frame = canopy_with([(200, 200), (1700, 900)], 1920, 1080)
    frame[:600, 880:1480] = 0
    whole, tiled, fine = (spotting.diagnose(frame, tiles) for tiles in (1, "auto", (16, 16)))
    assert whole.spots == tiled.spots == fine.spots
    assert "".join(tile.status[0] for tile in tiled.tiles) == "dhuhhhhd"
    assert min(tile.confidence for tile in fine.tiles if tile.status == "healthy") >= 0.5


def test_a_known_width_only_narrows_the_search(spotting):
    picture = Picture.from_frame(canopy_with([(900, 500)], 1920, 1080))
    every, bush, shoot = (spotting.search(picture, 1, canopy_width_m=width) for width in (None, 1.5, 0.2))
    assert [level.cell_px for level in every.levels] == [16, 48]
    assert [level.cell_px for level in (*bush.levels, *shoot.levels)] == [16, 48]
    assert bush.proposals == every.proposals


def test_drawing_marks_a_copy_at_any_size(spotting):
    frame = canopy_with([(1500, 800)], 1920, 1080)
    result, half = spotting.diagnose(frame), frame[::2, ::2]
    for picture, scale in ((frame, 1), (half, 0.5)):
        rows, columns = np.nonzero((result.draw(picture) != picture).any(2))
        assert rows.min() < 800 * scale < rows.max() < 860 * scale
        assert 1440 * scale < columns.min() < 1500 * scale < columns.max()


@pytest.mark.parametrize("label", LABELS)
def test_the_starter_sees_plain_lesions_in_a_close_up_and_none_on_a_sound_leaf(diagnoser, label):
    flagged = [bool(diagnoser.diagnose(close_up(label, seed)).spots) for seed in range(5)]
    assert sum(flagged) <= 1 if label == "healthy" else sum(flagged) >= 4


@pytest.mark.parametrize("shape", [(1, 1, 3), (1080, 1920, 3)])
def test_a_black_frame_is_unusable(diagnoser, shape):
    result = diagnoser.diagnose(np.zeros(shape, np.uint8), tiles=(4, 2))
    assert (result.status, result.label, result.confidence, len(result.tiles)) == ("unusable", None, None, 8)


def test_threads_get_their_own_results(diagnoser, frame):
    frames = [frame[:, 60 * index :] for index in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda one: diagnoser.diagnose(one, (2, 1)), frames))
    assert together == [diagnoser.diagnose(one, (2, 1)) for one in frames]


def test_a_file_and_its_pixels_agree(diagnoser, photos):
    assert diagnoser.diagnose_file(photos / "IMG_0.jpg") == diagnoser.diagnose(cv2.imread(str(photos / "IMG_0.jpg")))


def test_boxes_are_in_the_pixels_of_a_photo_that_was_decoded_small(diagnoser, frame, tmp_path):
    large = cv2.resize(frame, (4000, 2000))
    large[:, 1700:] = 0
    cv2.imwrite(str(tmp_path / "large.jpg"), large)
    left, right = diagnoser.diagnose_file(tmp_path / "large.jpg", (2, 1)).tiles
    assert (right.box.x + right.box.width, right.box.height) == (4000, 2000)
    assert left.status != right.status == "unusable"


def test_mistakes_are_named(diagnoser, frame):
    with pytest.raises(TypeError, match="imread"):
        diagnoser.diagnose(None)
    with pytest.raises(ValueError, match="tiles"):
        diagnoser.diagnose(frame, tiles=8)
    with Diagnoser() as closed:
        pass
    with pytest.raises(TeascoutError, match="closed"):
        closed.diagnose(frame)
