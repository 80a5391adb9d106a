import numpy as np
import pytest

from calibrate.confidence import fit_calibration
from calibrate.scores import macro_f1
from engine.verdicts import probabilities


def test_the_temperature_undoes_a_known_scaling():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    targets = np.array([rng.choice(3, p=chances) for chances in probabilities(logits, 1)])
    assert fit_calibration(logits / 2, targets, "abc").temperature == pytest.approx(0.5, rel=0.08)


def test_a_class_with_few_photos_is_unchecked():
    targets = np.array([0] * 4 + [1] * 3)
    assert fit_calibration(np.eye(3)[targets], targets, "abc").unchecked_labels == ("b", "c")


def test_macro_f1_counts_other_answers_as_misses():
    answers, targets = np.array(["a", "unknown", "b", "b"]), np.array(["a", "a", "b", "c"])
    assert macro_f1(answers, targets, "ab") == pytest.approx(2 / 3)
