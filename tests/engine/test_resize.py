import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.images.resize import resize


@given(height=st.integers(1, 1500), width=st.integers(1, 1500), level=st.integers(0, 255))
def test_any_size_keeps_its_level(height, width, level):
    resized = resize(np.full((height, width, 3), level, np.uint8), 224, 112)
    assert resized.shape == (112, 224, 3)
    assert np.abs(resized.astype(int) - level).max() <= 1


@pytest.mark.parametrize("shape", [(1080, 1920), (1081, 1081), (601, 601), (3000, 4000)])
def test_fine_stripes_do_not_alias(shape):
    board = (np.indices(shape).sum(0) % 2 * 255).astype(np.uint8)[..., None].repeat(3, 2)
    assert resize(board, 224, 224).std() < 1


@pytest.mark.parametrize("steps", [(4, 8), (8, 1), (2, 4), (16, 16)])
@pytest.mark.parametrize("cut", [np.s_[:], np.s_[3:, 5:-2], np.s_[::-1], np.s_[:, ::-1], np.s_[..., ::-1]])
def test_whole_boxes_are_averaged_exactly_however_the_pixels_lie_in_memory(steps, cut):
    (down, across), pixels = steps, np.random.default_rng(0).integers(256, size=(300, 400, 3), dtype=np.uint8)
    pixels = pixels[cut][: 9 * down, : 11 * across]
    means = pixels.reshape(9, down, 11, across, 3).mean((1, 3))
    assert np.array_equal(resize(pixels, 11, 9), np.floor(means + 0.5))


def test_it_is_close_to_an_area_resize(canopy):
    frame = cv2.resize(canopy, (1920, 1080))
    area = cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA)
    assert np.abs(resize(frame, 224, 224).astype(int) - area).mean() < 1.5
