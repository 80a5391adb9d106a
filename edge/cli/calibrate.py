"""`edge calibrate`."""

import logging
from dataclasses import replace
from typing import Annotated

import typer

from edge.cli.calibrate_camera import camera
from edge.cli.options import DataArgument, ModelOption, OutOption, share_option
from edge.cli.terminal import show
from engine.errors import DataError, TeascoutError

MAX_WARINESS = 20

log = logging.getLogger(__name__)
calibrate = typer.Typer(name="calibrate", help="Fit things after training.")
calibrate.command()(camera)


@calibrate.command()
def confidence(
    data: DataArgument,
    out: OutOption,
    model: ModelOption = None,
    false_alarms: Annotated[
        float | None,
        share_option(0.5, "Of healthy frames, to be flagged. Left out: at most 0.05."),
    ] = None,
    unfamiliar: Annotated[
        float | None,
        share_option(0.5, "Of known sick photos, to go unnamed. Left out: 0.005."),
    ] = None,
    wariness: Annotated[
        float | None,
        typer.Option(
            metavar="TIMES",
            help=f"From 1 to {MAX_WARINESS}: how many times the odds of damage count on leaves unlike the known "
            "healthy ones. Left out: the bundle's, or 1 if the alarm alone is fitted.",
        ),
    ] = None,
) -> None:
    """Set the alarm for a rate of false alarms, from healthy photos. With photos of every class, also fit the
    temperature and the test of unfamiliarity."""
    from calibrate.confidence.fitting import MIN_HEALTHY_PHOTOS, calibrated, covers, unseen_healthy, with_alarm
    from engine.bundle import Bundle
    from engine.datasets import list_sources, read_dataset, read_unsplit
    from engine.runners.cpu import CpuRunner

    bundle = Bundle.load(model)
    if wariness is not None and not 1 <= wariness <= MAX_WARINESS:
        raise TeascoutError(f"--wariness is from 1, which is none, to {MAX_WARINESS}; {wariness:g} is outside that")
    brought = {sample.label for part in list_sources(data, bundle.labels) for sample in part}
    dataset = read_dataset(data, bundle) if brought == set(bundle.labels) else read_unsplit(data, bundle)
    is_whole = brought == set(bundle.labels) and covers(dataset, bundle)
    if unfamiliar and not is_whole:
        raise DataError(
            "--unfamiliar needs training and validation photos of each class of a bundle that is not adapted"
        )
    # An alarm that is fitted to a farm's own canopy needs no allowance for that farm being strange.
    wariness = wariness or (bundle.calibration.wariness if is_whole else 1.0)
    bundle = replace(bundle, calibration=replace(bundle.calibration, wariness=wariness))
    if wariness > 1 and not (is_whole or bundle.calibration.reaches):
        raise DataError("--wariness needs a test of unfamiliarity; bring training and validation photos of each class")
    unseen = dataset.val if is_whole else dataset.val + dataset.train
    healthy = len(unseen_healthy(bundle, unseen))
    if healthy < MIN_HEALTHY_PHOTOS and (false_alarms or not is_whole):
        raise DataError(
            f"the alarm needs {MIN_HEALTHY_PHOTOS} or more held-out photos in a folder called healthy that the "
            f"bundle was not trained on or adapted to, and there are {healthy}; add some"
        )
    if false_alarms and false_alarms * healthy < 0.5:
        log.warning(
            "%d healthy photos cannot show a rate of %g, so the alarm may be too high to see damage; bring %d, or "
            "try the result on sick photos", healthy, false_alarms, 1 / false_alarms,
        )  # fmt: skip
    with CpuRunner(bundle.network) as runner:
        if is_whole:
            bundle = calibrated(bundle, runner, dataset, false_alarms, unfamiliar)
        else:
            bundle = with_alarm(bundle, runner, unseen, false_alarms)
    bundle.save(out)
    fitted = bundle.calibration
    show(
        f"wrote {out}: model {bundle.id}, "
        + (f"temperature {fitted.temperature:g}" if is_whole else "a new alarm only")
    )
    alarms = (f"{fitted.alarm_for(views):.3f}" for views in (1, 8))
    show("a view is flagged above a chance of damage of {} alone, and {} among 8 tiles".format(*alarms))
    if fitted.wariness > 1:
        show(f"alone, its odds count {fitted.wariness:g} times if it is unlike the bundle's own healthy photos")
    if dataset.left_out:
        raise TeascoutError(f"it was calibrated without {dataset.left_out} unreadable photos, named above")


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
