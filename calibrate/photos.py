"""Labelled photos as network input, a batch at a time, through the node's own preprocessing."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, zip_longest

import numpy as np

from engine.datasets import Sample
from engine.errors import DataError
from engine.preprocessing.inputs import Preprocessing
from engine.runners.base import Outputs, Runner, joined
from engine.runtime.cores import usable_cores

PART_SIDES = (0.55, 0.8)  # as shares of the photo


def view_of(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    return preprocessing.resize(sample.pixels(preprocessing.min_side))


def batches(
    samples: Sequence[Sample], preprocessing: Preprocessing, length: int = 8, parts: int = 0
) -> Iterator[np.ndarray]:
    """Of `length` photos each."""

    def views_of(index: int) -> list[np.ndarray]:
        pixels, rng = samples[index].pixels(preprocessing.min_side), np.random.default_rng(index)
        return [preprocessing.resize(part) for part in (pixels, *(_part_of(pixels, rng) for _ in range(parts)))]

    with ThreadPoolExecutor(usable_cores()) as pool:
        for start in range(0, len(samples), length):
            views = pool.map(views_of, range(start, min(start + length, len(samples))))
            yield preprocessing.batch_of(list(chain.from_iterable(views)))


def _part_of(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows, columns = np.ceil(rng.uniform(*PART_SIDES) * np.array(pixels.shape[:2])).astype(int)
    top, left = (rng.integers(spare + 1) for spare in (len(pixels) - rows, pixels.shape[1] - columns))
    return np.ascontiguousarray(np.rot90(pixels[top : top + rows, left : left + columns], int(rng.integers(4))))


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


def outputs_of(runner: Runner, samples: Sequence[Sample], preprocessing: Preprocessing, parts: int = 0) -> Outputs:
    """For each photo in turn: the whole of it, and then `parts` random parts of it."""
    return joined([runner.run(batch) for batch in batches(samples, preprocessing, parts=parts)])
