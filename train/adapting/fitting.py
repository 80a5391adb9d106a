"""Fitting a lesson's weights by ridge regression. On so few photos it does better than fine-tuning the network."""

import numpy as np

from engine.atlas import Atlas

RECALLED_VIEWS = 1500
WHITENING = 0.5
RESTRAINT = 0.1  # for each photo, against views of unit length
# The gate is fitted to 1 for the estate and 0 for all that the bundle knew. Photos of other leaves score lower.
GATE_MIDDLE, GATE_SHARPNESS = 0.45, 20


def recall(atlas: Atlas, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Made-up features that stand in for the photos that the bundle was made from, and their classes."""
    weights = np.sqrt(atlas.counts, dtype=float)
    centres = rng.choice(len(weights), count, p=weights / weights.sum())
    return atlas.draw(centres, rng), atlas.classes[centres]


class Regression:
    """Of one estate's views, by photo and view. The products between them are taken once, for all the folds."""

    def __init__(self, atlas: Atlas, features: np.ndarray, rng: np.random.Generator) -> None:
        self._atlas, self._views = atlas, features.shape[1]
        own = np.concatenate(features)
        self._middle = own.mean(0)
        self._white = atlas.whiten(
            np.concatenate([own, recall(atlas, RECALLED_VIEWS, rng)[0]]) - self._middle, WHITENING
        )
        self._length = np.sqrt(np.square(self._white[: len(own)]).sum(1).mean()) + 1e-9
        self._white /= self._length
        self._products = self._white @ self._white.T + 1  # the 1 stands for a bias
        self._recalled = np.arange(len(own), len(self._white))

    def fit(self, photos: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row of weights and a bias for each column of these photos' `answers`, and then the gate's."""
        own = (photos[:, None] * self._views + np.arange(self._views)).ravel()
        # A small class is fitted as closely as a large one.
        sizes = (answers @ answers.sum(0)).repeat(self._views)
        names = self._solve(own, answers.repeat(self._views, 0), np.sqrt(sizes / sizes.mean()))
        both = np.concatenate([own, self._recalled])
        gate = self._solve(both, np.isin(both, own)[:, None], np.ones(len(both)))
        gate = GATE_SHARPNESS * gate[0], GATE_SHARPNESS * (gate[1] - GATE_MIDDLE)
        return np.concatenate([names[0], gate[0]]), np.concatenate([names[1], gate[1]])

    def _solve(self, rows: np.ndarray, wanted: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products = self._products[np.ix_(rows, rows)]
        products[np.diag_indices(len(rows))] += RESTRAINT * self._views * slack
        shares = np.linalg.solve(products, wanted.astype(np.float32))
        scale = self._atlas.scale
        # Whitening is a symmetric map of the scaled features, so it carries weights back as it carries views forth.
        weight = self._atlas.whiten(shares.T @ self._white[rows] * scale, WHITENING) / scale / self._length
        return weight, shares.sum(0) - weight @ self._middle
