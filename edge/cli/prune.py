"""`edge prune`."""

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


def prune(
    bundle: BundleArgument,
    data: DataArgument,
    out: OutOption,
    keep: Annotated[float, share_option(1, "Of the FLOPs, at most.")] = 0.43,
    method: Annotated[str, typer.Option(metavar="amc|taylor|slimming|uniform|random")] = "amc",
    keep_parameters: Annotated[float, share_option(1, "A second limit.")] = 1,
    latency_table: Annotated[
        Path | None, typer.Option(help="From `edge profile` on the board. --keep is then a share of the latency.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="Of the search, for amc and random.")] = 240,
    distil: Annotated[bool, typer.Option(help="Fine-tune towards the unpruned network, or the teacher.")] = True,
    teacher: TeacherOption = None,
    epochs: EpochsOption = None,
    batch_size: BatchSizeOption = None,
    learning_rate: RateOption = None,
    seed: SeedOption = 0,
) -> None:
    """Remove channels from a trained network, and fine-tune it. After a kill, the same command resumes."""
    if teacher and not distil:
        raise typer.BadParameter("it cannot be used with --no-distil", param_hint="--teacher")
    require_train_extra()
    from engine.bundle import Bundle
    from engine.profiling.latency import LatencyTable
    from train.pruning.pruner import Cut, budget_for, prune_bundle
    from train.recipe import preset_for

    whole = Bundle.load(bundle)
    taught_by = Bundle.load(teacher) if teacher else whole if distil else None
    table = LatencyTable.load(latency_table) if latency_table else None
    cut = Cut(method.lower(), keep, keep_parameters, table, episodes)
    recipe = preset_for(whole).changed(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    budget_for(whole, cut)  # so that one out of reach is refused before the photos are read
    dataset = read_for_fitting(data, out, whole, taught_by)
    pruned = prune_bundle(whole, dataset, out, cut, recipe, taught_by)
    record = pruned.training["pruning"]
    for name, key in (("multiply-adds", "macs"), ("parameters", "parameters")):
        before, after = record["before"][key], record["after"][key]
        show(f"{name}: {before:,} to {after:,}, {1 - after / before:.1%} fewer")
    if latency_table:
        show(f"latency, by the table: {1 - record['shares']['latency']:.1%} less")
    finish(pruned, dataset, out)
