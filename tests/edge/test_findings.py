from collections import Counter
from dataclasses import dataclass, field

import cv2
import numpy as np
import pytest
import simplejpeg

from edge.capture.frames import Moment
from edge.clock import Clock
from edge.findings.following import Follower
from edge.findings.observations import Observation
from edge.findings.survey import Survey
from edge.position.fixes import Position
from engine import Diagnoser
from engine.images.pictures import Picture
from tests.support.spotter import LABEL, canopy_with

LESIONS = [(700, 100), (1300, 250), (1750, 180), (2100, 60)]
TILES = (3, 2)


@dataclass
class Outcome:
    records: list = field(default_factory=list)
    diagnoses: list = field(default_factory=list)
    searches: int = 0
    crops: int = 0

    @property
    def findings(self):
        return [record for record in self.records if record.topic == "finding" and not record.revision]

    @property
    def coverage(self):
        return [record for record in self.records if record.topic == "coverage"]

    @property
    def views(self):
        counts = Counter()
        for counted in (counted for record in self.coverage for counted in record.fields["views"]):
            counts[counted["status"]] += counted["count"]
        return counts


@pytest.fixture(scope="module")
def spotting(spotter):
    with Diagnoser(spotter) as diagnoser:
        yield diagnoser


@pytest.fixture
def surveyed(spotting):
    def surveyed(frames, survey=None, mount="moving", position_at=lambda number: None, fps=10):
        survey, follower, outcome = survey or Survey("patrol", "test", Clock()), Follower(mount), Outcome()

        def assess(picture, proposals):
            outcome.crops += len(proposals)
            return spotting.assess(picture, proposals)

        for number, frame in enumerate(frames):
            picture = Picture.from_frame(np.ascontiguousarray(frame))
            moment = Moment("test", number, None, number / fps, position_at(number))
            step = follower.follow(picture, moment.at_s)
            search = spotting.search(picture, TILES) if step.is_search_due else None
            outcome.searches += step.is_search_due
            observation = Observation(moment, picture, picture, (0, 0), step, search, spotting, assess)
            outcome.diagnoses.append(survey.see(observation))
        outcome.records = survey.rest()
        return outcome

    return surveyed


def pan(lefts, lesions=LESIONS, shake=0):
    strip, rng = canopy_with(lesions, 2880, 400), np.random.default_rng(0)
    for left in lefts:
        x, y = rng.integers(-shake, shake + 1, 2)
        yield strip[20 + y : 380 + y, 20 + left + x : 660 + left + x]


def box_centre(finding):
    x, y, width, height = finding.fields["box"]
    return np.array([x + width / 2, y + height / 2])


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
def test_each_spot_and_each_view_counts_once_however_the_camera_moves(surveyed, lefts):
    outcome = surveyed(pan(lefts, shake=8))
    found = [(box_centre(one) + np.array([20 + lefts[one.moment.index], 20])).tolist() for one in outcome.findings]
    assert np.array(sorted(found)) == pytest.approx(np.array(LESIONS), abs=30)
    assert {(one.fields["status"], one.fields["label"]) for one in outcome.findings} == {("diseased", LABEL)}
    assert outcome.views.total() == 26  # 2,740 px in columns of 213, in two rows


def test_a_camera_that_drives_forward_counts_the_ground_as_it_grows(surveyed):
    lesions = [(540, 2500), (740, 2100), (600, 1700), (700, 1300)]
    ground = canopy_with(lesions, 1280, 3600)
    screen = np.float32([(0, 0), (640, 0), (640, 360), (0, 360)])

    def drive(step_px):
        for near in range(3500, 999, -step_px):
            seen = np.float32([(40, near - 800), (1240, near - 800), (940, near), (340, near)])
            yield cv2.warpPerspective(ground, cv2.getPerspectiveTransform(seen, screen), (640, 360))

    slow, fast = surveyed(drive(10)), surveyed(drive(50))
    assert (len(slow.findings), len(fast.findings)) == (4, 4)
    assert (slow.views["diseased"], fast.views["diseased"]) == (4, 4)
    assert fast.views.total() == pytest.approx(slow.views.total(), rel=0.2)
    assert slow.views.total() > 3 * 6


def test_a_camera_that_comes_straight_at_a_bush_finds_each_lesion_once(surveyed):
    bush = canopy_with([(500, 300), (800, 420)], 1280, 720)
    zooms = (cv2.getRotationMatrix2D((640, 360), 0, zoom) for zoom in np.geomspace(0.5, 1.5, 80))
    outcome = surveyed(cv2.warpAffine(bush, zoom, (1280, 720))[180:540, 320:960] for zoom in zooms)
    assert len(outcome.findings) == 2


def test_a_leaf_that_stands_out_of_the_bush_is_one_track_though_it_passes_faster(surveyed):
    shoot = canopy_with([(60, 60)], 120, 120, seed=5, radius=16)

    def frames():
        for number, frame in enumerate(pan(range(0, 1200, 120), lesions=[])):
            wide = cv2.copyMakeBorder(frame, 0, 0, 1000, 1000, cv2.BORDER_CONSTANT)
            wide[100:220, (left := 1800 - 145 * number) : left + 120] = shoot
            yield wide[:, 1000:-1000]

    outcome = surveyed(frames())
    assert len(outcome.findings) == 1
    assert len({spot.track for diagnosis in outcome.diagnoses for spot in diagnosis.spots}) == 1


def test_few_frames_are_searched_and_fewer_classified_but_every_one_has_its_spots(surveyed):
    lefts = range(0, 1000, 7)
    outcome = surveyed(pan(lefts, [(700, 100)]), fps=30)
    assert outcome.searches < len(lefts) / 8
    assert outcome.crops <= 5
    (finding,) = outcome.findings
    for left, diagnosis in zip(lefts, outcome.diagnoses, strict=True):
        if 200 < left < 640:
            (spot,) = diagnosis.spots
            assert spot.box.centre == pytest.approx((680 - left, 80), abs=12)
            assert (spot.track, diagnosis.status) == (finding.fields["track"], "diseased")
        elif left > 720:
            assert (diagnosis.spots, diagnosis.status) == ((), "healthy")


def test_a_second_pass_along_the_row_has_ids_of_its_own(surveyed):
    strip = canopy_with([(800, 100)], 5760, 360)
    lefts = [*range(0, 5000, 200), *range(5000, -1, -200)]
    outcome = surveyed(strip[:, left : left + 640] for left in lefts)
    ids = [record.id for record in outcome.findings + outcome.coverage]
    ids += [view["id"] for record in outcome.coverage for view in record.fields["damaged"]]
    assert (len(outcome.findings), len(set(ids))) == (2, len(ids))


def test_every_damaged_view_has_a_finding_and_coverage_adds_up_their_area(surveyed):
    outcome = surveyed(pan(range(0, 2101, 60)))
    damaged = {view["id"]: view["findings"] for record in outcome.coverage for view in record.fields["damaged"]}
    assert damaged == {finding.fields["views"][0]: [finding.id] for finding in outcome.findings}
    assert len(damaged) == outcome.views["diseased"] == 4
    areas = [finding.fields["area_px"] for finding in outcome.findings]
    assert areas == pytest.approx([np.pi * 30**2] * 4, rel=0.5)
    assert sum(record.fields["damaged_px"] for record in outcome.coverage) == sum(areas)
    assert sum(record.fields["viewed_px"] for record in outcome.coverage) == 26 * 640 * 360 // 6


@pytest.mark.parametrize("centre", [(197, 90), (246, 90), (221, 180), (630, 350)])
def test_a_lesion_on_a_tile_border_is_found_once(surveyed, centre):
    assert len(surveyed([canopy_with([centre])] * 15).findings) == 1


def test_glare_that_shows_from_a_few_angles_is_no_finding(surveyed):
    lefts = range(0, 1500, 20)
    clean, glaring = pan(lefts, []), pan(lefts, [(900, 200)])
    outcome = surveyed(pair[450 < left < 650] for left, *pair in zip(lefts, clean, glaring, strict=True))
    assert any(diagnosis.spots for diagnosis in outcome.diagnoses)
    assert (outcome.findings, set(outcome.views)) == ([], {"healthy"})


def test_a_spot_that_comes_and_goes_is_no_finding(surveyed):
    clean, spotted = canopy_with([]), canopy_with([(300, 100)])
    outcome = surveyed([spotted if number % 5 == 0 else clean for number in range(80)])
    assert (outcome.findings, outcome.views) == ([], {"healthy": 6})


def test_a_sharper_frame_revises_the_evidence(surveyed):
    sharp = canopy_with([(300, 100)])
    soft = cv2.GaussianBlur(sharp, (0, 0), 2)
    first, better = (r for r in surveyed([soft] * 20 + [sharp] * 5 + [soft] * 5).records if r.topic == "finding")
    assert (better.id, first.revision, better.revision, better.moment.index) == (first.id, 0, 1, 20)
    x, y, width, height = better.fields["crop"]
    evidence = simplejpeg.decode_jpeg(better.picture, "BGR")
    assert cv2.absdiff(evidence, sharp[y : y + height, x : x + width]).mean() < 5


def test_the_damage_map_lies_over_the_crop(surveyed):
    (finding,) = surveyed([canopy_with([(40, 300)])] * 15).findings
    x, y, width, height = finding.fields["crop"]
    rows, columns = np.nonzero(np.reshape(finding.fields["damage_map"], (16, 16)) > 50)
    centre = x + (columns.mean() + 0.5) * width / 16, y + (rows.mean() + 0.5) * height / 16
    assert centre == pytest.approx((40, 300), abs=8)


def test_a_parked_robot_counts_nothing_again_after_someone_walks_by(surveyed):
    bush, passing = canopy_with([(300, 100)]), canopy_with([(100, 200)], seed=7)
    outcome = surveyed([bush] * 70 + [passing] * 20 + [bush // 20] * 5 + [bush] * 70)
    assert (len(outcome.findings), outcome.views) == (1, {"diseased": 1, "healthy": 5})


def test_ground_that_cannot_be_followed_adds_nothing(surveyed, caplog):
    gusts = [canopy_with([(100 + 80 * seed, 200)], seed=seed) for seed in range(2, 7)]
    outcome = surveyed([canopy_with([])] * 20 + gusts * 8)
    assert all(diagnosis.spots for diagnosis in outcome.diagnoses[20:])
    assert (outcome.findings, outcome.views) == ([], {"healthy": 6})
    assert caplog.text.count("cannot be followed") == 1


def test_a_jump_back_along_the_row_counts_nothing_twice(surveyed):
    outcome = surveyed(pan([*range(0, 1500, 60), *range(500, 2101, 40)]))
    assert (len(outcome.findings), outcome.views.total()) == (4, 26)


def test_other_ground_after_a_cut_is_counted_once_it_has_been_followed(surveyed):
    outcome = surveyed([canopy_with([(300, 100)], seed=seed) for seed in (1, 7) for _ in range(60)])
    assert (len(outcome.findings), outcome.views.total()) == (2, 12)


def test_ground_that_passes_in_the_dark_is_recorded_as_poorly_seen(surveyed):
    dark = [np.zeros((360, 640, 3), np.uint8)] * 30
    assert surveyed(dark).views == {"unusable": 6}
    assert surveyed(dark, position_at=lambda n: Position(26.75 + n * 5e-6, 94.2)).views == {"unusable": 24}


def test_coverage_is_split_by_place(surveyed):
    outcome = surveyed(pan(range(0, 2101, 60)), position_at=lambda n: Position(26.75 + n * 1e-5, 94.2))
    places = [record.moment.position.lat for record in outcome.coverage]
    assert len(places) >= 5
    assert places == sorted(places)


@pytest.mark.parametrize("mount", ["rigid", "turning"])
def test_a_fixed_camera_reports_a_spot_once_a_period_whatever_the_light(surveyed, mount):
    bush = canopy_with([(300, 100)])
    day = [(bush * light).clip(0, 255).astype(np.uint8) for light in (1, 0.6, 0.02, 1.3) for _ in range(20)]
    outcome = surveyed(day * 3, Survey("fixed", "test", Clock(), repeat_s=16), mount)
    assert [finding.moment.index // 160 for finding in outcome.findings] == [0, 1]
    assert outcome.views.total() == 12


def test_a_fixed_camera_sees_a_new_spot_and_remembers_old_ones_over_a_restart(surveyed):
    before, after = (Survey("fixed", run, Clock(), repeat_s=3600) for run in "ab")
    assert len(surveyed([canopy_with([(100, 100)])] * 60, before, "rigid").findings) == 1
    after.recall(before.memory())
    outcome = surveyed([canopy_with([(100, 100)])] * 60 + [canopy_with([(100, 100), (500, 250)])] * 60, after, "rigid")
    assert ([finding.fields["box"][0] > 400 for finding in outcome.findings], outcome.views) == ([True], {})


def test_each_photo_stands_alone(spotting):
    survey, photo = Survey("patrol", "test", Clock()), Picture.from_frame(canopy_with([(221, 100), (560, 280)]))
    for tiles, views in ((1, 1), (1, 1), (TILES, 6)):
        search = spotting.search(photo, tiles)
        diagnosis = survey.see(Observation.of_photo(Moment("test", 0), search, spotting))
        outcome = Outcome(survey.take_records())
        assert (len(outcome.findings), outcome.views.total()) == (2, views)
        assert diagnosis == spotting.examine(search)


def test_motion_is_followed_through_a_roll_and_a_long_step():
    strip, follower = canopy_with([], 2880, 400), Follower()
    rolled = cv2.warpAffine(strip, cv2.getRotationMatrix2D((520, 200), 6, 1), (1400, 400))
    frames = strip[20:380, :640], rolled[20:380, 400:1040], strip[20:380, 2000:2640]
    first, long, jump = (follower.follow(Picture.from_frame(frame), 0) for frame in frames)
    assert long.motion @ (520, 180, 1) == pytest.approx((120, 180, 1), abs=6)
    assert first.stretch == long.stretch != jump.stretch
