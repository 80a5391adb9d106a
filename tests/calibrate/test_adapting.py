import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from calibrate.adaptation.adapting import adapt_bundle
from calibrate.adaptation.comparison import Comparison
from calibrate.confidence.fitting import covers
from engine import Diagnoser
from engine.bundle.archive import Bundle, pack_arrays
from engine.datasets import read_dataset, read_unsplit
from engine.errors import TeascoutError
from engine.postprocessing.heads import unpack_lessons
from engine.runners.reference import check_reference
from tests.support.files import leaves, save
from tests.support.processes import assert_one_line_error, edge
from train.export import rebuild_network

CHANNELS = {"healthy": [0, 1, 2], "赤 rust": [0, 2, 1], "Blue mould": [1, 0, 2], "ash": [1, 1, 1]}


def photos(root, label, seeds, look=None):
    for seed in seeds:
        save(root / label / f"{seed}.png", leaves(seed, 96)[..., CHANNELS[look or label]])
    return root


def said(bundle, *looks):
    with Diagnoser(bundle) as diagnoser:
        check_reference(diagnoser.runner, diagnoser.bundle)
        results = [
            [diagnoser.diagnose(leaves(n, 96)[..., CHANNELS[look]].copy()) for n in range(900, 905)] for look in looks
        ]
    return [max(names := [result.label or result.status for result in row], key=names.count) for row in results]


def adapted(bundle, folder):
    dataset = read_unsplit([folder], bundle)
    return adapt_bundle(bundle, dataset.train, dataset.val)


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr("calibrate.adaptation.photos.USUAL_VIEWS", 100)
    monkeypatch.setattr("calibrate.adaptation.adapting.RECALLED_VIEWS", 400)


def test_it_learns_a_new_class_keeps_the_old_and_never_opens_a_test_part(small, tmp_path):
    data, out = tmp_path / "estate", tmp_path / "new.bundle"
    photos(data / "train", "Blue mould", range(100, 108))
    photos(data / "val", "Blue mould", range(120, 124))
    photos(data / "train", "ash", range(110, 112))
    photos(data / "train", "healthy", range(130, 136))
    (data / "test" / "ash").mkdir(parents=True)
    (data / "test" / "ash" / "cut.jpg").write_bytes(b"\xff\xd8")
    assert said(small, "Blue mould") != ["Blue mould"]
    done = edge("adapt", data, "--model", small, "--out", out)
    assert done.returncode == 0, done.stderr
    assert "answered as unknown: ash" in done.stdout
    assert said(out, *CHANNELS) == ["healthy", "赤 rust", "Blue mould", "unknown"]
    assert Bundle.load(out).network == Bundle.load(small).network
    with pytest.raises(TeascoutError, match="adapt afterwards"):
        rebuild_network(Bundle.load(out))


def test_a_second_estate_does_not_undo_the_first(small, tmp_path):
    photos(tmp_path / "a", "healthy", range(130, 136))
    photos(tmp_path / "b" / "train", "healthy", range(140, 146))
    first = adapted(Bundle.load(small), photos(tmp_path / "a", "Blue mould", range(100, 110))).bundle
    photos(tmp_path / "b" / "train", "ash", range(110, 120))
    second = adapted(first, photos(tmp_path / "b" / "val", "ash", range(120, 125)).parent)
    assert second.comparison.tallies()[1].photos == 5
    assert [step["from"] for step in second.bundle.training["adapted"]] == [Bundle.load(small).id, first.id]
    assert said(second.bundle, *CHANNELS) == list(CHANNELS)


def test_a_bundle_of_format_1_can_be_adapted(small, tmp_path):
    bundle = Bundle.load(small)
    with Diagnoser(bundle) as diagnoser:
        views = [[cv2.resize(leaves(n)[..., CHANNELS[label]], (64, 64)) for n in range(12)] for label in bundle.labels]
        features = np.array([diagnoser.runner.run(bundle.preprocessing.batch_of(own)).features for own in views])
    statistics = pack_arrays(count=[12, 12], mean=features.mean(1), variance=features.var(1))
    old = replace(bundle, features=statistics, calibration=replace(bundle.calibration, reaches=()))
    new = adapted(old, photos(tmp_path, "scorch", range(100, 110), look="赤 rust"))
    assert said(new.bundle, "healthy") == ["healthy"]
    before, after = new.comparison.tallies("scorch")
    assert before.right == 0 < after.right


@pytest.mark.parametrize(("alarm", "with_healthy", "wanted"), [(40, False, 0.8), (40, True, 0), (-40, False, 0)])
def test_missed_sick_photos_ease_the_alarm_once_and_by_little(small, tmp_path, alarm, with_healthy, wanted):
    bundle = Bundle.load(small)
    bundle = replace(bundle, calibration=replace(bundle.calibration, alarm_logit=alarm, wariness=3))
    if with_healthy:
        photos(tmp_path, "healthy", range(130, 136))
    photos(tmp_path, "ash", range(100, 108))
    twice = adapted(adapted(bundle, tmp_path).bundle, tmp_path).bundle
    assert [lesson.vigilance for lesson in unpack_lessons(twice.lessons)[-2:]] == [wanted, 0]
    assert twice.calibration.wariness * np.exp(wanted) == pytest.approx(3, abs=0.01)


def test_vigilance_multiplies_the_odds_of_damage_and_a_lesson_stored_without_it_has_none():
    arrays = {"classes": [2], "weight": np.zeros((1, 4), np.float32), "bias": [0], "trust": 1, "habit": 0}
    (old,) = unpack_lessons(pack_arrays(**{f"0.{k}": v for k, v in (arrays | {"centres": [0], "gate": [0]}).items()}))
    given = np.ones((1, 4), np.float32), np.array([[0.6, 0.4, 0]]), np.arange(3) > 0, np.arange(3) == 0
    assert old.chances(*given)[0] == pytest.approx([0.6, 0, 0.4])
    assert replace(old, vigilance=np.log(3)).chances(*given)[0] == pytest.approx([1 / 3, 0, 2 / 3])


def test_swapped_labels_are_refused(small, tmp_path):
    for start, (label, other) in enumerate([("ash", "Blue mould"), ("Blue mould", "ash")]):
        photos(tmp_path / "swapped" / "train", label, range(100 + start, 108, 2), look=other)
        photos(tmp_path / "swapped" / "val", label, range(110 + start, 118, 2))
    done = edge("adapt", tmp_path / "swapped", "--model", small, "--out", tmp_path / "x")
    assert done.returncode == 1
    assert "refused" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("before", "after", "kept", "fault"),
    [
        ("uuuuuuuuhhhh", "aaaabbbahhhu", 0.99, None),
        ("aaaabbbbhhhh", "aaaabbuuhhhh", 0.99, "right"),
        ("uuuuuuuuhhhh", "abbbaaabhhhh", 0.99, "wrong"),
        ("uuuuuuuuhhhh", "aaaabbbbhuuu", 0.99, "healthy"),
        ("uuuuuuuuhhhh", "aaaabbbbhhhh", 0.7, "30%"),
    ],
)
def test_what_counts_as_worse(before, after, kept, fault):
    names = {"u": "unknown", "h": "healthy"}
    columns = (np.array([names.get(letter, letter) for letter in row]) for row in ("aaaabbbbhhhh", before, after))
    found = Comparison(*columns, kept).fault()
    assert fault in found if fault else found is None


def test_the_alarm_is_set_from_healthy_photos_alone(small, drawn_set, tmp_path):
    photos(tmp_path / "estate", "healthy", range(100, 112))
    options = ("--model", small, "--out", tmp_path / "x", "--false-alarms", 0.3)
    assert edge("calibrate", "confidence", tmp_path / "estate", *options).returncode == 0
    old, new = (Bundle.load(path).calibration for path in (small, tmp_path / "x"))
    assert (new.false_alarms, new.temperature, new.reaches) == (0.3, old.temperature, old.reaches)
    assert new.alarm_for(1) < new.alarm_for(8) < 0.5
    seen = shutil.copytree(drawn_set / "Healthy", tmp_path / "seen" / "healthy").parent
    assert_one_line_error(edge("calibrate", "confidence", seen, *options), "not trained on")


def test_a_wary_bundle_holds_its_rate_on_the_strange_canopy_that_it_is_calibrated_on(small, tmp_path):
    photos(tmp_path / "estate", "healthy", range(100, 112))
    bundle = Bundle.load(small)
    sure, strange = (
        replace(bundle, calibration=replace(bundle.calibration, reaches=(reach,) * len(bundle.calibration.reaches)))
        for reach in (1e6, 1e-6)
    )
    fitted = []
    for index, each in enumerate((sure, strange)):
        each.save(path := tmp_path / f"{index}.bundle")
        options = (
            "calibrate",
            "confidence",
            tmp_path / "estate",
            "--model",
            path,
            "--out",
            path,
            "--false-alarms",
            0.3,
        )
        assert "count 3 times" in edge(*options, "--wariness", 3).stdout
        fitted.append(Bundle.load(path).calibration)
    assert fitted[1].alarm_logit - fitted[0].alarm_logit == pytest.approx(np.log(3), abs=0.01)
    assert_one_line_error(edge(*options, "--wariness", "nan"), "from 1")
    assert edge(*options).returncode == 0
    assert Bundle.load(path).calibration.wariness == 1


def test_photos_that_cannot_do_the_job_change_nothing(small, tmp_path):
    photos(tmp_path / "few", "healthy", range(100, 103))
    with pytest.raises(TeascoutError, match="calibrate confidence"):
        adapted(Bundle.load(small), tmp_path / "few")
    photos(tmp_path / "few", "赤 rust", range(110, 113))
    assert not covers(read_dataset([tmp_path / "few"]), Bundle.load(small))
