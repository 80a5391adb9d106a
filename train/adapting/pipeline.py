"""An estate's photos and a bundle, to a bundle that knows them."""

import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from calibrate.confidence import MIN_HEALTHY_PHOTOS, MIN_VALIDATION_PHOTOS, damage_logits, fit_alarm
from calibrate.features import cluster, fit_reaches, own_distances
from calibrate.photos import spread_over_classes, targets_of
from engine.atlas import Atlas
from engine.bundle import Bundle
from engine.cores import usable_cores
from engine.datasets import Sample
from engine.errors import DataError
from engine.graphs.head import Head
from engine.judge import Judge
from engine.progress import track
from engine.reference import record_reference
from engine.runners.base import Outputs, Runner
from engine.runners.cpu import CpuRunner
from engine.verdicts import HEALTHY, Calibration, is_damage
from train.adapting.comparison import Comparison
from train.adapting.refitting import Refitter
from train.augment import augment

FOLDS = 5
MAX_PHOTOS, USUAL_VIEWS, VIEWS_A_PHOTO = 3000, 4000, (3, 32)
AUGMENTATIONS = ("scale", "rotate", "light", "colour", "blur")
RECALLED_CHECKS = 2000
ANY_DISTANCE = 1e9

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adapted:
    bundle: Bundle
    comparison: Comparison


def adapt_bundle(old: Bundle, photos: Sequence[Sample], val: Sequence[Sample], seed: int = 0) -> Adapted:
    """`val` is held out for good. Without any, each of `photos` is held out in turn, and the result learns them all."""
    if len(photos) + len(val) > MAX_PHOTOS:
        log.warning("using %d of the photos, spread over the classes; `edge train` can use them all", MAX_PHOTOS)
        val = spread_over_classes(val, MAX_PHOTOS // 3)
        photos = spread_over_classes(photos, MAX_PHOTOS - len(val))
    labels = tuple(sorted({*old.labels, *(sample.label for sample in photos)}))
    if lacking := sorted({sample.label for sample in val} - set(labels)):
        raise DataError(f"{', '.join(lacking)} has validation photos but none to learn from; add some or remove them")
    samples, learnt = [*photos, *val], np.arange(len(photos))
    held_out = [np.arange(len(photos), len(samples))] if val else _folds(photos)
    refitter, targets = Refitter(old, labels, seed), targets_of(samples, labels)
    with CpuRunner(old.network) as runner:
        features = _features(runner, old, samples, seed)

    def fitted(indices: np.ndarray) -> tuple[Head, Atlas]:
        atlas = _extended(Atlas.unpack(old.features), refitter.known, features[indices], targets[indices])
        return refitter.fit(features[indices], targets[indices]), atlas

    trials = [fitted(np.setdiff1d(learnt, fold)) for fold in track(held_out, "trying it on held-out photos")]
    head, atlas = trials[0] if val else fitted(learnt)
    checked = np.concatenate(held_out)
    tried = [(fold, features[fold, 0], *trial) for fold, trial in zip(held_out, trials, strict=True)]
    distances = np.concatenate([own_distances(atlas, seen, targets[fold]) for fold, seen, _, atlas in tried])
    logits = np.concatenate([head.logits(seen) for _, seen, head, _ in tried])
    base = replace(old, labels=labels, int8_ranges={}, calibration=_recalibrated(old, labels, logits, targets[checked]))

    def with_atlas(atlas: Atlas) -> Bundle:
        kept = old.calibration.reaches or (ANY_DISTANCE,) * len(Atlas.unpack(old.features).classes)
        reaches = (*kept, *fit_reaches(distances, targets[checked], atlas.classes[len(kept) :]))
        return replace(base, features=atlas.pack(), calibration=replace(base.calibration, reaches=reaches))

    new, recalled = with_atlas(atlas), refitter.recall(Atlas.unpack(old.features), RECALLED_CHECKS)[0]
    comparison = Comparison(
        truth=np.array(labels)[targets[checked]],
        before=_answers(old, refitter.old, features[checked, 0]),
        after=np.concatenate([_answers(with_atlas(atlas), head, seen) for _, seen, head, atlas in tried]),
        kept=float(np.mean(refitter.known[refitter.old.logits(recalled).argmax(1)] == head.logits(recalled).argmax(1))),
    )
    network = head.put_into(old.network)
    with CpuRunner(network) as runner:
        reference = record_reference(runner, old.preprocessing)
    record = _record(old, photos, val, comparison)
    return Adapted(replace(new, network=network, reference=reference, training=record), comparison)


def _folds(photos: Sequence[Sample]) -> list[np.ndarray]:
    """Whole groups are dealt out, so that no photo is checked on its twin. A class of one burst is cut in order."""
    groups_in = Counter(label for label, _ in {(sample.label, sample.group) for sample in photos})
    sizes, met = Counter(sample.label for sample in photos), Counter[str]()
    members: dict[object, list[int]] = {}
    for index, sample in enumerate(photos):
        is_burst = groups_in[sample.label] == 1
        key = (sample.label, FOLDS * met[sample.label] // sizes[sample.label]) if is_burst else sample.group
        members.setdefault(key, []).append(index)
        met[sample.label] += 1
    if bursts := sorted(label for label, count in groups_in.items() if count == 1 < sizes[label]):
        log.warning("the photos of %s are one burst each, so they will score too high", ", ".join(bursts))
    folds: list[list[int]] = [[] for _ in range(FOLDS)]
    for group in sorted(members.values(), key=len, reverse=True):
        label = photos[group[0]].label
        min(folds, key=lambda fold: (sum(photos[index].label == label for index in fold), len(fold))).extend(group)
    if sum(map(bool, folds)) < 2:
        raise DataError("there are too few different photos to hold any out; add photos of other leaves")
    return [np.array(fold) for fold in folds if fold]


def _features(runner: Runner, bundle: Bundle, samples: Sequence[Sample], seed: int) -> np.ndarray:
    """By photo and view. The first view is the photo as the node would see it."""
    way, count = bundle.preprocessing, int(np.clip(USUAL_VIEWS // len(samples), *VIEWS_A_PHOTO))

    def batch_for(index: int) -> np.ndarray:
        pixels, rng = samples[index].pixels(way.min_side), np.random.default_rng([seed, index])
        return way.batch_of(
            [way.resize(pixels), *(augment(pixels, way.size, AUGMENTATIONS, rng) for _ in range(count - 1))]
        )

    features, cores = [], usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        for start in track(range(0, len(samples), cores), "looking at the photos"):
            batches = list(pool.map(batch_for, range(start, min(start + cores, len(samples)))))
            features += [runner.run(batch).features for batch in batches]
    return np.array(features)


def _extended(old: Atlas, renumbered: np.ndarray, features: np.ndarray, targets: np.ndarray) -> Atlas:
    """With centres for the new photos after the old ones. The spread stays, and so do the old distances."""
    centres, classes, nearest = cluster(np.concatenate(features), targets.repeat(features.shape[1]))
    return replace(
        old,
        centres=np.concatenate([old.centres, centres]),
        classes=np.concatenate([renumbered[old.classes], classes]),
        counts=np.concatenate([old.counts, np.bincount(nearest)]),
    )


def _recalibrated(old: Bundle, labels: Sequence[str], logits: np.ndarray, targets: np.ndarray) -> Calibration:
    """From held-out photos. The alarm is only ever raised, since it still has to hold on the photos that are gone."""
    calibration, held = old.calibration, Counter(labels[target] for target in targets)
    trusted = set(old.labels) - set(calibration.unchecked_labels)
    unchecked = tuple(label for label in labels if label not in trusted and held[label] < MIN_VALIDATION_PHOTOS)
    if held[HEALTHY] >= MIN_HEALTHY_PHOTOS and any(map(is_damage, labels)):
        odds = damage_logits(logits[targets == labels.index(HEALTHY)] / calibration.temperature, labels)
        here = fit_alarm(calibration, odds, calibration.false_alarms)
        calibration = replace(calibration, alarm_logit=max(calibration.alarm_logit, here.alarm_logit))
    return replace(calibration, unchecked_labels=unchecked)


def _answers(bundle: Bundle, head: Head, features: np.ndarray) -> np.ndarray:
    return Judge(bundle).answers(Outputs(head.logits(features), features, features[:, :0]))


def _record(old: Bundle, photos: Sequence[Sample], val: Sequence[Sample], comparison: Comparison) -> dict[str, object]:
    seen = {"train": photos, "val": val, "twins": ()}
    digests = {split: " ".join(sorted(old.digests(split) | {s.digest for s in part})) for split, part in seen.items()}
    step = {"from": old.id, "photos": Counter(sample.label for sample in photos), **comparison.summary()}
    return old.training | {"digests": digests, "adapted": [*old.training.get("adapted", ()), step]}
