"""VisuShrink: Haar wavelet denoising with the universal soft threshold (Donoho and Johnstone, 1994).

The detail bands are never stored. Going down keeps only the 2x2 means; coming back up works the details
out again from the level above, which costs less than writing and reading them.

The kernels' inner loops run over contiguous rows, so LLVM vectorises them.
"""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from engine.runtime.kernels import kernel

MEDIAN_TO_SIGMA = 0.6745
LARGEST_DIAGONAL = 510  # of |a - b - c + d| over four bytes
QUARTER = np.float32(0.25)
# Scratch for pictures up to 4K stays with its thread. More would pin hundreds of megabytes after one call.
KEPT_SCRATCH_BYTES = 128 << 20

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

_local = threading.local()


def denoise(image: Bytes, levels: int = 4) -> Floats:
    """Denoise each channel of a uint8 HxWx3 image. The result is float32 on the same scale, not clipped."""
    check_image(image)
    height, width, _ = image.shape
    denoised = np.empty((height, width, 3), np.float32)
    _denoise_interleaved(_rows(image), _useful_levels(image, levels), _scratch(image), denoised.reshape(height, -1))
    return denoised


def denoise_into_planes(image: Bytes, levels: int, planes: Floats) -> None:
    """Write the denoised image into a contiguous 3xHxW array, the layout that networks take. H and W are even."""
    height, width, _ = image.shape
    if planes.shape != (3, height, width) or height % 2 or width % 2:
        raise ValueError(f"cannot write an image of shape {image.shape} into planes of shape {planes.shape}")
    _denoise_planar(_rows(image), _useful_levels(image, levels), _scratch(image), planes)


def check_image(image: Bytes) -> None:
    """Refuse anything but a uint8 HxWx3 array with pixels in it."""
    if not isinstance(image, np.ndarray):
        hint = " (cv2.imread gives None for a file it cannot read)" if image is None else ""
        raise TypeError(f"expected a uint8 HxWx3 numpy array, got {type(image).__name__}{hint}")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise ValueError(f"expected a uint8 HxWx3 image with at least one pixel, got {image.dtype} {image.shape}")


def _rows(image: Bytes) -> Bytes:
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    rows.flags.writeable = False  # numba would compile read-only and writable arrays separately
    return rows


def _useful_levels(image: Bytes, levels: int) -> int:
    if not isinstance(levels, int | np.integer) or levels < 1:
        raise ValueError(f"levels must be a whole number from 1 up, got {levels!r}")
    # Once a band is a single pixel, further levels have no detail to shrink.
    return min(int(levels), max(image.shape[:2]).bit_length())


def _scratch(image: Bytes) -> Floats:
    """Room for the byte planes, two rows of output, and two pyramids for each channel. The kernels check no bounds."""
    height, width, _ = image.shape
    # A pyramid is a third of the image. Padding adds under 4 to each side of a level, over at most 32 levels.
    pyramid = height * width // 3 + 4 * (height + width) + 16 * 32
    size = (height + 1) * (width + 1) + 6 * (width + 1) + 6 * pyramid
    kept: Floats | None = getattr(_local, "scratch", None)
    if kept is not None and kept.size >= size:
        return kept
    scratch = np.empty(size, np.float32)
    if scratch.nbytes <= KEPT_SCRATCH_BYTES:
        _local.scratch = scratch
    return scratch


@kernel
def _even(length: int) -> int:
    return length + (length & 1)


@kernel
def _mirror_edges(plane: NDArray, height: int, width: int) -> None:
    """PyWavelets' symmetric mode, which for Haar repeats the last sample of an odd side."""
    if width & 1:
        for y in range(height):
            plane[y, width] = plane[y, width - 1]
    if height & 1:
        for x in range(plane.shape[1]):
            plane[height, x] = plane[height - 1, x]


@kernel
def _split_channels(rows: Bytes, scratch: Floats) -> tuple[Bytes, Floats]:
    """The image as three byte planes with even sides, and the scratch that is left."""
    height, width = rows.shape[0], rows.shape[1] // 3
    size = 3 * _even(height) * _even(width)
    planes = scratch[: size // 4].view(np.uint8).reshape(3, _even(height), _even(width))
    for y in range(height):
        row, first, second, third = rows[y], planes[0, y], planes[1, y], planes[2, y]
        for x in range(width):
            first[x] = row[3 * x]
            second[x] = row[3 * x + 1]
            third[x] = row[3 * x + 2]
    for channel in range(3):
        _mirror_edges(planes[channel], height, width)
    return planes, scratch[size // 4 :]


@kernel
def _count_up_to(values: NDArray[np.int16], limit: int) -> int:
    # Counting in 16 bits, a block at a time, fills a vector with four times as many lanes.
    total = 0
    bound = np.int16(limit)
    for start in range(0, values.size, 1 << 14):
        block = values[start : start + (1 << 14)]
        count = np.int16(0)
        for i in range(block.size):
            count = np.int16(count + np.int16(block[i] <= bound))
        total += int(count)
    return total


@kernel
def _value_at_rank(values: NDArray[np.int16], rank: int, low: int) -> tuple[int, int]:
    """The smallest value from `low` up with more than `rank` values at or below it, and how many those are."""
    high, count_at_high = LARGEST_DIAGONAL, values.size
    while low < high:
        probe = min((low + high) // 2, 2 * low + 3)  # noise is small, so look low first
        count = _count_up_to(values, probe)
        if count > rank:
            high, count_at_high = probe, count
        else:
            low = probe + 1
    return high, count_at_high


@kernel
def _noise_sigma(plane: Bytes, scratch: Floats) -> float:
    """From the exact median of the finest diagonal band, whose doubled values are small whole numbers."""
    height, width = plane.shape[0] // 2, plane.shape[1] // 2
    diagonals = scratch.view(np.int16)[: height * width]
    for y in range(height):
        top, bottom, out = plane[2 * y], plane[2 * y + 1], diagonals[y * width : (y + 1) * width]
        for x in range(width):
            diagonal = np.int16(np.int16(top[2 * x]) - top[2 * x + 1] - bottom[2 * x] + bottom[2 * x + 1])
            out[x] = max(diagonal, np.int16(-diagonal))
    lower, count = _value_at_rank(diagonals, (diagonals.size - 1) // 2, 0)
    upper = lower if count > diagonals.size // 2 else _value_at_rank(diagonals, diagonals.size // 2, lower + 1)[0]
    return (lower + upper) / 4 / MEDIAN_TO_SIGMA


@kernel
def _halve(fine: NDArray, coarse: Floats) -> None:
    height, width = fine.shape[0] // 2, fine.shape[1] // 2
    for y in range(height):
        top, bottom, out = fine[2 * y], fine[2 * y + 1], coarse[y]
        for x in range(width):
            upper = np.float32(top[2 * x]) + np.float32(top[2 * x + 1])
            lower = np.float32(bottom[2 * x]) + np.float32(bottom[2 * x + 1])
            out[x] = (upper + lower) * QUARTER
    _mirror_edges(coarse, height, width)


@kernel
def _shrink(detail: np.float32, limit: np.float32) -> np.float32:
    below = detail if detail < limit else limit
    return detail - (below if below > -limit else -limit)


@kernel
def _rebuild_rows(
    top: NDArray, bottom: NDArray, means: Floats, limit: np.float32, out_top: Floats, out_bottom: Floats
) -> None:
    # LLVM vectorises this loop only as a function of its own, with the four stores side by side.
    for x in range(top.size // 2):
        a, b = np.float32(top[2 * x]), np.float32(top[2 * x + 1])
        c, d = np.float32(bottom[2 * x]), np.float32(bottom[2 * x + 1])
        down = _shrink(((a + b) - (c + d)) * QUARTER, limit)
        across = _shrink(((a - b) + (c - d)) * QUARTER, limit)
        diagonal = _shrink(((a - b) - (c - d)) * QUARTER, limit)
        upper, lower = means[x] + down, means[x] - down
        upper_step, lower_step = across + diagonal, across - diagonal
        a, b, c, d = upper + upper_step, upper - upper_step, lower + lower_step, lower - lower_step
        out_top[2 * x], out_top[2 * x + 1], out_bottom[2 * x], out_bottom[2 * x + 1] = a, b, c, d


@kernel
def _rebuild(fine: NDArray, denoised_means: Floats, threshold: float, out: Floats) -> None:
    """One inverse step: the denoised means, plus the shrunken details of `fine`."""
    limit = np.float32(threshold)
    for y in range(fine.shape[0] // 2):
        _rebuild_rows(fine[2 * y], fine[2 * y + 1], denoised_means[y], limit, out[2 * y], out[2 * y + 1])


@kernel
def _band(plane: NDArray, level: int, scratch: Floats) -> Floats:
    """Where a pyramid keeps the means of `level`, counted from 1."""
    start, height, width = 0, _even(plane.shape[0] // 2), _even(plane.shape[1] // 2)
    for _ in range(level - 1):
        start += height * width
        height, width = _even(height // 2), _even(width // 2)
    return scratch[start : start + height * width].reshape(height, width)


@kernel
def _all_but_last_step(plane: Bytes, pixels: int, levels: int, scratch: Floats) -> tuple[Floats, float]:
    """The denoised means of level 1, which lie in `scratch`, and the threshold for the details above them."""
    threshold = _noise_sigma(plane, scratch) * math.sqrt(2 * math.log(pixels))
    means, denoised = scratch[: scratch.size // 2], scratch[scratch.size // 2 :]
    _halve(plane, _band(plane, 1, means))
    for level in range(1, levels):
        _halve(_band(plane, level, means), _band(plane, level + 1, means))
    coarse = _band(plane, levels, means)
    # Means are the orthonormal coefficients over 2**level, so the threshold halves with each level.
    for level in range(levels - 1, 0, -1):
        rebuilt = _band(plane, level, denoised)
        _rebuild(_band(plane, level, means), coarse, threshold / 2.0 ** (level + 1), rebuilt)
        coarse = rebuilt
    return coarse, threshold / 2


@kernel
def _denoise_planar(rows: Bytes, levels: int, scratch: Floats, out: Floats) -> None:
    planes, spare = _split_channels(rows, scratch)
    for channel in range(3):
        means, threshold = _all_but_last_step(planes[channel], rows.size // 3, levels, spare)
        _rebuild(planes[channel], means, threshold, out[channel])


@kernel
def _interleave(first: Floats, second: Floats, third: Floats, row: Floats) -> None:
    for x in range(row.size // 3):
        row[3 * x], row[3 * x + 1], row[3 * x + 2] = first[x], second[x], third[x]


@kernel
def _denoise_interleaved(rows: Bytes, levels: int, scratch: Floats, out: Floats) -> None:
    """The last step goes two rows at a time, so that the planes are joined while they are in the nearest cache."""
    planes, spare = _split_channels(rows, scratch)
    width = planes.shape[2]
    pairs, shares = spare[: 6 * width].reshape(3, 2, width), spare[6 * width :]
    share = shares.size // 3
    steps = [_all_but_last_step(planes[c], rows.size // 3, levels, shares[c * share :][:share]) for c in range(3)]
    for y in range(0, len(rows), 2):
        for channel in range(3):
            means, threshold = steps[channel]
            top, bottom, pair = planes[channel, y], planes[channel, y + 1], pairs[channel]
            _rebuild_rows(top, bottom, means[y // 2], np.float32(threshold), pair[0], pair[1])
        for line in range(min(2, len(rows) - y)):
            _interleave(pairs[0, line], pairs[1, line], pairs[2, line], out[y + line])
