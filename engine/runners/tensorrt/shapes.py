"""The shapes of input that an engine is built for: TensorRT's optimisation profiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from engine.bundle import Network
from engine.preprocessing.pyramid import LONGEST_SIDE, SEARCHED_PIXELS, SIDE_STEP, level_sizes
from engine.runners.base import MAX_BATCH

USUAL_FRAME, USUAL_CROPS = (1920, 1080), 8
COARSE_SIDE = 352  # the coarse level of any frame up to about twice as long as it is high

Shape = tuple[int, ...]


class ShapeRange(NamedTuple):
    least: Shape
    usual: Shape  # its kernels are chosen for this
    most: Shape

    def holds(self, shape: Shape) -> bool:
        return all(least <= side <= most for least, side, most in zip(self.least, shape, self.most, strict=True))


def ranges_for(network: Network) -> tuple[ShapeRange, ...]:
    """An input is run in the first that holds it."""
    if network.is_detector:
        return _level_ranges()
    view = (3, network.preprocessing.size, network.preprocessing.size)
    return tuple(ShapeRange(*((n, *view) for n in counts)) for counts in ((1, 1, 1), (2, USUAL_CROPS, MAX_BATCH)))


def range_of(shape: Shape, ranges: Sequence[ShapeRange]) -> int:
    for index, shapes in enumerate(ranges):
        if shapes.holds(shape):
            return index
    raise ValueError(f"an engine takes the levels of a picture's pyramid, and {shape} is none")


def _level_ranges() -> tuple[ShapeRange, ...]:
    """The coarse level has a range of its own, because each change of shape within one costs time.

    Memory is set aside for a range's largest shape. So wide and tall pictures have one each: a single range for both
    would be a square of the longest side, which is nearly three times as large.
    """
    (width, height), (coarse_width, coarse_height) = level_sizes(*USUAL_FRAME)
    shorter_side, least = math.sqrt(SEARCHED_PIXELS), _level(1, 1)
    return (
        ShapeRange(least, _level(coarse_height, coarse_width), _level(COARSE_SIDE, COARSE_SIDE)),
        ShapeRange(least, _level(height, width), _level(shorter_side, LONGEST_SIDE)),
        ShapeRange(least, _level(width, height), _level(LONGEST_SIDE, shorter_side)),
    )


def _level(height: float, width: float) -> Shape:
    return (1, 3, *(SIDE_STEP * math.ceil(side / SIDE_STEP) for side in (height, width)))
