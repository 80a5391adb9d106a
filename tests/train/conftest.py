import cv2
import numpy as np
import pytest

from engine.drawing import draw_canopy


@pytest.fixture(scope="session")
def drawn_set(tmp_path_factory):
    """Two classes that a few steps can tell apart: green canopy, and the same with red and green swapped."""
    root = tmp_path_factory.mktemp("drawn")
    for label, channels in (("Healthy", [0, 1, 2]), ("赤 rust", [0, 2, 1])):
        (root / label).mkdir()
        for seed in range(20):
            picture = np.ascontiguousarray(draw_canopy(160, 160, seed, leaf_px=90)[..., channels])
            (root / label / f"{seed}.jpg").write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
    return root
