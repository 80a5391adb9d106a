"""`edge build`."""

from typing import Annotated

import typer

from edge.cli.options import ModelOption, PrecisionOption
from edge.cli.terminal import show
from engine.runtime.precisions import Backend


def build(
    model: ModelOption = None,
    precision: PrecisionOption = None,
    force: Annotated[bool, typer.Option("--force", help="Build even if a good engine is cached.")] = False,
) -> None:
    """Compile a bundle into a TensorRT engine for this board, check it and cache it."""
    from engine.bundle import Bundle
    from engine.runners.choice import open_runner

    bundle = Bundle.load(model)
    with open_runner(bundle, Backend.TENSORRT, precision, rebuild=force) as runner:
        show(f"model {bundle.id} is ready in {runner.precision} for {runner.device}: {runner.size_bytes / 1e6:.1f} MB")
