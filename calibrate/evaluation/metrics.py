"""Scores, with intervals from resampling whole groups: ten photos of one leaf are not ten trials."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

RESAMPLES, CHUNK = 1000, 50
MIN_GROUPS = 5
TOO_FEW = "too few groups"
Z_95 = 1.96
ROC_POINTS = 200
CLASS_SCORES = ("precision", "recall", "f1", "auc")

Score = dict[str, Any]  # its `value`, and its 95% `interval` or TOO_FEW
NO_SCORE: Score = {"value": None, "interval": None}


class Scoring:
    """`truth` and `answers` index `labels`. `probabilities` has a column for each of the bundle's, which come first."""

    def __init__(
        self,
        labels: Sequence[str],
        truth: np.ndarray,
        answers: np.ndarray,
        probabilities: np.ndarray,
        groups: Sequence[object],
    ) -> None:
        self.labels, self.truth, self.answers, self.probabilities = labels, truth, answers, probabilities
        self.groups = np.unique(np.array(groups, str), return_inverse=True)[1]
        self.group_count = int(self.groups.max()) + 1
        self.present = np.unique(truth)

    def share(self, cases: np.ndarray) -> Score:
        """Of the photos for which `cases` is true."""
        shares = np.concatenate([weights @ cases / weights.sum(1) for weights in self._weights()])
        return _score(shares, self.group_count)

    def by_class(self) -> tuple[dict[str, dict[str, Any]], dict[str, Score]]:
        """The scores of each class that has photos, and their plain means."""
        drawn = np.concatenate([self._class_scores(weights) for weights in self._weights()], axis=2)
        classes, fewest = {}, self.group_count
        for scores, label in zip(drawn, self.present, strict=True):
            own = self.truth == label
            groups = len(np.unique(self.groups[own]))
            fewest = min(fewest, groups)
            classes[self.labels[label]] = (
                {"photos": int(own.sum()), "groups": groups}
                | {name: _score(values, groups) for name, values in zip(CLASS_SCORES, scores, strict=True)}
                | {"roc": self._roc(label)}
            )
        known = ~np.isnan(drawn)
        with np.errstate(invalid="ignore"):
            means = np.nansum(drawn, 0) / known.sum(0)
        return classes, {name: _score(values, fewest) for name, values in zip(CLASS_SCORES, means, strict=True)}

    def confusion(self) -> list[list[int]]:
        counts = np.zeros((len(self.labels),) * 2, int)
        np.add.at(counts, (self.truth, self.answers), 1)
        return counts.tolist()

    def _weights(self) -> Iterator[np.ndarray]:
        """How often each photo counts: once each, and then in each resample."""
        yield np.ones((1, len(self.truth)))
        rng, even = np.random.default_rng(0), np.full(self.group_count, 1 / self.group_count)
        for _ in range(RESAMPLES // CHUNK):
            yield rng.multinomial(self.group_count, even, CHUNK)[:, self.groups].astype(float)

    def _class_scores(self, weights: np.ndarray) -> np.ndarray:
        """Classes x CLASS_SCORES x rows of weights; NaN where a row has no photo of the class."""
        scores = []
        for label in self.present:
            own, said = self.truth == label, self.answers == label
            hits, photos, answers = (weights @ cases for cases in (own & said, own, said))
            photos = np.where(photos > 0, photos, np.nan)
            precision = hits / np.maximum(answers, 1) + 0 * photos
            scores.append([precision, hits / photos, 2 * hits / (photos + answers), self._auc(label, weights)])
        return np.array(scores)

    def _ranked(self, label: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the class's photos, and of the others, at each distinct probability from the highest down."""
        order = np.argsort(-self.probabilities[:, label], kind="stable")
        starts = np.flatnonzero(np.diff(self.probabilities[order, label], prepend=np.inf))
        own, ordered = self.truth[order] == label, weights[:, order]
        return np.add.reduceat(ordered * own, starts, 1), np.add.reduceat(ordered * ~own, starts, 1)

    def _auc(self, label: int, weights: np.ndarray) -> np.ndarray:
        if label >= self.probabilities.shape[1]:
            return np.full(len(weights), np.nan)
        own, others = self._ranked(label, weights)
        with np.errstate(invalid="ignore"):
            return (others * (own.cumsum(1) - own / 2)).sum(1) / (own.sum(1) * others.sum(1))

    def _roc(self, label: int) -> list[list[float]]:
        """Points of the false and the true positive rate."""
        if label >= self.probabilities.shape[1] or len(self.present) < 2:
            return []
        own, others = (
            np.append(0, side.cumsum()) / side.sum() for side in self._ranked(label, np.ones((1, len(self.truth))))
        )
        # Evenly along the curve, so that a steep start keeps its shape.
        picks = np.unique(np.searchsorted(own + others, np.linspace(0, 2 - 1e-9, ROC_POINTS)))
        return np.column_stack([others, own])[picks].round(4).tolist()


def _score(values: np.ndarray, groups: int) -> Score:
    """From the score itself, followed by its resamples."""
    if np.isnan(values[0]):
        return dict(NO_SCORE)
    if groups < MIN_GROUPS:
        return {"value": round(float(values[0]), 4), "interval": TOO_FEW}
    low, high = np.nanpercentile(values[1:], (2.5, 97.5))
    # Resampling cannot show a kind of group that was never drawn. Wilson's bound says how common one could be.
    unmet = Z_95**2 / (groups + Z_95**2)
    low, high = min(low, values[0] * (1 - unmet)), max(high, values[0] + (1 - values[0]) * unmet)
    return {"value": round(float(values[0]), 4), "interval": [round(float(low), 4), round(float(high), 4)]}
