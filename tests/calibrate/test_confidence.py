import numpy as np
import pytest

from calibrate.confidence.fitting import checked_classes, fit_alarm, fit_temperature
from calibrate.confidence.naming import fit_naming
from calibrate.confidence.prototypes import fit_atlas, fit_reaches, own_distances
from calibrate.scores import macro_f1
from engine.results import Calibration, probabilities


def test_the_temperature_undoes_a_known_scaling():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    targets = np.array([rng.choice(3, p=chances) for chances in probabilities(logits, 1)])
    assert fit_temperature(logits / 2, targets) == pytest.approx(0.5, rel=0.08)


def test_a_class_with_few_photos_is_unchecked():
    targets = np.array([0] * 4 + [1] * 3)
    assert checked_classes(targets, 3).tolist() == [True, False, False]


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.3])
@pytest.mark.parametrize("tiles", [1, 8])
def test_the_alarm_holds_its_rate_for_a_frame_of_any_number_of_tiles(rate, tiles):
    rng = np.random.default_rng(0)
    calibration = fit_alarm(Calibration(), rng.logistic(-4, 1, 3000), rate)
    frames = 1 / (1 + np.exp(-rng.logistic(-4, 1, (20_000, tiles))))
    assert 0.5 * rate < np.mean(frames.max(1) > calibration.alarm_for(tiles)) < 1.2 * rate


def test_easy_photos_lower_the_alarm_only_for_a_stated_rate():
    easy = np.random.default_rng(0).logistic(-12, 1, 500)
    assert fit_alarm(Calibration(), easy, None).alarm_for(1) == 0.5
    assert fit_alarm(Calibration(), easy, 0.05).alarm_for(1) < 0.01


def test_a_stranger_is_found_where_the_known_photos_never_vary():
    rng = np.random.default_rng(0)
    mixing, means = rng.normal(0, 3, (4, 60)), rng.normal(0, 5, (2, 60))

    def known(count):
        targets = np.arange(count) % 2
        return means[targets] + rng.normal(size=(count, 4)) @ mixing + rng.normal(0, 0.2, (count, 60)), targets

    atlas, (held_out, targets), (fresh, _) = fit_atlas(*known(1200)), known(200), known(200)
    reach = max(fit_reaches(own_distances(atlas, held_out, targets), targets, atlas.classes))
    assert np.mean(own_distances(atlas, fresh, targets) <= reach) > 0.95
    # In a straight line this is a far smaller step than the known photos take.
    assert np.mean(own_distances(atlas, fresh + rng.normal(0, 1, fresh.shape), targets) <= reach) < 0.05


def test_macro_f1_counts_other_answers_as_misses():
    answers, targets = np.array(["a", "unknown", "b", "b"]), np.array(["a", "a", "b", "c"])
    assert macro_f1(answers, targets, "ab") == pytest.approx(2 / 3)


@pytest.mark.parametrize(("network_is_right", "lessons"), [(0.5, 1), (0.999, 0)])
def test_names_are_fitted_again_only_if_that_helps(network_is_right, lessons):
    rng, targets = np.random.default_rng(0), np.arange(200) % 2
    features = rng.normal(size=(200, 2, 30)) + 3 * targets[:, None, None] * (np.arange(30) < 3)
    atlas, is_val = fit_atlas(features[:, 0], targets), np.arange(200) >= 120
    before = np.where(np.eye(2)[targets[is_val]], network_is_right, 1 - network_is_right)
    fitted = fit_naming(atlas, features, targets, is_val, before)
    assert len(fitted) == lessons
    assert all(np.mean(lesson.scores(features[:, 0]).argmax(1) == targets) > 0.95 for lesson in fitted)
