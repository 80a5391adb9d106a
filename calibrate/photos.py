"""Labelled photos as network input, a batch at a time, through the node's own preprocessing."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.datasets import Sample
from engine.preprocessing import Preprocessing

BATCH_SIZE = 8


def batches(samples: Sequence[Sample], preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    for start in range(0, len(samples), BATCH_SIZE):
        yield preprocessing.batch_from_files([sample.path for sample in samples[start : start + BATCH_SIZE]])


def targets_of(samples: Sequence[Sample], labels: Sequence[str]) -> np.ndarray:
    index = {label: position for position, label in enumerate(labels)}
    return np.array([index[sample.label] for sample in samples], np.int64)
