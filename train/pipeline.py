"""Labelled photos to a finished bundle."""

import logging
from dataclasses import asdict
from pathlib import Path

import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from calibrate.confidence import MIN_VALIDATION_PHOTOS, fit_calibration
from calibrate.features import class_statistics
from calibrate.photos import logits_of, targets_of
from engine.bundle import Bundle
from engine.datasets import Dataset
from engine.errors import DataError, TeascoutError
from engine.preprocessing import Preprocessing
from engine.reference import record_reference
from engine.runners.cpu import CpuRunner
from train.checkpoint import Checkpoint
from train.export import export_network
from train.fitting import Fitted, Trainer
from train.hardware import Hardware
from train.networks import build_network
from train.recipe import Recipe

log = logging.getLogger(__name__)


def train_bundle(dataset: Dataset, out: Path, recipe: Recipe) -> Bundle:
    """Train, or resume where a run for `out` was stopped."""
    _check_classes(dataset)
    preprocessing, hardware = Preprocessing(), Hardware.best()
    checkpoint = Checkpoint.beside(out, dataset, recipe)
    saved = checkpoint.load()

    torch.manual_seed(recipe.seed)
    network = build_network(recipe.arch, len(dataset.labels))
    if recipe.pretrained and saved is None:
        try:
            network.load_imagenet()
        except (LocalEntryNotFoundError, HfHubHTTPError) as error:
            raise TeascoutError(
                "cannot fetch the ImageNet weights from huggingface.co; connect once, or pass --no-pretrained"
            ) from error
    trainer = Trainer(network, dataset, preprocessing, recipe, hardware)
    if saved is not None:
        trainer.restore(saved)
        log.info("resuming from %s, after %d epochs", checkpoint.path, len(trainer.history))
    log.info("training %s on %d photos, on %s", recipe.arch, len(dataset.train), hardware)
    bundle = _make_bundle(trainer.fit(checkpoint), dataset, preprocessing, recipe)
    bundle.save(out)
    checkpoint.path.unlink()
    return bundle


def _check_classes(dataset: Dataset) -> None:
    if len(dataset.labels) < 2:
        raise DataError(f"training needs photos of two classes or more, and found {list(dataset.labels) or 'none'}")
    if not dataset.val:
        raise DataError("no photos are left to validate on; add photos to each class, or to the val folder")
    for label, count in dataset.counts().items():
        log.info("%s: %d photos to train on, %d to validate", label, count["train"], count["val"])
        if not count["train"]:
            raise DataError(f"the class {label!r} has validation photos but none to train on; add some or remove it")
        if count["val"] < MIN_VALIDATION_PHOTOS:
            log.warning(
                "%s has %d validation photos; with fewer than %d it will be answered as unknown",
                label, count["val"], MIN_VALIDATION_PHOTOS,
            )  # fmt: skip


def _make_bundle(fitted: Fitted, dataset: Dataset, preprocessing: Preprocessing, recipe: Recipe) -> Bundle:
    log.info("exporting and calibrating epoch %d", fitted.best_epoch)
    graph = export_network(fitted.network, preprocessing)
    with CpuRunner(graph) as runner:
        logits = logits_of(runner, dataset.val, preprocessing)
        return Bundle(
            network=graph,
            architecture={"name": recipe.arch},
            labels=dataset.labels,
            preprocessing=preprocessing,
            calibration=fit_calibration(logits, targets_of(dataset.val, dataset.labels), dataset.labels),
            features=class_statistics(runner, dataset.train, dataset.labels, preprocessing),
            reference=record_reference(runner, preprocessing),
            training={
                "recipe": asdict(recipe),
                "photos": dataset.counts(),
                "best_epoch": fitted.best_epoch,
                "history": fitted.history,
            },
        )
