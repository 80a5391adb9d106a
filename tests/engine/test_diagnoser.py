from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from engine import Diagnoser, TeascoutError


@pytest.fixture(scope="module")
def frame(canopy):
    return cv2.resize(canopy, (1920, 1080))


def test_each_tile_is_judged_as_its_crop_would_be(diagnoser, frame):
    frame = frame.copy()
    frame[:600, 440:1040] = 0
    tiles = diagnoser.diagnose(frame, tiles="auto").tiles
    assert [tile.status == "unusable" for tile in tiles] == [index == 1 for index in range(8)]
    for tile in tiles:
        x, y, width, height = tile.box
        alone = diagnoser.diagnose(frame[y : y + height, x : x + width])
        assert (tile.status, tile.label) == (alone.status, alone.label)
        assert tile.confidence == pytest.approx(alone.confidence, abs=1e-4)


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
