from collections import Counter

import cv2
import numpy as np
import pytest
import simplejpeg

from edge.capture.frames import Moment
from edge.clock import Clock
from edge.findings.looks import Look
from edge.findings.motion import Motion, Sketch
from edge.findings.survey import Survey
from edge.position.fixes import Position
from engine import Diagnoser
from engine.images.pictures import Picture
from tests.support.spotter import LABEL, canopy_with

LESIONS = [(700, 100), (1300, 250), (1750, 180), (2100, 60)]
TILES = (3, 2)


@pytest.fixture(scope="module")
def look_at(spotter):
    with Diagnoser(spotter) as diagnoser:

        def look_at(frame, number, position=None, tiles=TILES):
            picture = Picture.from_frame(np.ascontiguousarray(frame))
            diagnosis, maps = diagnoser.examine(diagnoser.prepare(picture, tiles))
            moment = Moment("test", number, None, number / 10, position)
            return Look(moment, picture, (0, 0), diagnosis.tiles, maps)

        yield look_at


@pytest.fixture
def survey_of(look_at):
    def survey_of(frames, survey=None, position_at=lambda number: None):
        survey = survey or Survey("patrol", "test", Clock())
        records = [r for n, frame in enumerate(frames) for r in survey.see(look_at(frame, n, position_at(n)))]
        return records + survey.rest()

    return survey_of


def findings(records):
    return [record for record in records if record.topic == "finding" and not record.revision]


def views(records):
    counts = Counter()
    for record in records:
        for counted in record.fields["views"] if record.topic == "coverage" else ():
            counts[counted["status"]] += counted["count"]
    return counts


def pan(lefts, lesions=LESIONS, shake=0):
    strip, rng = canopy_with(lesions, 2880, 400), np.random.default_rng(0)
    for left in lefts:
        x, y = rng.integers(-shake, shake + 1, 2)
        yield strip[20 + y : 380 + y, 20 + left + x : 660 + left + x]


@pytest.mark.parametrize(
    "lefts",
    [
        range(0, 2101, 15),
        range(0, 2101, 60),
        range(0, 2101, 210),
        range(2100, -1, -60),
        [*range(0, 900, 60), *[900] * 120, *range(900, 2101, 60)],
        [*range(0, 1500, 60), *range(1500, 600, -60), *range(600, 2101, 60)],
    ],
    ids=["slow", "usual", "fast", "the other way", "a stop", "backing up"],
)
def test_each_spot_and_each_view_counts_once_however_the_camera_moves(survey_of, lefts):
    records = survey_of(pan(lefts, shake=8))
    found = []
    for finding in findings(records):
        x, y, width, height = finding.fields["box"]
        found.append((20 + lefts[finding.moment.index] + x + width / 2, 20 + y + height / 2))
        assert (finding.fields["status"], finding.fields["label"]) == ("diseased", LABEL)
        assert finding.fields["looks"] >= 2
    assert np.array(sorted(found)) == pytest.approx(np.array(LESIONS), abs=45)
    assert views(records).total() == 26  # 2,740 px in columns of 213, in two rows


def test_a_second_pass_along_the_row_has_ids_of_its_own(survey_of):
    strip = cv2.resize(canopy_with([(400, 100)], 2880, 400), (5760, 400))
    lefts = [*range(0, 5000, 200), *range(5000, -1, -200)]
    records = survey_of(strip[:360, left : left + 640] for left in lefts)
    ids = [record.id for record in records if not record.revision]
    ids += [view["id"] for record in records for view in record.fields.get("damaged", ())]
    assert (len(findings(records)), len(set(ids))) == (2, len(ids))


def test_findings_and_damaged_views_name_each_other(survey_of):
    records = survey_of(pan(range(0, 2101, 60)))
    damaged = {view["id"]: view for r in records if r.topic == "coverage" for view in r.fields["damaged"]}
    assert len(damaged) == views(records)["diseased"]
    for finding in findings(records):
        (view,) = finding.fields["views"]
        assert finding.id in damaged[view]["findings"]


@pytest.mark.parametrize("centre", [(197, 90), (246, 90), (221, 180), (630, 350)])
def test_a_lesion_on_a_tile_border_is_found_once(survey_of, centre):
    assert len(findings(survey_of([canopy_with([centre])] * 15))) == 1


def test_a_spot_that_few_looks_see_is_no_finding(survey_of):
    clean, spotted = canopy_with([]), canopy_with([(300, 100)])
    records = survey_of([spotted if number % 5 == 0 else clean for number in range(40)])
    assert (findings(records), views(records)) == ([], {"healthy": 6})


def test_the_sharpest_look_becomes_the_evidence(survey_of):
    sharp = canopy_with([(300, 100)])
    soft = cv2.GaussianBlur(sharp, (0, 0), 2)
    first, better = (r for r in survey_of([soft] * 20 + [sharp] + [soft] * 5) if r.topic == "finding")
    assert (better.id, first.revision, better.revision, better.moment.index) == (first.id, 0, 1, 20)
    x, y, width, height = better.fields["crop"]
    evidence = simplejpeg.decode_jpeg(better.picture, "BGR")
    assert cv2.absdiff(evidence, sharp[y : y + height, x : x + width]).mean() < 4


def test_a_parked_robot_counts_nothing_again_after_someone_walks_by(survey_of):
    bush = canopy_with([(300, 100)])
    passing = [canopy_with([], seed=seed) for seed in (7, 8)]
    records = survey_of([bush] * 70 + passing[:1] * 3 + [bush // 20] * 5 + [bush] * 70)
    assert (len(findings(records)), views(records)["diseased"] >= 1) == (1, True)
    assert views(records).total() - views(records)["unusable"] <= 12


def test_a_cut_to_other_ground_is_counted(survey_of):
    records = survey_of([canopy_with([(300, 100)], seed=seed) for seed in (1, 7) for _ in range(15)])
    assert (len(findings(records)), views(records).total()) == (2, 12)


def test_ground_that_passes_in_the_dark_is_recorded_as_poorly_seen(survey_of):
    dark = [np.zeros((360, 640, 3), np.uint8)] * 30
    assert views(survey_of(dark)) == {"unusable": 6}
    assert views(survey_of(dark, position_at=lambda n: Position(26.75 + n * 5e-6, 94.2))) == {"unusable": 24}


def test_coverage_is_split_by_place(survey_of):
    records = survey_of(pan(range(0, 2101, 60)), position_at=lambda n: Position(26.75 + n * 1e-5, 94.2))
    places = [record.moment.position for record in records if record.topic == "coverage"]
    assert len(places) >= 5
    assert [place.lat for place in places] == sorted(place.lat for place in places)


@pytest.mark.parametrize("pans", [False, True])
def test_a_fixed_camera_reports_a_spot_once_a_period_whatever_the_light(survey_of, pans):
    bush = canopy_with([(300, 100)])
    day = [(bush * light).clip(0, 255).astype(np.uint8) for light in (1, 0.6, 0.02, 1.3) for _ in range(20)]
    records = survey_of(day * 3, Survey("fixed", "test", Clock(), repeat_s=16, pans=pans))
    assert [finding.moment.index // 160 for finding in findings(records)] == [0, 1]
    assert views(records).total() == 12


def test_a_fixed_camera_sees_a_new_spot_and_remembers_old_ones_over_a_restart(survey_of):
    before, after = (Survey("fixed", run, Clock(), repeat_s=3600, pans=False) for run in "ab")
    assert len(findings(survey_of([canopy_with([(100, 100)])] * 60, before))) == 1
    after.recall(before.memory())
    records = survey_of([canopy_with([(100, 100)])] * 60 + [canopy_with([(100, 100), (500, 250)])] * 60, after)
    assert ([finding.fields["box"][0] > 400 for finding in findings(records)], views(records)) == ([True], {})


def test_each_photo_stands_alone(look_at):
    survey, photo = Survey("patrol", "test", Clock()), canopy_with([(221, 100), (560, 280)])
    for tiles, count in ((1, 1), (1, 1), (TILES, 2)):
        records = survey.see_photo(look_at(photo, 0, tiles=tiles))
        assert (len(findings(records)), views(records).total()) == (count, 6 if count == 2 else 1)


def test_motion_is_followed_through_a_roll_and_a_long_step():
    strip = canopy_with([], 2880, 400)
    rolled = cv2.warpAffine(strip, cv2.getRotationMatrix2D((720, 200), 6, 1), (1400, 400))
    motion = Motion(Sketch(strip[20:380, :640]))
    assert motion.follow(Sketch(rolled[20:380, 400:1040]))
    assert motion.offset * (640, 360) == pytest.approx((400, 0), abs=6)
    assert not motion.follow(Sketch(strip[20:380, 2000:2640]))
