import shutil
from functools import cache

import numpy as np
import pytest

from calibrate.adaptation.adapting import adapt_bundle
from calibrate.adaptation.comparison import Comparison
from calibrate.confidence.fitting import recalibrated
from engine import Diagnoser
from engine.bundle import Bundle
from engine.datasets import read_unsplit
from engine.errors import TeascoutError
from tests.support.files import save, small_close_up
from tests.support.processes import REPOSITORY, assert_one_line_error, edge
from train.export import check_trainable

LOOKS = {"healthy": "healthy", "赤 rust": "red_rust", "Blue mould": "grey_blight", "ash": "mosquito_bug"}
drawn = cache(small_close_up)


def photos(root, label, seeds, look=None):
    for seed in seeds:
        save(root / label / f"{seed}.png", drawn(LOOKS[look or label], seed))
    return root


def said(bundle, *looks):
    with Diagnoser(bundle) as diagnoser:
        results = [[diagnoser.diagnose(drawn(LOOKS[look], n)) for n in range(900, 905)] for look in looks]
    return [max(names := [result.label or result.status for result in row], key=names.count) for row in results]


def adapted(bundle, folder):
    dataset = read_unsplit([folder], bundle)
    return adapt_bundle(bundle, dataset.train, dataset.val)


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr("calibrate.adaptation.photos.USUAL_VIEWS", 100)
    monkeypatch.setattr("calibrate.adaptation.names.RECALLED_VIEWS", 400)


def test_it_learns_a_new_class_keeps_the_old_and_never_opens_a_test_part(tmp_path):
    data, out = tmp_path / "estate", tmp_path / "new.bundle"
    photos(data / "train", "Blue mould", range(100, 108))
    photos(data / "val", "Blue mould", range(120, 124))
    photos(data / "train", "ash", range(110, 112))
    photos(data / "train", "healthy", range(130, 136))
    (data / "test" / "ash").mkdir(parents=True)
    (data / "test" / "ash" / "cut.jpg").write_bytes(b"\xff\xd8")
    done = edge("adapt", data, "--out", out)
    assert done.returncode == 0, done.stderr
    assert "answered as unknown: ash" in done.stdout
    assert said(out, "healthy", "Blue mould", "ash") == ["healthy", "Blue mould", "unknown"]
    assert Bundle.load(out).classifier.graph == Bundle.load().classifier.graph
    with pytest.raises(TeascoutError, match="adapt afterwards"):
        check_trainable(Bundle.load(out))


def test_a_second_estate_does_not_undo_the_first_and_names_leave_damage_as_it_was(starter, tmp_path):
    first = adapted(starter, photos(tmp_path / "a", "Blue mould", range(100, 110))).bundle
    photos(tmp_path / "b" / "train", "ash", range(110, 120))
    second = adapted(first, photos(tmp_path / "b" / "val", "ash", range(120, 125)).parent)
    assert second.comparison.counts()[1].photos == 5
    assert [step["from"] for step in second.bundle.training["adapted"]] == [starter.id, first.id]
    assert said(second.bundle, "healthy", "Blue mould", "ash") == ["healthy", "Blue mould", "ash"]
    assert second.bundle.damage_head == starter.damage_head


def test_spots_in_healthy_photos_teach_what_is_no_damage_here_and_hide_no_other(starter, tmp_path):
    photos(tmp_path, "healthy", range(100, 110), look="Blue mould")
    new = adapted(starter, photos(tmp_path, "赤 rust", range(110, 120))).bundle
    assert said(starter, "Blue mould") != ["healthy"] == said(new, "Blue mould")
    assert said(new, "赤 rust") == ["赤 rust"]
    assert said(new, "ash") != ["healthy"]


@pytest.mark.parametrize("name", ["format1", "adapted"])
def test_a_bundle_of_an_old_format_can_be_adapted(name, tmp_path):
    old = Bundle.load(REPOSITORY / f"tests/fixtures/{name}.bundle")
    new = adapted(old, photos(tmp_path, "red_rust", range(100, 110), look="赤 rust"))
    assert said(new.bundle, "healthy", "ash", "赤 rust") == ["healthy", "mosquito_bug", "red_rust"]


def test_swapped_labels_are_refused(tmp_path):
    for start, (label, other) in enumerate([("ash", "Blue mould"), ("Blue mould", "ash")]):
        photos(tmp_path / "swapped" / "train", label, range(100 + start, 108, 2), look=other)
        photos(tmp_path / "swapped" / "val", label, range(110 + start, 118, 2))
    done = edge("adapt", tmp_path / "swapped", "--out", tmp_path / "x")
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
        ("uuuuuuuuhhhh", "aaahbbbhhhhh", 0.99, "sees damage in 6"),
        ("uuuuuuuuhhhh", "aaaabbbbhhhh", 0.7, "30%"),
    ],
)
def test_what_counts_as_worse(before, after, kept, fault):
    names = {"u": "unknown", "h": "healthy"}
    columns = (np.array([names.get(letter, letter) for letter in row]) for row in ("aaaabbbbhhhh", before, after))
    found = Comparison(*columns, kept).fault()
    assert fault in found if fault else found is None


def test_the_threshold_is_set_from_healthy_photos_alone(small, drawn_set, tmp_path):
    photos(tmp_path / "estate", "healthy", range(100, 112), look="ash")
    options = ("--model", small, "--out", tmp_path / "x", "--false-alarms", 0.3)
    assert edge("calibrate", "confidence", tmp_path / "estate", *options).returncode == 0
    old, new = (Bundle.load(path).calibration for path in (small, tmp_path / "x"))
    assert (new.false_alarms, new.temperature, new.radii) == (0.3, old.temperature, old.radii)
    with Diagnoser(tmp_path / "x") as diagnoser:
        assert sum(bool(diagnoser.diagnose_file(path).spots) for path in tmp_path.glob("estate/*/*")) == 3
    seen = shutil.copytree(drawn_set / "Healthy", tmp_path / "seen" / "healthy").parent
    assert_one_line_error(edge("calibrate", "confidence", seen, *options), "not trained on")


def test_photos_that_cannot_do_the_job_change_nothing(small, tmp_path):
    photos(tmp_path / "few", "healthy", range(100, 103))
    with pytest.raises(TeascoutError, match="calibrate confidence"):
        adapted(Bundle.load(small), tmp_path / "few")
    photos(tmp_path / "few", "赤 rust", range(110, 113))
    with pytest.raises(TeascoutError, match="add some"):
        recalibrated(Bundle.load(small), [tmp_path / "few"], None, None)
