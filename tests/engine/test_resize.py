import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.resize import resize


@given(height=st.integers(1, 1500), width=st.integers(1, 1500), level=st.integers(0, 255))
def test_any_size_keeps_its_level(height, width, level):
    resized = resize(np.full((height, width, 3), level, np.uint8), 224, 112)
    assert resized.shape == (112, 224, 3)
    assert np.abs(resized.astype(int) - level).max() <= 1


@pytest.mark.parametrize("shape", [(1080, 1920), (1081, 1081), (601, 601), (3000, 4000)])
def test_fine_stripes_do_not_alias(shape):
    board = (np.indices(shape).sum(0) % 2 * 255).astype(np.uint8)[..., None].repeat(3, 2)
    assert resize(board, 224, 224).std() < 1


def test_it_is_close_to_an_area_resize(canopy):
    frame = cv2.resize(canopy, (1920, 1080))
    area = cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA)
    assert np.abs(resize(frame, 224, 224).astype(int) - area).mean() < 1.5
