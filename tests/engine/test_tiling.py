import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.images.tiling import MAX_TILES, parse_tiles, tile_boxes

CHOICES = st.sampled_from(["auto", 1]) | st.tuples(st.integers(1, 9), st.integers(1, 9))


@given(width=st.integers(1, 2500), height=st.integers(1, 2500), tiles=CHOICES)
def test_no_pixel_is_left_out_and_no_box_leaves_the_frame(width, height, tiles):
    seen = np.zeros((height, width), bool)
    boxes = tile_boxes(width, height, tiles)
    for x, y, w, h in boxes:
        assert 0 <= x < x + w <= width
        assert 0 <= y < y + h <= height
        seen[y : y + h, x : x + w] = True
    assert seen.all()
    assert len(boxes) <= MAX_TILES


@pytest.mark.parametrize(
    ("size", "count", "side"),
    [((1920, 1080), 8, 600), ((1080, 1920), 8, 600), ((1280, 720), 8, 400), ((640, 480), 2, 480), ((500, 500), 1, 500)],
)
def test_auto_gives_square_tiles(size, count, side):
    assert [box[2:] for box in tile_boxes(*size, "auto")] == [(side, side)] * count


def test_a_grid_is_columns_by_rows():
    assert tile_boxes(1920, 1080, (4, 2)) == tile_boxes(1920, 1080, "auto")
    assert tile_boxes(1920, 1080, 1) == [(0, 0, 1920, 1080)]


@pytest.mark.parametrize(("text", "tiles"), [("AUTO", "auto"), ("1", 1), ("4x2", (4, 2)), (" 4 X 2", (4, 2))])
def test_parsing(text, tiles):
    assert parse_tiles(text) == tiles


@pytest.mark.parametrize("text", ["", "8", "0x2", "4x", "-1x2", "2x2x2", "100x100"])
def test_bad_choices_are_refused(text):
    with pytest.raises(ValueError, match="tiles"):
        parse_tiles(text)
