"""`edge build`."""

from typing import Annotated

import typer

from edge.cli.options import ModelOption, PrecisionOption
from edge.cli.terminal import show
from engine.runtime.precisions import Backend


def build(
    model: ModelOption = None,
    precision: PrecisionOption = None,
    force: Annotated[bool, typer.Option("--force", help="Build even if good engines are cached.")] = False,
) -> None:
    """Compile a bundle's networks into TensorRT engines for this board, check them and cache them."""
    from engine.bundle import Bundle
    from engine.runners.choice import open_runners

    bundle = Bundle.load(model)
    runners = open_runners(bundle, Backend.TENSORRT, precision, rebuild=force)
    for runner in runners.values():
        runner.close()
    sizes = ", ".join(f"{role} {runner.size_bytes / 1e6:.1f} MB" for role, runner in runners.items())
    show(f"model {bundle.id} is ready in {runner.precision} for {runner.device}: {sizes}")
