import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from calibrate.evaluation.metrics import TOO_FEW, Scoring
from calibrate.evaluation.selection import select_photos
from engine.datasets.grouping import file_digest
from engine.errors import DataError
from tests.support.files import leaves, save
from tests.support.processes import edge, json_lines

MARKUP = "<img src=x onerror=alert(1)> 茶"


def scoring(truth, answers, groups):
    return Scoring("ab", np.array(truth), np.array(answers), np.eye(2)[answers], groups)


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(40) % 3
    chances = (rng.random((40, 3)) + 0.4 * np.eye(3)[truth]).round(1)  # with ties
    scored = Scoring("abc", truth, answers := chances.argmax(1), chances, range(40))
    classes, means = scored.by_class()
    expected = [*metrics.precision_recall_fscore_support(truth, answers, zero_division=0)[:3]]
    expected.append([metrics.roc_auc_score(truth == label, chances[:, label]) for label in range(3)])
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
        return replace(starter, training={"digests": {"train": " ".join(map(file_digest, paths[:count]))}})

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
