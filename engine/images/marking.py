"""Boxes and captions on a picture."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from engine.images.tiling import Box

NAMED, NAMELESS, INK = (80, 80, 255), (0, 200, 255), (0, 0, 0)  # BGR, and neither is a leaf's colour
FONT = cv2.FONT_HERSHEY_SIMPLEX
USUAL_SIDE_PX = 1100  # at which lines are 2 px


class Mark(NamedTuple):
    box: Box
    caption: str
    is_named: bool


def marked(picture: np.ndarray, marks: Sequence[Mark], scale: float) -> np.ndarray:
    """A copy. `scale` takes the boxes to its pixels. The first mark is on top."""
    canvas, size = picture.copy(), max(max(picture.shape[:2]) / USUAL_SIDE_PX, 0.7)
    line, font_scale = round(2 * size), 0.5 * size
    for box, caption, is_named in reversed(marks):
        colour = NAMED if is_named else NAMELESS
        x, y, width, height = (round(scale * length) for length in box)
        cv2.rectangle(canvas, (x - line, y - line), (x + width + line, y + height + line), colour, line)
        (across, up), down = cv2.getTextSize(caption, FONT, font_scale, max(line // 2, 1))
        left = max(min(x - line, canvas.shape[1] - across), 0)
        top = y - line - up - down if y - line >= up + down else y + height + line
        cv2.rectangle(canvas, (left, top), (left + across, top + up + down), colour, cv2.FILLED)
        cv2.putText(canvas, caption, (left, top + up), FONT, font_scale, INK, max(line // 2, 1), cv2.LINE_AA)
    return canvas
