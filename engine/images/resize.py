"""The one resize, for training and the node alike."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from engine.runtime.cores import share_out, usable_cores
from engine.runtime.kernels import kernel

MAX_STEP = 16  # a box of 16 by 16 bytes sums to what 16 bits hold
SHARED_FROM_BYTES = 5_000_000  # a 1080p frame, but not a tile of a 4K one


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale to the given size, whatever the aspect ratio, with anti-aliasing.

    Boxes whose sides are powers of two are averaged first, several times as fast as OpenCV's general area resize. The
    linear step that follows shrinks by less than two, so it skips no pixel.
    """
    while (steps := (box_side(image.shape[0], height), box_side(image.shape[1], width))) != (1, 1):
        image = _box_means(image, *steps)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def box_side(length: int, wanted: int) -> int:
    """How many pixels to average at once."""
    return min(1 << max((length // wanted).bit_length() - 1, 0), MAX_STEP)


def _box_means(image: np.ndarray, down: int, across: int) -> np.ndarray:
    """The last lines, which fill no box and are under a pixel of the result, are left out."""
    rows, columns = image.shape[0] // down, image.shape[1] // across
    if down * across <= 4 or image.shape[2:] != (3,) or image.dtype != np.uint8:
        whole, is_halved = image[: rows * down, : columns * across], max(down, across) == 2
        return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_LINEAR if is_halved else cv2.INTER_AREA)
    if image.strides[1:] != (3, 1) or image.strides[0] < 0:
        image = np.ascontiguousarray(image)
    # One run of bytes from the first pixel to the last, so that a tile's rows are contiguous to the compiler.
    stride = image.strides[0]
    span = as_strided(image, ((len(image) - 1) * stride + 3 * image.shape[1],), (1,), writeable=False)
    means = np.empty((rows, columns, 3), np.uint8)
    band = -(-rows // (usable_cores() if image.size > SHARED_FROM_BYTES else 1))

    def average_from(top: int) -> None:
        lines, shift = means.reshape(rows, -1)[top : top + band], (down * across).bit_length() - 1
        _average_boxes(span[top * down * stride :], stride, down, across, shift, lines)

    share_out(average_from, range(0, rows, band))
    return means


@kernel
def _average_boxes(span: np.ndarray, stride: int, down: int, across: int, shift: int, means: np.ndarray) -> None:
    length = means.shape[1] * across
    sums, spare = np.empty(length, np.uint16), np.empty(length, np.uint16)
    for y in range(len(means)):
        sums[:] = 0
        for line in range(y * down, (y + 1) * down):
            _add(sums, span[line * stride : line * stride + length])
        # Summing at every place is cheap in vectors, and leaves only one sum a box to be picked out.
        reach = 3
        while reach < 3 * across:
            _pair(sums[: length - reach], sums[reach:], spare)
            sums, spare, reach = spare, sums, 2 * reach
        out, half = means[y], 1 << shift >> 1
        for x in range(len(out) // 3):
            at, to = np.uint64(3 * across * x), np.uint64(3 * x)  # unsigned, so no check for a negative index
            for channel in range(np.uint64(3)):
                out[to + channel] = (sums[at + channel] + half) >> shift


@kernel
def _add(sums: np.ndarray, row: np.ndarray) -> None:
    for x in range(len(sums)):
        sums[x] += row[x]


@kernel
def _pair(left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    for x in range(len(left)):
        sums[x] = left[x] + right[x]
