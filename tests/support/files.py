"""Folders of photos for tests."""

import cv2
import numpy as np

from engine.images.drawing import draw_canopy
from tests.support.close_ups import close_up


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, np.ascontiguousarray(pixels))[1].tobytes())
    return path


def leaves(seed, side=160):
    return draw_canopy(side, side, seed, leaf_px=side // 2)


def small_close_up(label, seed):
    return cv2.pyrDown(close_up(label, seed))
