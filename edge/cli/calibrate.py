"""`edge calibrate`."""

from typing import Annotated

import typer

from edge.cli.calibrate_camera import camera
from edge.cli.options import DataArgument, ModelOption, OutOption, share_option
from edge.cli.terminal import show
from engine.errors import TeascoutError

calibrate = typer.Typer(name="calibrate", help="Fit things after training.")
calibrate.command()(camera)


@calibrate.command()
def confidence(
    data: DataArgument,
    out: OutOption,
    model: ModelOption = None,
    false_alarms: Annotated[
        float | None,
        share_option(0.5, "Of healthy views, to be flagged. Left out: at most 0.05."),
    ] = None,
    unfamiliar: Annotated[
        float | None,
        share_option(0.5, "Of known sick photos, to go unnamed. Left out: 0.005."),
    ] = None,
    min_confidence: Annotated[
        float | None, share_option(1, "The probability that a disease needs to be named. Left out: the bundle's.")
    ] = None,
) -> None:
    """Set the threshold for a rate of false alarms, from healthy photos or boxed pictures. With photos of every class,
    also fit the names and the test of unfamiliarity."""
    from calibrate.confidence.fitting import recalibrated
    from engine.bundle import Bundle

    old = Bundle.load(model)
    new = recalibrated(old, data, false_alarms, unfamiliar, min_confidence)
    new.bundle.save(out)
    fitted = new.bundle.calibration
    what = f"temperature {fitted.temperature:g}" if new.is_whole else "a new threshold only"
    show(f"wrote {out}: model {new.bundle.id}, {what}")
    show(f"a spot is damage above a logit of {fitted.threshold:g}; before, it was {old.calibration.threshold:g}")
    if new.left_out:
        raise TeascoutError(f"it was calibrated without {new.left_out} unreadable photos, named above")


@calibrate.command()
def int8(
    data: DataArgument,
    out: OutOption,
    model: ModelOption = None,
) -> None:
    """Fit the networks' INT8 ranges to real pictures. A result that changes the validation verdicts is refused."""
    from calibrate.int8.fitting import fit_int8
    from engine.bundle import Bundle
    from engine.datasets import read_dataset

    bundle = Bundle.load(model)
    dataset = read_dataset(data, bundle)
    fit = fit_int8(bundle, dataset)
    fit.bundle.save(out)
    show(f"wrote {out}: on the validation pictures, INT8 {fit.outcome}")
    for role, network in fit.bundle.networks.items():
        layers = fit.float_layers.get(role)
        rest = "as it was fitted before" if layers is None else f"{len(layers)} left in float"
        show(f"{role}: {len(network.int8_ranges)} layers in INT8, {rest}")
        for layer in layers or ():
            show(f"  in float: {layer}")
    show("`edge profile --check` on the board makes INT8 the default if it is faster there")
    if dataset.left_out:
        raise TeascoutError(f"the ranges were fitted without {dataset.left_out} unreadable photos, named above")
