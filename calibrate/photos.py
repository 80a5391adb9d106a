"""Labelled photos as network input, a batch at a time, through the node's own preprocessing."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

import numpy as np

from engine.cores import usable_cores
from engine.datasets import Dataset, Sample
from engine.errors import DataError, PictureError
from engine.pictures import read_picture
from engine.preprocessing import Preprocessing
from engine.progress import track
from engine.runners.base import Runner

BATCH_SIZE = 8

log = logging.getLogger(__name__)


def batches(samples: Sequence[Sample], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    for start in range(0, len(samples), BATCH_SIZE):
        yield preprocessing.batch_from_files([sample.path for sample in samples[start : start + BATCH_SIZE]])


def targets_of(samples: Sequence[Sample], labels: Sequence[str]) -> np.ndarray:
    index = {label: position for position, label in enumerate(labels)}
    if strangers := sorted({sample.label for sample in samples} - set(labels)):
        raise DataError(f"the model has no class called {', '.join(strangers)}; its classes are {', '.join(labels)}")
    return np.array([index[sample.label] for sample in samples], np.int64)


def logits_of(runner: Runner, samples: Sequence[Sample], preprocessing: Preprocessing) -> np.ndarray:
    return np.concatenate([runner.run(batch).logits for batch in batches(samples, preprocessing)])


def readable_part(dataset: Dataset) -> Dataset:
    """Name each bad file now and leave it out, rather than have it end the work an hour in."""

    def reads(sample: Sample) -> bool:
        try:
            read_picture(sample.path, min_side=1)
        except PictureError as error:
            log.error("%s", error)
            return False
        return True

    with ThreadPoolExecutor(usable_cores()) as pool:
        train, val = (
            tuple(compress(part, list(track(pool.map(reads, part), "checking photos", len(part)))))
            for part in (dataset.train, dataset.val)
        )
    return Dataset(train, val, len(dataset.train + dataset.val) - len(train + val))
