import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from calibrate.evaluation.corruptions import CORRUPTIONS
from calibrate.evaluation.metrics import TOO_FEW, Scoring
from calibrate.evaluation.page import render_page, summary_lines
from calibrate.evaluation.report import evaluate_bundle
from calibrate.evaluation.selection import select_photos
from engine.datasets.grouping import file_digest
from engine.diagnoser import Diagnoser
from engine.errors import DataError
from engine.preprocessing.inputs import LEAF_CONTEXT, PHOTO_CONTEXT
from tests.support.files import leaves, save
from tests.support.processes import edge, json_lines
from tests.support.spotter import LABEL, canopy_with, spotter

MARKUP = "<img src=x onerror=alert(1)> 茶"


def scoring(truth, answers, groups):
    return Scoring("ab", np.array(truth), np.array(answers), np.eye(2)[answers], groups)


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(40) % 3
    probabilities = (rng.random((40, 3)) + 0.4 * np.eye(3)[truth]).round(1)  # with ties
    scored = Scoring("abc", truth, answers := probabilities.argmax(1), probabilities, range(40))
    classes, means = scored.by_class()
    expected = [*metrics.precision_recall_fscore_support(truth, answers, zero_division=0)[:3]]
    expected.append([metrics.roc_auc_score(truth == label, probabilities[:, label]) for label in range(3)])
    for name, values in zip(("precision", "recall", "f1", "auc"), expected, strict=True):
        assert [own[name]["value"] for own in classes.values()] == pytest.approx(values, abs=1e-4)
        assert means[name]["value"] == pytest.approx(np.mean(values), abs=1e-4)
    assert metrics.auc(*np.transpose(classes["a"]["roc"])) == pytest.approx(expected[3][0], abs=1e-3)
    assert scored.confusion() == metrics.confusion_matrix(truth, answers).tolist()


def test_bursts_do_not_narrow_an_interval():
    truth, answers, groups = [0, 1] * 20, [0, 1] * 15 + [1, 0] * 5, list(range(40))
    single, bursts, as_if_apart = (
        scored.share(scored.truth == scored.answers)["interval"]
        for scored in (
            scoring(truth, answers, groups),
            scoring(truth * 10, answers * 10, groups * 10),
            scoring(truth * 10, answers * 10, range(400)),
        )
    )
    assert single == bursts == pytest.approx([0.75 - 0.134, 0.75 + 0.134], abs=0.03)
    assert np.ptp(as_if_apart) < 0.4 * np.ptp(bursts)


def test_one_shoot_has_no_interval_and_a_perfect_score_has_a_wide_one():
    truth = [0] * 10 + [1] * 10
    classes, means = scoring(truth, truth, [*range(10), *[10] * 10]).by_class()
    assert classes["a"]["recall"] == {"value": 1, "interval": [pytest.approx(0.722, abs=1e-3), 1]}
    assert classes["b"]["recall"]["interval"] == means["f1"]["interval"] == TOO_FEW


def test_photos_that_the_bundle_has_seen_are_left_out_or_named(starter, tmp_path):
    paths = [save(tmp_path / "healthy" / f"{seed}.jpg", leaves(seed)) for seed in range(4)]
    paths.append(save(tmp_path / "healthy" / "mirrored.jpg", leaves(0)[:, ::-1]))

    def having_seen(count):
        training = {"digests": {"train": " ".join(map(file_digest, paths[:count]))}}
        return replace(starter, classifier=replace(starter.classifier, training=training))

    assert [sample.path for sample in select_photos(having_seen(2), [tmp_path], None).samples] == paths[2:4]
    assert "of the bursts" in select_photos(having_seen(4), [tmp_path], None).notes[0]
    assert "trained on 2 of these" in select_photos(having_seen(2), [tmp_path], "all").notes[0]
    assert "does not record" in select_photos(having_seen(0), [tmp_path], None).notes[0]
    with pytest.raises(DataError, match="made from all of these"):
        select_photos(having_seen(5), [tmp_path], None)


def test_the_report_agrees_with_the_node_and_stands_alone(tmp_path):
    data = tmp_path / "data"
    for seed in range(6):
        save(data / "test" / ("Healthy", MARKUP)[seed % 2] / f"{seed}.jpg", leaves(seed, 300) // (1 + 40 * (seed == 0)))
    save(data / "train" / "healthy" / "9.jpg", leaves(9))
    (data / "test" / "Healthy" / "cut.jpg").write_bytes(b"\xff\xd8")
    done = edge("evaluate", "starter", data, cwd=tmp_path)
    assert (done.returncode, "cut.jpg" in done.stderr, "too few groups" in done.stdout) == (1, True, True)
    report, page = (
        json.loads((tmp_path / "starter.report.json").read_bytes()),
        (tmp_path / "starter.report.html").read_text("utf-8"),
    )
    said = json_lines(edge("diagnose", "--json", data / "test").stdout)
    assert report["statuses"] == {
        status: [one["status"] for one in said].count(status) for status in {one["status"] for one in said}
    }
    assert (report["photos"], report["statuses"]["unusable"], report["classes"][MARKUP]["recall"]["value"]) == (6, 1, 0)
    assert len(report["robustness"]) == 9
    assert page.count("data:image/jpeg") == len(report["mistakes"]) >= 3
    assert MARKUP not in page
    assert "&lt;img src=x" in page
    assert not re.search(r'<script|<link|(src|href)="(?!data:)', page)


@pytest.fixture(scope="module")
def spotting():
    return spotter()


def evaluated(bundle, folder, corruptions=()):
    with Diagnoser(bundle, "cpu") as diagnoser:
        chosen = {name: CORRUPTIONS[name] for name in corruptions}
        return evaluate_bundle(diagnoser, select_photos(bundle, [folder], None), chosen)


def write_boxed(folder, label):
    """Two boxes, of which one has two spots and one none; a spot on a minor leaf; and two spots on nothing."""
    save(folder / "val" / "a.png", canopy_with([(100, 90), (220, 90), (500, 90), (500, 270)]))
    save(folder / "val" / "b.png", canopy_with([(300, 200)], seed=2))
    boxes = [f"{label},0.25,0.25,0.3,0.2", f"{label},0.25,0.75,0.1,0.2", "minor,0.78,0.25,0.1,0.2"]
    rows = ["path,label,cx,cy,w,h", *(f"val/a.png,{box}" for box in boxes), "val/b.png,dead,0.9,0.9,0.1,0.1"]
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


def test_boxed_pictures_alone_are_scored_by_their_spots(spotting, tmp_path):
    report, pictures = evaluated(spotting, write_boxed(tmp_path, "damage"), ["occlusion, 25% of the view"])
    rates = {"found": 0.5, "false_a_picture": 1, "doubtful_a_picture": 0.5, "doubled": 1}
    assert report["spots"] == report["robustness"][0]["spots"] == {"pictures": 2, "boxes": 2} | rates
    assert report["robustness"][1]["spots"] != report["spots"]
    assert (report["photos"], report["accuracy"]["value"], report["classes"]) == (0, None, {})
    assert not any("no class" in note for note in report["notes"])
    assert re.search(r"boxes found +0.500", "\n".join(summary_lines(report)))
    page = render_page(json.loads(json.dumps(report, allow_nan=False)), pictures)
    assert ("Boxes found<b>0.500" in page, "Confusion matrix" in page) == (True, False)


def test_a_box_that_names_a_disease_takes_the_verdict_of_its_own_spot(spotting, tmp_path):
    report, _ = evaluated(spotting, write_boxed(tmp_path, LABEL))
    assert (report["photos"], report["statuses"]) == (2, {"diseased": 1, "healthy": 1})
    assert report["accuracy"]["value"] == report["verdict_accuracy"]["value"] == report["spots"]["found"] == 0.5


@pytest.mark.parametrize(("context", "accuracy"), [(LEAF_CONTEXT, 1), (PHOTO_CONTEXT, 0.5)])
def test_a_classifier_is_scored_on_what_it_was_trained_on(spotting, tmp_path, context, accuracy):
    """The lesion fills the node's crop, and is lost in the whole photo."""
    save(tmp_path / "test" / LABEL / "a.png", canopy_with([(200, 180)], radius=20))
    save(tmp_path / "test" / "healthy" / "b.png", canopy_with([], seed=2))
    way = replace(spotting.classifier.preprocessing, context=context)
    bundle = spotting.naming_with(replace(spotting.classifier, preprocessing=way), spotting.names_head)
    report, _ = evaluated(bundle, tmp_path)
    assert (report["accuracy"]["value"], report["verdict_accuracy"]["value"], "spots" in report) == (accuracy, 1, False)
    assert report["cost"]["detector"]["macs"] == (960 * 544 + 320 * 192) * (3 + 3 / 64)
