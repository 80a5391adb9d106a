"""Small copies of large photos, kept on disk for the length of a run.

A phone's photo takes longer to decode than to train on.
"""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import simplejpeg

from engine.datasets import Dataset, Sample
from engine.images.resize import resize
from engine.runtime.cores import usable_cores
from engine.runtime.progress import track

QUICK_BYTES = 100_000  # a file up to this size is read as it is
SIDE_IN_VIEWS = 1.75  # so that a crop of a third of the area still has as many pixels as the view
QUALITY = 95


@contextmanager
def reduced_copies(dataset: Dataset, size: int, beside: Path) -> Iterator[Dataset]:
    """The data set with its slow photos replaced. The copies go `beside` the output, since /tmp may be in memory."""
    folder = beside.with_name(f".{beside.name}.photos")  # always the same, so that a killed run's is cleared later
    folder.mkdir(parents=True, exist_ok=True)
    samples = dataset.train + dataset.val
    try:
        with ThreadPoolExecutor(usable_cores()) as pool:
            copies = pool.map(lambda n: _reduce(samples[n], size, folder / f"{n}.jpg"), range(len(samples)))
            reduced = tuple(track(copies, "reducing photos", len(samples)))
        yield replace(dataset, train=reduced[: len(dataset.train)], val=reduced[len(dataset.train) :])
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def fine_jpeg(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(pixels, QUALITY, "BGR", colorsubsampling="444")


def _reduce(sample: Sample, size: int, copy: Path) -> Sample:
    is_blended = sample.leaves and sample.split == "train"  # a transplant takes time by the pixel
    if sample.crop is None and not is_blended and sample.path.stat().st_size <= QUICK_BYTES:
        return sample
    pixels = sample.pixels(min_side=(wanted := round(SIDE_IN_VIEWS * size)))
    scale = min(wanted / min(pixels.shape[:2]), 1)
    pixels = resize(pixels, *(round(scale * side) for side in pixels.shape[1::-1]))
    copy.write_bytes(fine_jpeg(pixels))
    return replace(sample, path=copy, crop=None)
