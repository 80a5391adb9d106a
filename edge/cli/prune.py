"""`edge prune`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from edge.cli.options import BundleArgument, DataArgument, OutOption, share_option
from edge.cli.terminal import show
from edge.cli.train import (
    BatchSizeOption,
    EpochsOption,
    RateOption,
    SeedOption,
    TeacherOption,
    finish,
    read_for_fitting,
    require_train_extra,
)


class Networks(str, Enum):
    BOTH = "both"
    DETECTOR = "detector"
    CLASSIFIER = "classifier"


def prune(
    bundle: BundleArgument,
    data: DataArgument,
    out: OutOption,
    keep: Annotated[float, share_option(1, "Of the FLOPs, at most.")] = 0.43,
    network: Annotated[
        Networks | None,
        typer.Option(help="Left out: the classifier, and the bundle's own detector if there are boxed pictures."),
    ] = None,
    detector_keep: Annotated[float | None, share_option(1, "In place of --keep, for the detector.")] = None,
    method: Annotated[str, typer.Option(metavar="amc|taylor|slimming|uniform|random")] = "amc",
    keep_parameters: Annotated[float, share_option(1, "A second limit.")] = 1,
    latency_table: Annotated[
        Path | None, typer.Option(help="From `edge profile` on the board. --keep is then a share of the latency.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="Of the search, for amc and random.")] = 240,
    distil: Annotated[
        bool, typer.Option(help="Fine-tune the classifier towards the unpruned one, or the teacher.")
    ] = True,
    teacher: TeacherOption = None,
    epochs: EpochsOption = None,
    detector_epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    learning_rate: RateOption = None,
    seed: SeedOption = 0,
) -> None:
    """Remove channels from a bundle's networks, and fine-tune them. After a kill, the same command resumes."""
    if teacher and not distil:
        raise typer.BadParameter("it cannot be used with --no-distil", param_hint="--teacher")
    require_train_extra()
    from engine.bundle import Bundle
    from engine.profiling.latency import LatencyTable
    from train.export import check_trainable
    from train.pruning.narrowing import Cut, budget_for
    from train.pruning.pruner import Plan, prune_bundle
    from train.recipe import recipe_for

    check_trainable(whole := Bundle.load(bundle))
    taught_by = Bundle.load(teacher) if teacher else whole if distil else None
    plans = {}
    for role, share, count in (("detector", detector_keep or keep, detector_epochs), ("classifier", keep, epochs)):
        if network in (None, role, Networks.BOTH) and (network or role == "classifier" or whole.has_own_detector):
            table = LatencyTable.load(latency_table, role) if latency_table else None
            recipe = recipe_for(whole.networks[role]).changed(
                epochs=count, batch_size=batch_size, learning_rate=learning_rate, seed=seed
            )
            plans[role] = Plan(Cut(method.lower(), share, keep_parameters, table, episodes), recipe)
            budget_for(whole.networks[role], plans[role].cut)  # one out of reach is refused before the photos are read
    dataset = read_for_fitting(data, out, whole, taught_by)
    if not network and not dataset.has_boxed_pictures:
        plans.pop("detector", None)
    pruned = prune_bundle(whole, dataset, out, plans, taught_by)
    for role in plans:
        record = pruned.networks[role].training["pruning"]
        for name, key in (("multiply-adds", "macs"), ("parameters", "parameters")):
            before, after = record["before"][key], record["after"][key]
            show(f"{role}'s {name}: {before:,} to {after:,}, {1 - after / before:.1%} fewer")
        if latency_table:
            show(f"{role}'s latency, by the table: {1 - record['shares']['latency']:.1%} less")
    finish(pruned, dataset, out)
