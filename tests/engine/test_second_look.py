from dataclasses import replace

import numpy as np
import pytest

from engine import Diagnoser
from engine.postprocessing.second_look import look_at
from engine.results import damage_mask, probabilities
from engine.runners.cpu import CpuRunner


def changed(bundle, **thresholds):
    return replace(bundle, calibration=replace(bundle.calibration, **thresholds))


@pytest.mark.parametrize(
    ("under_alarm", "views", "thresholds", "is_seen_twice"),
    [
        (0.5, 1, {}, True),
        (-0.5, 1, {}, True),
        (1.5, 1, {}, False),
        (-1.5, 1, {"wariness": 3}, False),
        (1.5, 1, {"wariness": 3}, True),
        (0, 8, {}, False),
        (-2, 8, {}, True),
        (0, 1, {"second_look": 0}, False),
    ],
)
def test_only_a_view_near_its_frames_alarm_is_seen_twice(
    starter, canopy, under_alarm, views, thresholds, is_seen_twice
):
    view = starter.preprocessing.resize(canopy)
    batch = starter.preprocessing.batch_of([view, view[:, ::-1].copy()])
    with CpuRunner(starter.network) as runner:
        both = runner.run(batch)
        damaged = probabilities(both.logits[0], starter.calibration.temperature)[damage_mask(starter.labels)].sum()
        usual = {"alarm_logit": np.log(damaged / (1 - damaged)) + under_alarm, "alarm_slope": 1, "wariness": 1}
        seen = look_at(batch[:1], views, changed(starter, **usual | {"second_look": 1} | thresholds), runner)
    assert np.abs(both.logits[0] - both.logits[1]).max() > 0.05
    assert seen.logits[0] == pytest.approx(both.logits.mean(0) if is_seen_twice else both.logits[0], abs=2e-3)
    assert seen.damage[0] == pytest.approx(both.damage[0], abs=2e-3)


def test_a_frame_that_is_seen_twice_gets_its_mirror_images_verdict(starter, canopy):
    frame = starter.preprocessing.resize(canopy)
    with Diagnoser(changed(starter, second_look=30)) as diagnoser:
        one, other = diagnoser.diagnose(frame), diagnoser.diagnose(frame[:, ::-1])
    assert (one.status, one.confidence) == (other.status, pytest.approx(other.confidence, abs=1e-4))
