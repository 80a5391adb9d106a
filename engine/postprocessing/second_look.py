"""A view near the alarm is run again in a mirror. The network's answer moves with a leaf's pose, and the mean less."""

import math

import numpy as np

from engine.bundle import Bundle
from engine.results import damage_mask, probabilities
from engine.runners.base import Outputs, Runner
from engine.runtime.trace import Trace


def look_at(
    batch: np.ndarray, views_a_frame: int, bundle: Bundle, runner: Runner, trace: Trace = None, alone: bool = False
) -> Outputs:
    """The outputs that verdicts are given on."""
    outputs, calibration = runner.run(batch, trace, alone), bundle.calibration
    if not calibration.second_look or not np.isfinite(outputs.logits).all():
        return outputs
    chances = probabilities(outputs.logits, calibration.temperature)
    damaged = chances[:, damage_mask(bundle.labels[: chances.shape[1]])].sum(1)
    margin, eased = calibration.second_look, math.log(calibration.wariness_for(views_a_frame))
    least, most = (calibration.alarm_for(views_a_frame, shift) for shift in (-margin - eased, margin))
    return with_mirrors(outputs, batch, (least < damaged) & (damaged < most), runner, trace, alone)


def with_mirrors(
    outputs: Outputs, batch: np.ndarray, chosen: np.ndarray, runner: Runner, trace: Trace = None, alone: bool = False
) -> Outputs:
    """The logits of the `chosen` views become the mean of theirs and their mirror images'."""
    if not chosen.any():
        return outputs
    logits = outputs.logits.copy()
    logits[chosen] = (
        logits[chosen] + runner.run(np.ascontiguousarray(batch[chosen][..., ::-1]), trace, alone).logits
    ) / 2
    return outputs._replace(logits=logits)
