import cv2
import numpy as np
import pytest

from engine.preprocessing import Preprocessing
from engine.quality import find_fault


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
    faults = [find_fault(preprocessing.resize(preprocessing.read(path).pixels)) for path in paths]
    assert faults.count(None) >= 0.995 * len(paths) > 0
