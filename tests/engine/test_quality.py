import cv2
import numpy as np
import pytest

from engine.images.pictures import read_picture
from engine.preprocessing.inputs import Preprocessing
from engine.preprocessing.quality import find_fault, measure_quality


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda view: view, None),
        (lambda view: view // 3, None),
        (lambda view: view // 12, "dark"),
        (lambda view: 255 - view // 8, "bright"),
        (lambda view: np.full_like(view, (0, 135, 0)), "flat"),
        (lambda view: np.random.default_rng(0).normal(120, 4, view.shape).astype(np.uint8), "flat"),
        (lambda view: cv2.GaussianBlur(view, (0, 0), 6), "blurred"),
        (lambda view: cv2.blur(view, (40, 1)), "blurred"),
    ],
)
def test_faults(canopy, spoil, fault):
    assert find_fault(spoil(Preprocessing().resize(canopy))) == fault


def test_a_small_leaf_on_white_paper_is_usable():
    paper = np.full((224, 224, 3), 255, np.uint8)
    assert find_fault(cv2.ellipse(paper, (112, 112), (30, 12), 30, 0, 360, (40, 90, 40), -1)) is None


def test_real_photos_pass(data):
    preprocessing = Preprocessing()
    paths = [*data.glob("bush/val/*/*.jpg"), *data.glob("sickness/val/*/*.jpg")]
    faults = [find_fault(preprocessing.resize(read_picture(path, preprocessing.min_side).pixels)) for path in paths]
    assert faults.count(None) >= 0.995 * len(paths) > 0


def test_the_measures_are_those_of_a_histogram_and_of_sobel(canopy):
    for view in (
        cv2.resize(canopy, (224, 224)),
        np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype="u1"),
    ):
        grey = cv2.resize(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY), (112, 112))
        shadow, highlight = np.quantile(grey, (0.005, 0.995), method="inverted_cdf").astype(int)
        bends = (cv2.Sobel(grey, cv2.CV_64F, *orders, scale=0.25) for orders in ((2, 0), (0, 2)))
        detail = min(np.square(bend).reshape(8, 14, 8, 14).mean((1, 3)).max() for bend in bends) ** 0.5
        assert measure_quality(view) == pytest.approx((shadow, highlight, detail / (highlight - shadow)))
