"""An estate's answer to the second question: rows of the names head that win on crops like its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrate.adaptation.photos import Seen
from calibrate.confidence.prototypes import cluster, fit_radii, own_distances
from calibrate.confidence.regression import SHARPNESSES, Regression
from calibrate.scores import log_loss
from engine.bundle import Bundle
from engine.postprocessing.heads import Head
from engine.postprocessing.prototypes import Prototypes

RECALLED_VIEWS = 1500
ANY_DISTANCE = 1e9
# The gate is fitted to 1 for the estate and 0 for all that the network knew. Photos of other leaves score lower.
GATE_MIDDLE, GATE_SHARPNESS = 0.36, 40


@dataclass(frozen=True)
class Trial:
    held_out: np.ndarray
    head: Head  # before it is sharpened
    gate: tuple[np.ndarray, float]
    prototypes: Prototypes


class Naming:
    """Photos go by their index in `seen`. What earlier adaptations learnt is learnt again, from their prototypes."""

    def __init__(self, old: Bundle, seen: Sequence[Seen], targets: np.ndarray, rng: np.random.Generator) -> None:
        head, self._rng = Head.unpack(old.names_head), rng
        self._own, self._prototypes = head.rows(~head.is_added), Prototypes.unpack(old.classifier.prototypes)
        self._sick = np.array([index for index, photo in enumerate(seen) if photo.is_sick], int)
        features, earlier = np.array([seen[n].features for n in self._sick]), np.flatnonzero(self._prototypes.is_added)
        earlier = earlier[np.isin(self._prototypes.classes[earlier], head.classes)]
        recalled = self._prototypes.around(earlier[:, None].repeat(features.shape[1], 1), rng)
        self._features = np.concatenate([features, recalled])
        self._targets = np.append(targets[self._sick], self._prototypes.classes[earlier])
        self._regression = Regression(self._prototypes, self._features, self._stand_ins()[0])
        # The gate also has to outweigh how sure the old rows are of their wrong names here.
        scores = [
            self._own(look.appearance[None])
            for n in self._sick
            for look in seen[n].looks[:1]
            if look.appearance is not None
        ]
        self._gain = GATE_SHARPNESS + 2 * max((float(row.max() - row.mean()) for row in scores if row.size), default=0)

    def trial(self, photos: np.ndarray, held_out: np.ndarray) -> Trial:
        """The prototypes gain centres for these photos. Their spread stays, and so do all the old distances."""
        rows, old = np.append(self._rows(photos), np.arange(len(self._sick), len(self._targets))), self._prototypes
        rows = rows if len(rows) else self._rows(held_out)  # a lone sick photo cannot be held out
        targets, views = self._targets[rows], self._features.shape[1]
        centres, owners, nearest = cluster(np.concatenate(self._features[rows]), targets.repeat(views))
        prototypes = replace(
            old,
            centres=np.concatenate([old.centres, centres]),
            classes=np.concatenate([old.classes, owners]),
            counts=np.concatenate([old.counts, np.bincount(nearest)]),
            is_added=np.append(old.is_added, np.ones(len(owners), bool)),
        )
        weight, bias = self._regression.against_others(rows, np.ones(len(rows)))
        head = Head.of_features(np.unique(targets), *self._regression.of_classes(rows, targets), weight.shape[1])
        return Trial(held_out, head, (self._gain * weight[0], self._gain * (bias[0] - GATE_MIDDLE)), prototypes)

    def applied(self, base: Bundle, trial: Trial, trials: Sequence[Trial]) -> Bundle:
        """The photos that `trials` held out set how sharp the head is, and the new radii."""
        sharpness = min(SHARPNESSES, key=lambda factor: sum(self._loss(one, factor) for one in trials))
        taught = Head.of_features(trial.head.classes, trial.head.weight, trial.head.bias, self._own.width)
        known = len(self._prototypes.centres)
        targets = np.concatenate([self._targets[self._rows(one.held_out)] for one in trials])
        added = fit_radii(
            np.concatenate([self._distances(one) for one in trials]), targets, trial.prototypes.classes[known:]
        )
        return replace(
            base,
            classifier=replace(base.classifier, prototypes=trial.prototypes.pack()),
            names_head=self._own.beside(taught.times(sharpness), *trial.gate).pack(),
            calibration=replace(base.calibration, radii=(*(base.calibration.radii or [ANY_DISTANCE] * known), *added)),
        )

    def kept(self, adapted: Bundle) -> float:
        """The share of the old diseases' stand-ins that the new rows leave alone, or give their own class."""
        head, (features, classes) = Head.unpack(adapted.names_head), self._stand_ins()
        added = head.rows(head.is_added)
        scores = features @ added.weight[:, : features.shape[1]].T + added.bias
        is_kept = (scores.mean(1) < 0) | (added.classes[scores.argmax(1)] == classes)
        return float(np.mean(is_kept | ~np.isin(classes, self._own.classes)))

    def _stand_ins(self) -> tuple[np.ndarray, np.ndarray]:
        return self._prototypes.draw(RECALLED_VIEWS, self._rng, ~self._prototypes.is_added)

    def _rows(self, photos: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self._sick, photos))

    def _loss(self, trial: Trial, sharpness: float) -> float:
        rows = self._rows(trial.held_out)
        if not len(rows := rows[np.isin(self._targets[rows], trial.head.classes)]):
            return 0
        scores = sharpness * trial.head(self._features[rows, 0])
        return len(rows) * log_loss(scores, trial.head.classes.searchsorted(self._targets[rows]))

    def _distances(self, trial: Trial) -> np.ndarray:
        rows, new = self._rows(trial.held_out), slice(len(self._prototypes.centres), None)
        added = replace(trial.prototypes, centres=trial.prototypes.centres[new], classes=trial.prototypes.classes[new])
        return own_distances(added, self._features[rows, 0], self._targets[rows])
