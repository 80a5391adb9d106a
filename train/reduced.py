"""Small copies of large photos, kept on disk for the length of a run. A phone's photo takes longer to decode than to
train on."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import simplejpeg

from engine.cores import usable_cores
from engine.datasets import Dataset, Sample
from engine.progress import track
from engine.resize import resize

QUICK_BYTES = 100_000  # a file up to this size is read as it is
QUALITY = 95


@contextmanager
def reduced_copies(dataset: Dataset, size: int, beside: Path) -> Iterator[Dataset]:
    """The data set with its slow photos replaced. The copies go `beside` the output, since /tmp may be in memory."""
    beside.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{beside.name}.", suffix=".photos", dir=beside.parent) as folder:

        def reduce(index: int, sample: Sample) -> Sample:
            if sample.crop is None and sample.path.stat().st_size <= QUICK_BYTES:
                return sample
            pixels = sample.pixels(min_side=2 * size)
            # A crop of a third of the area then still has about as many pixels as the view.
            width, height = (min(side, round(1.75 * size)) for side in pixels.shape[1::-1])
            scale = max(width / pixels.shape[1], height / pixels.shape[0])
            pixels = resize(pixels, *(round(scale * side) for side in pixels.shape[1::-1]))
            copy = Path(folder, f"{index}.jpg")
            copy.write_bytes(simplejpeg.encode_jpeg(pixels, QUALITY, "BGR", colorsubsampling="444"))
            return replace(sample, path=copy, crop=None)

        samples = dataset.train + dataset.val
        with ThreadPoolExecutor(usable_cores()) as pool:
            reduced = tuple(track(pool.map(reduce, range(len(samples)), samples), "reducing photos", len(samples)))
        yield replace(dataset, train=reduced[: len(dataset.train)], val=reduced[len(dataset.train) :])
