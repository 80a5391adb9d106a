"""`edge calibrate`."""

import typer

from edge.cli.calibrate_camera import camera
from edge.cli.options import DataArgument, ModelOption, OutOption
from edge.cli.terminal import show
from engine.errors import TeascoutError

calibrate = typer.Typer(name="calibrate", help="Fit things after training.")
calibrate.command()(camera)


@calibrate.command()
def int8(
    data: DataArgument,
    out: OutOption,
    model: ModelOption = None,
) -> None:
    """Fit INT8 ranges to real photos. A result that loses over a point of validation macro-F1 is refused."""
    from calibrate.int8 import fit_int8
    from engine.bundle import Bundle
    from engine.datasets import read_dataset

    bundle = Bundle.load(model)
    dataset = read_dataset(data, bundle)
    fit = fit_int8(bundle, dataset)
    fit.bundle.save(out)
    show(f"wrote {out}: {len(fit.bundle.int8_ranges)} layers in INT8, {len(fit.float_layers)} left in float")
    show(f"validation macro-F1 {fit.int8_f1:.3f}, from {fit.float_f1:.3f}; {fit.agreement:.1%} of answers are the same")
    for layer in fit.float_layers:
        show(f"  in float: {layer}")
    show("`edge profile --check` on the board makes INT8 the default if it is faster there")
    if dataset.left_out:
        raise TeascoutError(f"the ranges were fitted without {dataset.left_out} unreadable photos, named above")
