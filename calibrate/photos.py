"""Labelled photos as network input, a batch at a time, through the node's own preprocessing."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, repeat, zip_longest

import numpy as np

from engine.cores import usable_cores
from engine.datasets import Sample
from engine.errors import DataError
from engine.preprocessing import Preprocessing
from engine.runners.base import Runner


def view_of(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    return preprocessing.resize(sample.pixels(preprocessing.min_side))


def batches(samples: Sequence[Sample], preprocessing: Preprocessing, length: int = 8) -> Iterator[np.ndarray]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        for start in range(0, len(samples), length):
            views = pool.map(view_of, samples[start : start + length], repeat(preprocessing))
            yield preprocessing.batch_of(list(views))


def spread_over_classes(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Classes take turns, so that any start of the list has each of them."""
    by_class: dict[str, list[Sample]] = {}
    for index in np.random.default_rng(0).permutation(len(samples)):
        by_class.setdefault(samples[index].label, []).append(samples[index])
    return list(islice(filter(None, chain.from_iterable(zip_longest(*by_class.values()))), count))


def targets_of(samples: Sequence[Sample], labels: Sequence[str]) -> np.ndarray:
    index = {label: position for position, label in enumerate(labels)}
    if strangers := sorted({sample.label for sample in samples} - set(labels)):
        raise DataError(f"the model has no class called {', '.join(strangers)}; its classes are {', '.join(labels)}")
    return np.array([index[sample.label] for sample in samples], np.int64)


def logits_of(runner: Runner, samples: Sequence[Sample], preprocessing: Preprocessing) -> np.ndarray:
    return np.concatenate([runner.run(batch).logits for batch in batches(samples, preprocessing)])
