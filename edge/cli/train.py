"""`edge train`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from edge.cli.options import DataArgument, OutOption
from edge.cli.terminal import show
from engine.errors import TeascoutError


def train(
    data: DataArgument,
    out: OutOption,
    arch: Annotated[str, typer.Option(metavar="NAME", help="The architecture.")] = "wavelitenet",
    epochs: Annotated[int, typer.Option(min=1, max=10_000)] = 14,
    batch_size: Annotated[int, typer.Option(min=2, max=4096)] = 16,
    learning_rate: Annotated[float, typer.Option(min=1e-8, max=1, help="The peak of the schedule.")] = 5e-4,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    pretrained: Annotated[bool, typer.Option(help="Start from ImageNet weights, fetched once.")] = True,
) -> None:
    """Fit a network to labelled photos. After a kill, the same command resumes."""
    if not all(find_spec(name) for name in ("torch", "timm")):
        raise TeascoutError("training needs the train extra; in a clone of Teascout, run: pip install '.[train]'")

    from calibrate.photos import readable_part
    from engine.datasets import read_dataset
    from train.pipeline import train_bundle
    from train.recipe import Recipe

    dataset = readable_part(read_dataset(data))
    bundle = train_bundle(dataset, out, Recipe(arch.lower(), epochs, batch_size, learning_rate, seed, pretrained))
    epoch = bundle.training["best_epoch"]
    scores = bundle.training["history"][epoch - 1]
    show(
        f"wrote {out}: model {bundle.id}, epoch {epoch} of {epochs}, "
        f"validation accuracy {scores['val_accuracy']:.3f}, macro-F1 {scores['val_macro_f1']:.3f}"
    )
    if dataset.left_out:
        raise TeascoutError(f"the bundle was trained without {dataset.left_out} unreadable photos, named above")
