"""Where each class lies in a network's feature space."""

from collections.abc import Sequence

import numpy as np

from calibrate.photos import batches
from engine.bundle import pack_arrays
from engine.datasets import Sample
from engine.preprocessing import Preprocessing
from engine.runners.base import Runner


def class_statistics(
    runner: Runner, samples: Sequence[Sample], labels: Sequence[str], preprocessing: Preprocessing
) -> bytes:
    """The count, mean and variance of each class's pooled features, packed for a bundle."""
    counts, means, variances = [], [], []
    for label in labels:
        own = [sample for sample in samples if sample.label == label]
        total, squares = 0.0, 0.0
        for batch in batches(own, preprocessing):
            features = runner.run(batch).features.astype(np.float64)
            total, squares = total + features.sum(0), squares + np.square(features).sum(0)
        counts.append(len(own))
        means.append(total / len(own))
        variances.append(np.maximum(squares / len(own) - np.square(means[-1]), 0))
    return pack_arrays(count=counts, mean=np.array(means, np.float32), variance=np.array(variances, np.float32))
