"""An estate's photos and a bundle, to a bundle that knows them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from calibrate.adaptation.comparison import Comparison
from calibrate.adaptation.photos import MAX_PHOTOS, folds_of, look_at
from calibrate.confidence.fitting import MIN_HEALTHY_PHOTOS, MIN_VALIDATION_PHOTOS, fit_alarm, log_odds
from calibrate.confidence.prototypes import USUAL_REACH, cluster, fit_reaches, own_distances
from calibrate.confidence.regression import SHARPNESSES, Regression
from calibrate.photos import spread_over_classes, targets_of
from engine.bundle import Bundle
from engine.datasets import Sample
from engine.errors import DataError
from engine.postprocessing.heads import Lesson, pack_lessons, unpack_lessons
from engine.postprocessing.postprocessor import Judge
from engine.postprocessing.prototypes import Atlas
from engine.results import is_damage
from engine.runners.base import Outputs
from engine.runtime.progress import track

ANY_DOUBT = 1e9
TRUSTS = (0, 0.25, 0.5, 0.75, 1)
RECALLED_VIEWS, SAME_ESTATE_SHARE = 1500, 0.5
# The gate is fitted to 1 for the estate and 0 for all that the bundle knew. Photos of other leaves score lower.
GATE_MIDDLE, GATE_SHARPNESS = 0.28, 20
# Without healthy photos nothing checks the false alarms, so the alarm gives way by little: it about doubles them.
MISSED_SHARE, MAX_VIGILANCE = 0.02, 0.8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adapted:
    bundle: Bundle
    comparison: Comparison


@dataclass(frozen=True)
class _Trial:
    held_out: np.ndarray
    lesson: Lesson
    atlas: Atlas


def adapt_bundle(old: Bundle, photos: Sequence[Sample], val: Sequence[Sample], seed: int = 0) -> Adapted:
    """`val` is never learnt. Without enough, each of `photos` is held out in turn, and the result learns them all."""
    if len(photos) + len(val) > MAX_PHOTOS:
        log.warning("using %d of the photos, spread over the classes; `edge train` can use them all", MAX_PHOTOS)
        val = spread_over_classes(val, MAX_PHOTOS // 3)
        photos = spread_over_classes(photos, MAX_PHOTOS - len(val))
    if lacking := sorted({sample.label for sample in val} - {sample.label for sample in photos} - set(old.labels)):
        raise DataError(f"{', '.join(lacking)} has validation photos but none to learn from; add some or remove them")
    if not any(is_damage(sample.label) for sample in photos):
        raise DataError("there are no sick photos to learn; for healthy ones alone, run `edge calibrate confidence`")
    new, checkable = {sample.label for sample in photos} - set(old.labels), Counter(sample.label for sample in val)
    is_enough = val and all(checkable[label] >= MIN_VALIDATION_PHOTOS for label in new)
    first, *rest = [np.zeros(0, int)] if is_enough else folds_of(photos)
    folds = [np.append(first, len(photos) + np.arange(len(val))), *rest]
    adapted = _Adaptation(old, [*photos, *val], *look_at(old, [*photos, *val], seed), seed).run(len(photos), folds)
    seen = {"train": photos, "val": val, "twins": ()}
    digests = {split: " ".join(sorted(old.digests(split) | {s.digest for s in part})) for split, part in seen.items()}
    step = {"from": old.id, "photos": Counter(sample.label for sample in photos), **adapted.comparison.summary()}
    record = old.training | {"digests": digests, "adapted": [*old.training.get("adapted", ()), step]}
    return replace(adapted, bundle=replace(adapted.bundle, training=record))


class _Adaptation:
    def __init__(
        self, old: Bundle, samples: Sequence[Sample], logits: np.ndarray, features: np.ndarray, seed: int
    ) -> None:
        labels = (*old.labels, *sorted({sample.label for sample in samples} - set(old.labels)))
        self.old, self.widened, self.atlas = old, replace(old, labels=labels), Atlas.unpack(old.features)
        self.logits, self.features, self.targets = logits, features, targets_of(samples, labels)
        self.rng, self.judge = np.random.default_rng(seed), Judge(self.widened)
        self.before = self.judge.chances(plain := self._outputs(np.arange(len(samples))))
        known = old.digests("train")
        self.is_news = np.array([sample.digest not in known for sample in samples])
        # An earlier lesson for this estate will be overruled, so its other classes are learnt again from its centres.
        claims = (pair for pair in self.judge.lessons_for(plain) if pair[1].mean() > SAME_ESTATE_SHARE)
        self.same_estate = [centre for lesson, _ in claims for centre in lesson.centres.tolist()]
        centres = np.array([n for n in self.same_estate if self.atlas.classes[n] not in self.targets], int)
        self.features = np.concatenate(
            [features, self.atlas.around(centres[:, None].repeat(features.shape[1], 1), self.rng)]
        )
        self.targets, self.recalled = (
            np.append(self.targets, self.atlas.classes[centres]),
            len(samples) + np.arange(len(centres)),
        )
        others = self.atlas.draw(RECALLED_VIEWS, self.rng, self.same_estate)[0]
        self.regression = Regression(self.atlas, self.features, others)

    def run(self, count: int, folds: list[np.ndarray]) -> Adapted:
        """The first `count` photos are learnt."""
        learnt, checked = np.append(np.arange(count), self.recalled), np.concatenate(folds)
        trials = [
            self._trial(np.setdiff1d(learnt, fold), fold) for fold in track(folds, "trying it on held-out photos")
        ]
        last = trials[0] if checked.min() >= count else self._trial(learnt, checked[:0])
        sharpness, trust = min(product(SHARPNESSES, TRUSTS), key=lambda pair: self._loss(trials, *pair))
        lenience = self._lenience(self._chances(trials, sharpness, trust), self.targets[checked])
        vigilance = self._vigilance()
        distances = np.concatenate([self._distances(trial) for trial in trials])
        held = np.bincount(self.targets[checked], minlength=len(labels := self.widened.labels))
        trusted = set(self.old.labels) - set(self.old.calibration.unchecked_labels)
        few = (
            label for label, n in zip(labels, held, strict=True) if label not in trusted and n < MIN_VALIDATION_PHOTOS
        )
        wariness = max(self.old.calibration.wariness / float(np.exp(vigilance)), 1.0)  # the two must not multiply
        calibration = replace(self.old.calibration, unchecked_labels=tuple(few), wariness=round(wariness, 3))
        if not calibration.reaches:  # it has always named without a test of unfamiliarity
            calibration = replace(calibration, max_doubt=ANY_DOUBT)

        def bundle_of(trial: _Trial) -> Bundle:
            added = fit_reaches(distances, self.targets[checked], trial.atlas.classes[trial.lesson.centres])
            reaches = (*(calibration.reaches or [USUAL_REACH] * len(self.atlas.centres)), *added)
            lesson = replace(self._tuned(trial.lesson, sharpness, trust, lenience), vigilance=vigilance)
            return replace(
                self.widened,
                features=trial.atlas.pack(),
                calibration=replace(calibration, reaches=reaches),
                lessons=pack_lessons([*unpack_lessons(self.old.lessons), lesson]),
            )

        after = np.concatenate([Judge(bundle_of(trial)).answers(self._outputs(trial.held_out)) for trial in trials])
        fair = self.is_news[checked] | ~self.is_news[checked].any()  # the old bundle knows the others by heart
        comparison = Comparison(
            truth=np.array(labels)[self.targets[checked[fair]]],
            before=self.judge.answers(self._outputs(checked[fair])),
            after=after[fair],
            kept=self._kept(bundle := bundle_of(last)),
        )
        return Adapted(bundle, comparison)

    def _trial(self, photos: np.ndarray, held_out: np.ndarray) -> _Trial:
        """The atlas gains centres for these photos. Its spread stays, and so do all the old distances."""
        targets, old = self.targets[photos], self.atlas
        centres, owners, nearest = cluster(
            np.concatenate(self.features[photos]), targets.repeat(self.features.shape[1])
        )
        atlas = replace(
            old,
            centres=np.concatenate([old.centres, centres]),
            classes=np.concatenate([old.classes, owners]),
            counts=np.concatenate([old.counts, np.bincount(nearest)]),
        )
        weight, bias = self.regression.against_others(photos)
        gate = (GATE_SHARPNESS * np.append(weight, bias - GATE_MIDDLE)).astype(np.float32)
        own = np.arange(len(old.centres), len(atlas.centres))
        lesson = Lesson(np.unique(targets), *self.regression.of_classes(photos, targets), centres=own, gate=gate)
        return _Trial(held_out, lesson, atlas)

    def _tuned(self, lesson: Lesson, sharpness: float, trust: float, lenience: float = 0) -> Lesson:
        lesson = lesson.sharpened(sharpness)
        return replace(lesson, bias=lesson.bias + lenience * self.judge.healthy[lesson.classes], trust=np.array(trust))

    def _chances(self, trials: list[_Trial], sharpness: float, trust: float) -> np.ndarray:
        kinds = self.judge.damage, self.judge.healthy
        parts = ((self._tuned(trial.lesson, sharpness, trust), trial.held_out) for trial in trials)
        return np.concatenate(
            [lesson.chances(self.features[own, 0], self.before[own], *kinds) for lesson, own in parts]
        )

    def _loss(self, trials: list[_Trial], sharpness: float, trust: float) -> float:
        targets = self.targets[np.concatenate([trial.held_out for trial in trials])]
        return float(-np.log(self._chances(trials, sharpness, trust)[np.arange(len(targets)), targets] + 1e-3).mean())

    def _lenience(self, chances: np.ndarray, targets: np.ndarray) -> float:
        """What `healthy` needs added here for the bundle's alarm to hold its rate."""
        calibration, healthy = self.old.calibration, self.judge.healthy[targets]
        if healthy.sum() < MIN_HEALTHY_PHOTOS:
            return 0
        logits = log_odds(chances[healthy], self.judge.damage, ~self.judge.damage)
        here = fit_alarm(calibration, logits, calibration.false_alarms)
        return max(here.alarm_logit - calibration.alarm_logit, 0)

    def _vigilance(self) -> np.ndarray:
        """What damage needs added here for an estate's sick photos to be flagged, if it brought no healthy ones."""
        damage, healthy = self.judge.damage, self.judge.healthy
        if healthy[self.targets].any() or not healthy.any():
            return np.zeros(())
        sick = self.before[damage[self.targets[: len(self.before)]]]
        faint = np.quantile(log_odds(sick, damage, healthy), MISSED_SHARE)
        spent = sum(lesson.vigilance for lesson in unpack_lessons(self.old.lessons))
        return np.array(max(min(self.old.calibration.alarm_logit - faint, MAX_VIGILANCE - spent), 0.0))

    def _distances(self, trial: _Trial) -> np.ndarray:
        own = trial.lesson.centres
        added = replace(trial.atlas, centres=trial.atlas.centres[own], classes=trial.atlas.classes[own])
        return own_distances(added, self.features[trial.held_out, 0], self.targets[trial.held_out])

    def _kept(self, adapted: Bundle) -> float:
        """The share of the old photos' stand-ins that the new lesson leaves alone, or gives their own class."""
        features, classes = self.atlas.draw(RECALLED_VIEWS, self.rng, self.same_estate)
        unread = np.zeros((len(features), 0))
        lesson, shares = Judge(adapted).lessons_for(Outputs(unread, features, unread))[-1]
        named = lesson.classes[lesson.scores(features).argmax(1)]
        return float(np.mean((shares < 0.5) | (named == classes)))

    def _outputs(self, photos: np.ndarray) -> Outputs:
        return Outputs(self.logits[photos], self.features[photos, 0], np.zeros((len(photos), 0)))
