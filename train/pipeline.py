"""Labelled photos to a finished bundle."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from calibrate.confidence.fitting import MIN_VALIDATION_PHOTOS, calibrated
from engine.bundle import Bundle
from engine.datasets import Dataset
from engine.errors import DataError, TeascoutError
from engine.results import Calibration
from engine.runners.cpu import CpuRunner
from engine.runners.reference import record_reference
from train.export import export_network
from train.fitting.checkpoint import Checkpoint
from train.fitting.reduced import reduced_copies
from train.fitting.teacher import Teacher
from train.fitting.trainer import Fitted, Trainer
from train.networks import build_network
from train.networks.base import Network
from train.networks.from_timm import TimmNetwork
from train.recipe import Recipe

log = logging.getLogger(__name__)


def train_bundle(dataset: Dataset, out: Path, recipe: Recipe, teacher: Bundle | None = None) -> Bundle:
    """Train, or resume where a run for `out` was stopped."""
    check_classes(dataset)
    checkpoint = Checkpoint(out, dataset, recipe, teacher and teacher.id)
    taught_by = Teacher.of(teacher, dataset.labels) if teacher else None
    network = starting_network(recipe, len(dataset.labels), recipe.pretrained and not checkpoint.stages)
    with reduced_copies(dataset, recipe.size, out) as reduced:
        fitted = Trainer(network, reduced, recipe, taught_by).fit(checkpoint)
    bundle = make_bundle(fitted, dataset, recipe, [teacher] if teacher else [], teacher=teacher and teacher.id)
    bundle.save(out)
    checkpoint.remove()
    return bundle


def starting_network(recipe: Recipe, classes: int, pretrained: bool) -> Network:
    torch.manual_seed(recipe.seed)
    network = build_network(recipe.arch, classes, recipe.size)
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


def check_classes(dataset: Dataset) -> None:
    if not dataset.train and dataset.val + dataset.test:
        raise DataError("there is no train part; put the class folders to train on in train/")
    if len(dataset.labels) < 2:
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


def make_bundle(fitted: Fitted, dataset: Dataset, recipe: Recipe, parents: list[Bundle], **notes: Any) -> Bundle:
    """Export and calibrate. It has seen what its `parents` saw. `notes` join the record of the training."""
    log.info("exporting and calibrating epoch %d", fitted.best_epoch)
    preprocessing = recipe.preprocessing
    stated = parents[0].calibration if "pruning" in notes else Calibration()
    graph = export_network(fitted.network, preprocessing)
    with CpuRunner(graph) as runner:
        bundle = Bundle(
            network=graph,
            architecture={"name": recipe.arch},
            labels=dataset.labels,
            preprocessing=preprocessing,
            calibration=Calibration(wariness=stated.wariness),
            features=b"",
            reference=record_reference(runner, preprocessing),
            training={
                "recipe": asdict(recipe),
                "photos": dataset.counts(),
                "best_epoch": fitted.best_epoch,
                "history": fitted.history,
                "digests": {
                    split: " ".join(sorted({s.digest for s in samples}.union(*(p.digests(split) for p in parents))))
                    for split, samples in (("train", dataset.train), ("val", dataset.val), ("twins", dataset.twins))
                },
            }
            | notes,
        )
        return calibrated(bundle, runner, dataset, stated.false_alarms, stated.unfamiliar)
