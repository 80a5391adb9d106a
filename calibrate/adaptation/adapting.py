"""An estate's photos and a bundle, to a bundle that knows them. The networks stay, and both heads are fitted again."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrate.adaptation.comparison import Comparison
from calibrate.adaptation.damage import damage_head_for
from calibrate.adaptation.names import Naming, Trial
from calibrate.adaptation.photos import MAX_PHOTOS, Seen, folds_of, look_at
from calibrate.confidence.names import MIN_VALIDATION_PHOTOS
from calibrate.photos import spread_over_classes, targets_of
from engine.bundle import Bundle, Calibration
from engine.datasets import Sample
from engine.errors import DataError
from engine.postprocessing.postprocessor import Postprocessor
from engine.results import HEALTHY, NOT_TEA, UNNAMED, Diagnosis, is_damage
from engine.runtime.progress import track

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adapted:
    bundle: Bundle
    comparison: Comparison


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
    adapted = _adapted(replace(old, labels=(*old.labels, *sorted(new))), [*photos, *val], len(photos), folds, seed)
    seen = {"train": photos, "val": val, "twins": ()}
    digests = {split: " ".join(sorted(old.digests(split) | {s.digest for s in part})) for split, part in seen.items()}
    step = {"from": old.id, "photos": Counter(sample.label for sample in photos), **adapted.comparison.summary()}
    record = old.training | {"digests": digests, "adapted": [*old.training.get("adapted", ()), step]}
    classifier = replace(adapted.bundle.classifier, training=record)
    return replace(adapted, bundle=replace(adapted.bundle, classifier=classifier))


def _adapted(old: Bundle, samples: Sequence[Sample], count: int, folds: list[np.ndarray], seed: int) -> Adapted:
    """`old` has the new labels already. The first `count` samples are learnt."""
    seen, targets, rng = look_at(old, samples, seed), targets_of(samples, old.labels), np.random.default_rng(seed)
    learnt, checked = np.arange(count), np.concatenate(folds)
    naming = Naming(old, seen, targets, rng)
    trials = [naming.trial(np.setdiff1d(learnt, fold), fold) for fold in track(folds, "trying it on held-out photos")]
    trusted = set(old.classifier.labels).union(*(step["photos"] for step in old.training.get("adapted", ())))
    trusted = trusted - set(old.calibration.unchecked_labels) | {HEALTHY, NOT_TEA}
    held = zip(old.labels, np.bincount(targets[checked], minlength=len(old.labels)), strict=True)
    few = (label for label, n in held if label == UNNAMED or (label not in trusted and n < MIN_VALIDATION_PHOTOS))
    # An estate has said which diseases it has, so a name needs no more than the usual probability.
    usual = min(old.calibration.min_confidence, Calibration.min_confidence)
    base = replace(old, calibration=replace(old.calibration, unchecked_labels=tuple(few), min_confidence=usual))

    def bundle_of(photos: np.ndarray, trial: Trial) -> Bundle:
        head = damage_head_for(old, [seen[index] for index in photos], rng)
        return replace(naming.applied(base, trial, trials), damage_head=head)

    tried = [bundle_of(np.setdiff1d(learnt, trial.held_out), trial) for trial in trials]
    bundle = tried[0] if checked.min() >= count else bundle_of(learnt, naming.trial(learnt, checked[:0]))
    after = np.concatenate([_answers(one, [seen[n] for n in fold]) for one, fold in zip(tried, folds, strict=True)])
    known = old.digests("train")
    fair = np.array([samples[index].digest not in known for index in checked])
    fair |= ~fair.any()  # the old bundle knows the others by heart
    before = _answers(old, [seen[index] for index in checked[fair]])
    truth = np.array(old.labels)[targets[checked[fair]]]
    return Adapted(bundle, Comparison(truth, before, after[fair], naming.kept(bundle)))


def _answers(bundle: Bundle, photos: Sequence[Seen]) -> np.ndarray:
    """Each photo's label, or its status where it has none."""
    postprocessor, answers = Postprocessor(bundle), []
    for photo in photos:
        looks = (look._replace(logit=postprocessor.damage_logits(look.evidence[None]).item()) for look in photo.looks)
        verdict = Diagnosis.of([photo.ground], [spot for look in looks if (spot := postprocessor.spot_of([look]))])
        answers.append(verdict.label or verdict.status)
    return np.array(answers, str)
