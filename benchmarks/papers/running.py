"""Making one row's bundle and scoring it."""

import hashlib
import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import torch

from benchmarks.papers.rows import Run
from calibrate.evaluation.corruptions import CORRUPTIONS
from calibrate.evaluation.report import evaluate_bundle
from calibrate.evaluation.selection import Selection
from engine.bundle import Bundle
from engine.datasets import Dataset
from engine.diagnoser import Diagnoser
from train.fitting.hardware import Hardware
from train.pipeline import train_bundle
from train.pruning.pruner import Plan, prune_bundle

NOISE = "noise, sigma 25"


def key_of(run: Run) -> str:
    """It follows every setting, so a changed row is run again."""
    return hashlib.sha256(json.dumps(asdict(run), sort_keys=True).encode()).hexdigest()[:12]


def bundle_path(run: Run, work: Path) -> Path:
    return work / f"{key_of(run)}.bundle"


def needs(run: Run) -> list[Run]:
    return list(dict.fromkeys(filter(None, (run.parent, run.teacher))))


def take_cores(shares: Any) -> None:
    cores = shares.get()
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(len(cores))
    cv2.setNumThreads(len(cores))


def make_and_score(run: Run, dataset: Dataset, work: Path) -> dict[str, Any]:
    """The validation photos choose the epoch, and the test photos only report."""
    path = bundle_path(run, work)
    recipe = replace(run.recipe, epochs=round(run.views / len(dataset.train)))
    parent, teacher = (Bundle.load(bundle_path(other, work)) if other else None for other in (run.parent, run.teacher))
    if path.exists():
        bundle = Bundle.load(path)
    elif parent and run.cut:
        way, arch = parent.classifier.preprocessing, parent.classifier.architecture
        plan = Plan(run.cut, replace(recipe, arch=arch, size=way.size, visushrink=bool(way.denoise_levels)))
        bundle = prune_bundle(parent, dataset, path, {"classifier": plan}, teacher)
    else:
        bundle = train_bundle(dataset, path, recipe, teacher)
    with Diagnoser(bundle, "cpu") as diagnoser:
        report, _ = evaluate_bundle(diagnoser, Selection(dataset.test, "test"), {NOISE: CORRUPTIONS[NOISE]})
    return {
        "key": key_of(run),
        "data": run.data,
        "arch": bundle.classifier.architecture,
        "seed": recipe.seed,
        "val_accuracy": bundle.training["history"][bundle.training["best_epoch"] - 1]["val_accuracy"],
        "accuracy": report["accuracy"]["value"],
        "verdict_accuracy": report["verdict_accuracy"]["value"],
        "macro_f1": report["macro"]["f1"]["value"],
        "noisy_accuracy": report["robustness"][-1]["accuracy"]["value"],
        "parameters": report["cost"]["parameters"],
        "macs": report["cost"]["macs"],
        "reward": bundle.training.get("pruning", {}).get("reward"),
        "hardware": str(Hardware.best()),
    }
