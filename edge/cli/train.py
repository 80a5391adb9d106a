"""`edge train`."""

import logging
import re
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.cli.options import DataArgument, OutOption
from edge.cli.terminal import show
from engine.errors import TeascoutError

if TYPE_CHECKING:
    from engine.bundle import Bundle
    from engine.datasets import Dataset

EpochsOption = Annotated[
    int | None, typer.Option(min=1, max=10_000, help="Left out: enough for about 24,000 views, from 8 to 60.")
]
BatchSizeOption = Annotated[int | None, typer.Option(min=2, max=4096)]
RateOption = Annotated[float | None, typer.Option(min=1e-8, max=1, help="The peak of the schedule.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1)]
TeacherOption = Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Distil from this trained network.")]

log = logging.getLogger(__name__)


class DetectorStart(str, Enum):
    TUNE = "tune"
    NEW = "new"
    STARTER = "starter"


def train(
    data: DataArgument,
    out: OutOption,
    arch: Annotated[str | None, typer.Option(metavar="NAME", help="One that `edge models` lists.")] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="teascout|field|canopy|wavelitenet|i-mobilenetv2",
            help="field is for other farms than the photos' own. Left out: canopy for boxed pictures, or teascout.",
        ),
    ] = None,
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    learning_rate: RateOption = None,
    loss: Annotated[str | None, typer.Option(metavar="focal|cross-entropy")] = None,
    augment: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="none, or some of scale,rotate,light,colour,blur,noise,transplant,camera,scenes,lesions,healing.",
        ),
    ] = None,
    visushrink: Annotated[
        bool | None, typer.Option("--visushrink/--no-visushrink", help="Denoise each view, here and on the node.")
    ] = None,
    teacher: TeacherOption = None,
    detector: Annotated[
        DetectorStart,
        typer.Option(help="With boxed pictures: tune the starter's, train a new one, or keep the starter's."),
    ] = DetectorStart.TUNE,
    detector_epochs: EpochsOption = None,
    seed: SeedOption = 0,
    pretrained: Annotated[bool, typer.Option(help="Start from ImageNet weights, fetched once.")] = True,
) -> None:
    """Fit a classifier to labelled photos, and a detector to boxed pictures. Settings left out are the preset's.
    After a kill, the same command resumes."""
    require_train_extra()
    from engine.bundle import Bundle
    from train import recipe as recipes
    from train.networks import build_network
    from train.pipeline import train_bundle

    changes = {
        "arch": arch and arch.lower(),
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "loss": loss and loss.lower(),
        "augmentations": None if augment is None else tuple(re.findall(r"(?!none\b)\b\w+", augment.lower())),
        "visushrink": visushrink,
        "seed": seed,
        "pretrained": pretrained,
    }
    # So that a misspelt name is found before the photos are read.
    build_network(recipes.preset(preset or "teascout").changed(**changes).arch, 2)
    taught_by = Bundle.load(teacher) if teacher else None
    dataset = read_for_fitting(data, out, taught_by)
    recipe = recipes.preset(preset or ("canopy" if dataset.has_boxed_pictures else "teascout")).changed(**changes)
    finish(train_bundle(dataset, out, recipe, taught_by, detector.value, detector_epochs), dataset, out)


def require_train_extra() -> None:
    if not all(find_spec(name) for name in ("torch", "timm")):
        raise TeascoutError("this command needs the train extra; in a clone of Teascout, run: pip install '.[train]'")


def read_for_fitting(data: list[Path], out: Path, *parents: "Bundle | None") -> "Dataset":
    from engine.datasets import read_dataset
    from engine.datasets.label_tables import write_label_table

    dataset = read_dataset(data, *filter(None, parents))
    if dataset.made_splits:
        write_label_table(
            table := out.with_name(f"{out.name}.split.csv"),
            dataset.train + dataset.val + dataset.test + dataset.doubtful,
        )
        sizes = map(len, (dataset.train, dataset.val, dataset.test))
        log.info("split into %d to train on, %d to validate and %d to test, as listed in %s", *sizes, table)
    return dataset


def finish(bundle: "Bundle", dataset: "Dataset", out: Path) -> None:
    from engine.results import UNNAMED

    epoch, history = bundle.training["best_epoch"], bundle.training["history"]
    show(
        f"wrote {out}: model {bundle.id}, epoch {epoch} of {len(history)}, validation accuracy "
        f"{history[epoch - 1]['val_accuracy']:.3f}, macro-F1 {history[epoch - 1]['val_macro_f1']:.3f}"
    )
    if few := sorted(set(bundle.calibration.unchecked_labels) - {UNNAMED}):
        show(f"too few photos to check, so answered as unknown, and not in that macro-F1: {', '.join(few)}")
    if dataset.left_out:
        raise TeascoutError(f"the bundle was trained without {dataset.left_out} unreadable photos, named above")
