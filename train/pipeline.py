"""Labelled photos to a finished bundle."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from torch import nn

from calibrate.confidence.damage import damage_head
from calibrate.confidence.fitting import calibrated
from calibrate.confidence.names import MIN_VALIDATION_PHOTOS
from engine.bundle import Bundle, Calibration, Network
from engine.datasets import Dataset
from engine.errors import DataError, TeascoutError
from engine.postprocessing.heads import Head
from engine.preprocessing.inputs import LEAF_CONTEXT
from engine.results import HEALTHY
from engine.runtime.arrays import unpack_arrays
from train.export import export_network, rebuild_network, stored_network
from train.fitting.checkpoint import Checkpoint
from train.fitting.mining import false_spots_in
from train.fitting.objectives import Classifying, Detecting
from train.fitting.reduced import reduced_copies
from train.fitting.teacher import Teacher
from train.fitting.trainer import Fitted, Trainer
from train.networks import build_network
from train.networks.detector import Detector
from train.networks.from_timm import TimmNetwork
from train.recipe import DETECTOR, Recipe

log = logging.getLogger(__name__)


def train_bundle(
    dataset: Dataset,
    out: Path,
    recipe: Recipe,
    teacher: Bundle | None = None,
    detector: str = "tune",
    detector_epochs: int | None = None,
) -> Bundle:
    """Train, or resume where a run for `out` was stopped.

    Boxed pictures train a detector too. `detector` is "tune" to start from the starter's, "new", or "starter" for none.
    """
    labels = labels_for(dataset, recipe)
    checkpoint = Checkpoint(out, dataset, recipe, teacher and teacher.classifier.id)
    taught_by = Teacher.of(teacher, labels) if teacher else None
    network = starting_network(recipe, len(labels), recipe.pretrained and not checkpoint.stages)
    own, checkpoints = None, [checkpoint]
    if dataset.has_boxed_pictures and detector != "starter":
        plan = DETECTOR.changed(epochs=detector_epochs, seed=recipe.seed, pretrained=recipe.pretrained)
        checkpoints.append(Checkpoint(out, dataset, plan, detector, role="detector"))
        own = _trained_detector(dataset, plan, Bundle.load().detector if detector == "tune" else None, checkpoints[1])
    with classifying(dataset, recipe, labels, taught_by, own, out) as objective:
        fitted = Trainer(network, objective, recipe).fit(checkpoint)
    classifier = stored(fitted, dataset, recipe, labels, [teacher] if teacher else [], teacher=teacher and teacher.id)
    bundle = calibrated(assembled(classifier, own, recipe.is_staged), dataset)
    bundle.save(out)
    for finished in checkpoints:
        finished.remove()
    return bundle


def _trained_detector(dataset: Dataset, recipe: Recipe, parent: Network | None, checkpoint: Checkpoint) -> Network:
    network = (
        rebuild_network(parent) if parent else starting_network(recipe, 0, recipe.pretrained and not checkpoint.stages)
    )
    objective = Detecting(dataset, recipe, false_spots_in(dataset, recipe, parent))
    return stored(Trainer(network, objective, recipe).fit(checkpoint, "training the detector"), dataset, recipe, (), [])


@contextmanager
def classifying(
    dataset: Dataset,
    recipe: Recipe,
    labels: Sequence[str],
    teacher: Teacher | None,
    detector: Network | None,
    out: Path,
) -> Iterator[Classifying]:
    """Scenes show the classifier what `detector` gets wrong. They keep their own small copies of the photos."""
    false_spots = false_spots_in(dataset, recipe, detector) if recipe.is_staged else []
    with nullcontext(dataset) if recipe.is_staged else reduced_copies(dataset, recipe.size, out) as quick:
        yield Classifying(quick, recipe, labels, teacher, false_spots)


def starting_network(recipe: Recipe, classes: int, pretrained: bool) -> nn.Module:
    """With no classes, the detector."""
    torch.manual_seed(recipe.seed)
    network = build_network(recipe.arch, classes, recipe.size) if classes else Detector()
    if pretrained:
        try:
            network.load_imagenet()
        except (LocalEntryNotFoundError, HfHubHTTPError) as error:
            raise TeascoutError(
                "cannot fetch the ImageNet weights from huggingface.co; connect once, or pass --no-pretrained"
            ) from error
    if isinstance(network, TimmNetwork):  # not all of them can be deployed, and that is better known now
        export_network(network, recipe.preprocessing)
    return network


def labels_for(dataset: Dataset, recipe: Recipe) -> tuple[str, ...]:
    """The classifier's. Scenes find healthy leaves between a picture's boxes."""
    labels = tuple(sorted({*dataset.labels, *[HEALTHY] * (recipe.is_staged and dataset.has_boxed_pictures)}))
    if not dataset.train and dataset.val + dataset.test:
        raise DataError("there is no train part; put the class folders to train on in train/")
    if len(labels) < 2:
        raise DataError(f"training needs photos of two classes or more, and found {list(dataset.labels) or 'none'}")
    if not dataset.val:
        raise DataError("no photos are left to validate on; add photos of other leaves to each class, or a val folder")
    for label, count in dataset.counts().items():
        log.info("%s: %d photos to train on, %d to validate", label, count["train"], count["val"])
        if not count["train"]:
            raise DataError(f"the class {label!r} has validation photos but none to train on; add some or remove it")
        if count["val"] < MIN_VALIDATION_PHOTOS:
            log.warning(
                "%s has %d validation photos; with fewer than %d it will be answered as unknown",
                label, count["val"], MIN_VALIDATION_PHOTOS,
            )  # fmt: skip
    return labels


def stored(
    fitted: Fitted, dataset: Dataset, recipe: Recipe, labels: tuple[str, ...], parents: list[Bundle], **notes: Any
) -> Network:
    """It has seen what its `parents` saw. `notes` join the record of the training."""
    log.info("exporting epoch %d", fitted.best_epoch)
    record = {"recipe": asdict(recipe), "best_epoch": fitted.best_epoch, "history": fitted.history} | notes
    if labels:  # the record of the photos is kept once
        record["photos"] = dataset.counts()
        record["digests"] = {
            split: " ".join(sorted({s.digest for s in samples}.union(*(p.digests(split) for p in parents))))
            for split, samples in (("train", dataset.train), ("val", dataset.val), ("twins", dataset.twins))
        }
    way = replace(recipe.preprocessing, context=LEAF_CONTEXT) if dataset.has_boxed_pictures else recipe.preprocessing
    return stored_network(fitted.network, recipe.arch, way, labels, record)


def assembled(classifier: Network, detector: Network | None, verifies: bool) -> Bundle:
    """Not yet calibrated. With no detector it takes the starter's whole answer to what is damage.

    Only a classifier that was trained on the detector's false spots `verifies` them.
    """
    classifier = replace(classifier, training=classifier.training | {"has_own_detector": bool(detector)})
    names = Head.of_logits(unpack_arrays(classifier.reference)["features"].shape[1], classifier.labels, 1).pack()
    if detector and verifies:
        return Bundle(detector, None, classifier, classifier.labels, Calibration(), damage_head(classifier), names)
    starter = Bundle.load()
    return replace(starter.naming_with(classifier, names), detector=detector or starter.detector)
