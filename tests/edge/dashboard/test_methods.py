"""Spots and their areas, and the break between them and the records of nodes that judged tiles."""

import csv
import json

import cv2
import pytest

from edge.dashboard.alerts import update_alerts
from edge.dashboard.records import read_record
from edge.messages import spot_fields
from engine import Diagnoser
from tests.support.office import days_ago, open_office, stretch
from tests.support.records import by_tiles, coverage, finding, id_of
from tests.support.spotter import canopy_with

RUST = "leaf_rust"


def table(office, name):
    return list(csv.DictReader(office.client.get(f"/api/export/{name}.csv").content.decode("utf-8-sig").splitlines()))


def alerts(office):
    update_alerts(office.store)
    return sorted((one["block_name"], one["method"], one["state"]) for one in office.get("alerts"))


def test_a_findings_area_track_and_guesses_are_kept_shown_and_exported(office):
    guesses = [{"label": "තේ", "probability": 0.52}, {"label": RUST, "probability": 0.3}]
    new, (old,) = finding(status="unknown", label=None, candidates=guesses), by_tiles([finding()])
    office.add(new, old)
    names = "method", "area_px", "track", "candidates"
    stored = [[office.get(f"findings/{id_of(one)}")[name] for name in names] for one in (new, old)]
    assert stored == [["spots", 1480, 17, guesses], ["tiles", None, None, []]]
    first, second = ([row[name] for name in names] for row in table(office, "findings"))
    assert (first[:3], json.loads(first[3]), second) == (["spots", "1480", "17"], guesses, ["tiles", "", "", ""])
    page = office.client.get("/review").text
    assert "Guesses: තේ 52%, leaf rust 30%" in page
    assert page.count('viewBox="0 0 600 600"><rect x="5" y="5" width="90" height="90"') == 1


def test_an_upload_gives_the_spots_that_a_call_does_and_stores_a_finding_for_each(tmp_path, spotter):
    photo = canopy_with([(150, 100), (480, 260)])
    with Diagnoser(spotter) as diagnoser, open_office(tmp_path, model=spotter) as office:
        upload = office.client.post("/api/photos", content=cv2.imencode(".png", photo)[1].tobytes()).json()
        assert upload["spots"] == [spot_fields(spot) for spot in diagnoser.diagnose(photo).spots]
        assert (len(upload["spots"]), upload["width"], upload["height"], upload["jpeg"]) == (2, 640, 360, None)
        assert [one["method"] for one in office.get("findings")] == ["spots"] * 2
        assert office.get("blocks", kind="upload")["estate"]["damaged_area"] == pytest.approx(0.025, rel=0.5)


def test_the_damaged_area_is_a_share_of_all_that_was_viewed_and_is_exported_once(office):
    office.draw("A")
    office.add(*stretch(0, 9, [RUST], damaged_px=30, viewed_px=1000), *stretch(0, 9, damaged_px=0, viewed_px=2000))
    office.add(*stretch(0, 9, [RUST], damaged_px=None, viewed_px=500))
    assert office.blocks()["A"]["now"]["damaged_area"] == 0.01
    assert office.blocks(label=RUST)["A"]["now"]["damaged_area"] is None
    assert "1.00% of area damaged" in office.client.get("/").text
    assert table(office, "blocks")[0]["damaged_area"] == "0.01"
    rows = table(office, "coverage")
    assert [sum(int(row[name] or 0) for row in rows) for name in ("damaged_px", "viewed_px")] == [30, 3500]


@pytest.mark.parametrize(
    "parcel", [finding(area_px=-1), finding(track="7"), finding(candidates=[{"label": "a"}]), coverage(viewed_px=-1)]
)
def test_a_malformed_spot_or_area_is_rejected(parcel):
    assert read_record(parcel.topic.encode(), parcel.body, b"").answer == "rejected"


def test_no_figure_adds_up_or_compares_the_two_methods(office):
    office.draw("Upgraded", "Both", "Behind")
    office.send("PATCH", "estate", min_views=10)
    for block in range(3):
        office.add(*by_tiles(stretch(block, 19, [RUST], time=days_ago(8))))
    office.add(*stretch(0, 10, [RUST] * 20), *stretch(1, 18, [RUST] * 2))
    office.add(*by_tiles(stretch(1, 99, [None])), *by_tiles(stretch(2, 2, [RUST] * 18)))  # delivered after the upgrade
    blocks, estate = office.blocks(), office.get("blocks")["estate"]
    assert [(name, row["now"]["method"], bool(row["change"])) for name, row in blocks.items()] == [
        ("Upgraded", "spots", False),
        ("Both", "spots", False),
        ("Behind", "tiles", True),
    ]
    both = blocks["Both"]
    assert (both["now"]["raw"]["views"], both["now"]["views_left_out"], both["diseases"]) == (20, 100, {RUST: 2})
    assert (estate["raw"]["damaged"], estate["raw"]["views"], estate["views_left_out"]) == (22, 50, 120)
    assert [(row["method"], row["method_before"], bool(row["change"])) for row in table(office, "blocks")] == [
        *[("spots", "tiles", False)] * 2,
        ("tiles", "tiles", True),
    ]


def test_a_trend_marks_the_break_and_draws_no_line_across_it(office):
    for day, as_sent in ((2, by_tiles), (9, by_tiles), (16, by_tiles), (18, list), (23, list), (24, by_tiles)):
        office.add(*as_sent(stretch(0, 99, [RUST], time=f"2026-11-{day:02}T08:00:00Z")))
    trend = office.get("trend", until="2026-11-29", weeks=4)
    weeks = [(figure["method"], figure["raw"]["views"]) for figure in trend["series"][""]]
    assert (trend["method_change"], weeks) == ("2026-11-18", [("tiles", 100)] * 2 + [("spots", 100)] * 2)
    chart = office.client.get(f"/trends?until=2026-11-29&label={RUST}").text.partition('class="legend"')[0]
    assert (chart.count('<line class="reviewed"'), chart.count('<line class="break"')) == (2, 1)
    assert office.get("trend", until="2026-11-15")["method_change"] is None


def test_an_alert_of_tiles_runs_its_course_and_none_is_raised_once_spots_have_come(office):
    office.draw("A", "B")
    office.send("PUT", "thresholds", percent=10, min_count=1)
    office.add(*by_tiles(stretch(0, 5, [RUST])))
    assert alerts(office) == [("A", "tiles", "raised")]
    office.send("POST", f"alerts/{office.get('alerts')[0]['id']}/acknowledge")
    office.add(*stretch(None, 5), *by_tiles(stretch(1, 5, [RUST])))
    assert alerts(office) == [("A", "tiles", "acknowledged")]
    office.add(*stretch(0, 5, [RUST]))
    assert alerts(office) == [("A", "spots", "raised")]
