"""The one resize, for training and the node alike."""

import cv2
import numpy as np


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale to the given size, whatever the aspect ratio, with anti-aliasing.

    An exact halving is a box filter for which OpenCV has a vectorised path, several times as fast as its general
    area resize. The linear step that follows shrinks by less than two, so it skips no pixel.
    """
    while True:
        rows, columns = image.shape[:2]
        row_step, column_step = (2 if rows >= 2 * height else 1), (2 if columns >= 2 * width else 1)
        if row_step == column_step == 1:
            return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
        rows, columns = rows // row_step, columns // column_step
        # An odd last line, under half a pixel of the result, is left out to keep the halving exact.
        even = image[: rows * row_step, : columns * column_step]
        image = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_LINEAR)
