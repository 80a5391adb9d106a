"""Floors under the starter's figures, on validation photos. The model card has the figures themselves."""

import json

import pytest

from benchmarks.accuracy import scores
from tests.support.processes import edge


@pytest.mark.parametrize(("name", "found", "false"), [("canopy", 0.6, 1.0), ("sideview", 0.1, 1.5)])
def test_it_finds_the_damage_on_bushes_that_it_has_not_seen(data, tmp_path, name, found, false):
    done = edge("evaluate", "starter", data / name, "--split", "val", "--json", "--no-robustness", cwd=tmp_path)
    spots = json.loads(done.stdout)["spots"]
    assert spots["found"] >= found
    assert spots["false_a_picture"] <= false


def test_it_names_its_own_close_ups_and_flags_those_of_another_farm(data):
    assert scores(data / "bush", "val", [])["macro-F1"] >= 0.85
    assert scores(data / "tddet", "val", [])["sick flagged"] >= 0.8
