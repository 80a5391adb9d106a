"""Ridge regression on a network's features. On few photos it does better than fine-tuning the network."""

import numpy as np

from engine.postprocessing.prototypes import Prototypes

WHITENING = 0.5
RESTRAINT = 0.05  # for each photo, against views of unit length
SHARPNESSES = np.geomspace(2, 12, 14)  # the factors that may turn its scores into logits


class Regression:
    """The products between views are taken once, for any number of fits."""

    def __init__(self, prototypes: Prototypes, features: np.ndarray, others: np.ndarray | None = None) -> None:
        """`features` is by photo and view. `others` are single views to tell those from."""
        self._prototypes, self._views, own = prototypes, features.shape[1], np.concatenate(features)
        self._middle = own.mean(0)
        self._white = prototypes.whiten(
            (own if others is None else np.concatenate([own, others])) - self._middle, WHITENING
        )
        self._length = np.sqrt(np.square(self._white[: len(own)]).sum(1).mean()) + 1e-9
        self._white /= self._length
        self._products = self._white @ self._white.T + 1  # the 1 stands for a bias
        self._others = np.arange(len(own), len(self._white))

    def of_classes(self, photos: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and a bias for each class among these photos' `targets`, in order."""
        _, own, sizes = np.unique(targets.repeat(self._views), return_inverse=True, return_counts=True)
        # A small class is fitted as closely as a large one.
        return self._solve(self._rows(photos), np.eye(len(sizes))[own], np.sqrt(sizes[own] / sizes[own].mean()))

    def against_others(self, photos: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row, that gives what is `wanted` for each of these photos, and 0 for the others."""
        rows = np.concatenate([self._rows(photos), self._others])
        return self._solve(
            rows, np.pad(wanted.repeat(self._views), (0, len(self._others)))[:, None], np.ones(len(rows))
        )

    def _rows(self, photos: np.ndarray) -> np.ndarray:
        return (photos[:, None] * self._views + np.arange(self._views)).ravel()

    def _solve(self, rows: np.ndarray, wanted: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products = self._products[np.ix_(rows, rows)]
        products[np.diag_indices(len(rows))] += RESTRAINT * self._views * slack
        shares, scale = np.linalg.solve(products, wanted.astype(np.float32)), self._prototypes.scale
        # Whitening is a symmetric map of the scaled features, so it carries weights back as it carries views forth.
        weight = self._prototypes.whiten(shares.T @ self._white[rows] * scale, WHITENING) / scale / self._length
        return weight, shares.sum(0) - weight @ self._middle
