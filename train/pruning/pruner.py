"""A bundle to a smaller bundle."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from calibrate.confidence.fitting import SUPPLIED, calibrated
from calibrate.photos import targets_of
from engine.bundle import Bundle, Network
from engine.datasets import Dataset
from engine.errors import DataError
from train.export import check_trainable, rebuild_network, take_weights
from train.fitting.checkpoint import Checkpoint
from train.fitting.mining import false_spots_in
from train.fitting.objectives import Detecting, Objective
from train.fitting.teacher import Teacher
from train.fitting.trainer import Fitted, Trainer
from train.pipeline import assembled, classifying, labels_for, stored
from train.pruning.narrowing import Cut, Narrowing
from train.recipe import Recipe

STEADY_REWARD_SHARE, STEADY_RATE_SHARE = 0.8, 0.4


class Plan(NamedTuple):
    """For one network. The recipe is of its fine-tuning."""

    cut: Cut
    recipe: Recipe


def prune_bundle(bundle: Bundle, dataset: Dataset, out: Path, plans: dict[str, Plan], teacher: Bundle | None) -> Bundle:
    """Prune the detector, the classifier or both, as `plans` has them; or resume where a run for `out` was stopped."""
    check_trainable(bundle)
    _check_photos(bundle, dataset, plans)
    detector, classifier, checkpoints = bundle.detector, bundle.classifier, []
    taught_by = Teacher.of(teacher, bundle.labels) if teacher else None
    if "detector" in plans:
        cut, recipe = plans["detector"]
        checkpoints.append(Checkpoint(out, dataset, detector.id, cut, recipe, role="detector"))
        detecting = Detecting(dataset, recipe, false_spots_in(dataset, recipe, detector))
        fitted, recipe, record = _pruned(detector, detecting, cut, checkpoints[-1])
        detector = stored(fitted, dataset, recipe, (), [], pruning=record | {"from": bundle.id})
    own = detector if bundle.has_own_detector or "detector" in plans else None
    if "classifier" in plans:
        cut, recipe = plans["classifier"]
        checkpoints.append(Checkpoint(out, dataset, classifier.id, cut, recipe, teacher and teacher.classifier.id))
        with classifying(dataset, recipe, bundle.labels, taught_by, own, out) as objective:
            fitted, recipe, record = _pruned(classifier, objective, cut, checkpoints[-1])
        notes: dict[str, Any] = {"teacher": teacher and teacher.id, "pruning": record | {"from": bundle.id}}
        classifier = stored(fitted, dataset, recipe, bundle.labels, [bundle, teacher or bundle], **notes)
    stated = bundle.calibration.false_alarms, bundle.calibration.unfamiliar
    pruned = calibrated(assembled(classifier, own, verifies=not bundle.verifier), dataset, *stated)
    pruned.save(out)
    for finished in checkpoints:
        finished.remove()
    return pruned


def _check_photos(bundle: Bundle, dataset: Dataset, plans: dict[str, Plan]) -> None:
    if "detector" in plans and not dataset.has_boxed_pictures:
        raise DataError("a detector is fine-tuned on boxed pictures; add some, or pass --network classifier")
    recipe = next(iter(plans.values())).recipe
    labels_for(dataset, recipe)
    targets_of(dataset.train, bundle.labels)
    if lacking := sorted(set(bundle.labels) - set(dataset.labels) - (SUPPLIED if recipe.is_staged else set())):
        raise DataError(f"there are no training photos of {', '.join(lacking)}, which fine-tuning would forget")


def _pruned(
    whole: Network, objective: Objective, cut: Cut, checkpoint: Checkpoint
) -> tuple[Fitted, Recipe, dict[str, Any]]:
    """Choose the widths, repair the narrowed network and fine-tune it. Gives the recipe as used, and a record."""
    if "narrowed" not in checkpoint.stages:
        narrowed = Narrowing(whole, objective, cut, checkpoint).run()
        checkpoint.stages.clear()
        checkpoint.save("narrowed", narrowed)
    (weights, record), recipe = checkpoint.stages["narrowed"], objective.recipe
    network = take_weights(rebuild_network(whole), {name: tensor.numpy() for name, tensor in weights.items()})
    # A network that is already close to its parent is only shaken further off by noisy batch statistics.
    steady = not recipe.is_staged and record["reward"] >= STEADY_REWARD_SHARE * record["unpruned_reward"]
    if steady:
        recipe = replace(recipe, learning_rate=STEADY_RATE_SHARE * recipe.learning_rate)
    asked = {"method": cut.method, "keep": cut.keep, "keep_parameters": cut.keep_parameters, "steady": steady}
    return Trainer(network, objective, recipe, steady).fit(checkpoint, "fine-tuning"), recipe, record | asked
