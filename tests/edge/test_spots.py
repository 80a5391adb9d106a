"""Spots as a user meets them, through the real commands."""

import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
import simplejpeg

from benchmarks.patrol import in_pan
from benchmarks.strips import Pan
from edge.demo_patrol import LEAF_PX, LESIONS, drawn_panels
from edge.messages import spot_fields
from engine import Diagnoser
from engine.images.drawing import draw_blighted, draw_canopy
from tests.support.cameras import write_video
from tests.support.office import open_office
from tests.support.processes import (
    assert_one_line_error,
    edge,
    free_endpoint,
    json_lines,
    run_to_end,
    started,
    subscriber,
)
from tests.support.spotter import LABEL, canopy_with
from tests.support.system_parts import need_program

# One is in view only as the pan begins, and one only as it ends.
BLIGHTED = [(130, 500), (900, 200), (1150, 650), (1500, 380), (1700, 390), (2300, 150), (2900, 600), (3700, 300)]


@pytest.fixture(scope="module")
def row():
    return draw_blighted(draw_canopy(3840, 760, 5, LEAF_PX), BLIGHTED, LEAF_PX)


def lesions_under(boxes, lesions):
    """How many of the boxes are on each lesion, by its number. None stands for no lesion."""
    centres = (np.array([x + width / 2, y + height / 2]) for x, y, width, height in boxes)
    distances = (np.linalg.norm(centre - lesions, axis=1) for centre in centres)
    return Counter(int(each.argmin()) if each.min() < 40 else None for each in distances)


def test_a_rough_pan_gives_one_finding_on_each_lesion_and_no_other(row, tmp_path):
    need_program("ffmpeg")
    pan = Pan(lambda _: row, 1, is_rough=True, size=(1280, 720))
    boxes, views = in_pan(pan, tmp_path / "row.mp4", [])
    assert lesions_under(boxes, BLIGHTED) == dict.fromkeys(range(len(BLIGHTED)), 1)
    assert views == 3 * 8


def test_the_starter_finds_the_lesions_that_the_demo_draws_and_nothing_else(diagnoser):
    clean, spotted = drawn_panels()
    assert diagnoser.diagnose(np.hstack(clean[:2])).status == "healthy"
    for number, panel in enumerate(spotted):
        lesions, frame = LESIONS[number % len(LESIONS)], np.hstack([panel, clean[(number + 1) % len(clean)]])
        boxes = [spot.box for spot in diagnoser.diagnose(frame).spots]
        assert lesions_under(boxes, lesions) == dict.fromkeys(range(len(lesions)), 1)


def test_the_same_pixels_give_the_same_spots_as_a_call_a_file_a_first_frame_and_an_upload(row, diagnoser, tmp_path):
    video = write_video(tmp_path / "row.avi", row[:720, 640:1920], 3)
    pixels = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG).read()[1]
    cv2.imwrite(str(photo := tmp_path / "first.png"), pixels)
    called = [spot_fields(spot) for spot in diagnoser.diagnose(pixels).spots]
    assert len(called) >= 2
    assert json_lines(edge("diagnose", "--json", photo).stdout)[0]["spots"] == called
    assert run_to_end(photo)[0]["diagnosis"][0]["spots"] == called
    followed = run_to_end(video)[0]["diagnosis"][0]["spots"]
    assert [spot | {"track": None} for spot in followed] == called
    assert len({spot["track"] for spot in followed} - {None}) == len(called)
    with open_office(tmp_path / "office") as office:
        uploaded = office.client.post("/api/photos", content=photo.read_bytes()).json()["spots"]
    assert [{key: spot[key] for key in called[0]} for spot in uploaded] == called


def test_a_finding_has_the_track_of_its_spots_and_boxes_are_in_the_whole_frame(spotter, tmp_path):
    video = write_video(tmp_path / "row.avi", canopy_with([(300, 200)]), 12)
    messages, _, _ = run_to_end(video, "--model", spotter, "--set", "roi=100,40,500,300")
    (finding,) = messages["finding"]
    assert finding["candidates"][0]["label"] == LABEL
    for message in (*messages["diagnosis"], *messages["preview"], finding | {"spots": [finding]}):
        (spot,) = message["spots"]
        assert lesions_under([spot["box"]], [(300 + 7 * message["frame"], 200)]) == {0: 1}
        assert (spot["track"], spot["label"], spot["area_px"] > 0) == (finding["track"], LABEL, True)


def likeness(saved, drawn, plain):
    """Under 1 if `saved` is nearer to `drawn` than to `plain`, where those two differ."""
    is_drawn = (drawn != plain).any(2)
    return cv2.absdiff(saved, drawn)[is_drawn].mean() / cv2.absdiff(saved, plain)[is_drawn].mean()


def test_the_preview_has_its_spots_drawn_on(spotter, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "bush.png"), bush := canopy_with([(300, 200)], 480, 270))
    endpoint = free_endpoint()
    with (
        started("run", "--camera", photo, "--model", spotter, "--bind", endpoint, "--wait-subscribers", 1),
        subscriber(endpoint) as sub,
    ):
        jpeg = next(parts[2] for parts in iter(sub.recv_multipart, None) if parts[0] == b"preview")
    with Diagnoser(spotter) as diagnoser:
        assert likeness(simplejpeg.decode_jpeg(jpeg, "BGR"), diagnoser.diagnose(bush).draw(bush), bush) < 0.5


def test_diagnose_saves_each_photo_under_its_own_name_and_never_over_an_original(spotter, tmp_path):
    bush = canopy_with([(300, 200)])
    for name in ("leaf.png", "leaf.jpg", "more/LEAF.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), bush)
    before = (tmp_path / "leaf.jpg").read_bytes()
    for _ in range(2):
        done = edge("diagnose", tmp_path, "--model", spotter, "--save", tmp_path)
        assert (done.returncode, done.stdout.count("1 spot ")) == (0, 3)
    saved = sorted(tmp_path.glob("*.spots.jpg"))
    assert [path.name for path in saved] == ["LEAF-3.spots.jpg", "leaf-2.spots.jpg", "leaf.spots.jpg"]
    assert (tmp_path / "leaf.jpg").read_bytes() == before
    with Diagnoser(spotter) as diagnoser:
        assert likeness(cv2.imread(str(saved[0])), diagnoser.diagnose(bush).draw(bush), bush) < 0.5
    assert_one_line_error(edge("diagnose", tmp_path, "--save", tmp_path / "leaf.jpg"), "another --save")


def frames_of(video):
    capture = cv2.VideoCapture(str(video))
    return [capture.retrieve()[1] for _ in iter(capture.grab, False)], capture.get(cv2.CAP_PROP_FPS)


def test_run_saves_every_frame_with_its_spots(patrol, spotter, tmp_path):
    saved = tmp_path / "new" / "seen.mp4"
    assert run_to_end(patrol, "--model", spotter, "--save", saved)[2] == 0
    (plain, rate), (drawn, saved_rate) = frames_of(patrol), frames_of(saved)
    assert (len(drawn), saved_rate) == (len(plain), rate)
    with Diagnoser(spotter) as diagnoser:
        assert likeness(drawn[0], diagnoser.diagnose(plain[0]).draw(plain[0]), plain[0]) < 0.5


def test_run_saves_photos_of_any_shape_in_one_video(photos, spotter, tmp_path):
    cv2.imwrite(str(photos / "IMG_9.jpg"), canopy_with([(300, 200)], 642, 362)[1:, 1:])
    assert run_to_end(photos, "--model", spotter, "--save", tmp_path / "seen.mp4")[2] == 0
    assert [frame.shape for frame in frames_of(tmp_path / "seen.mp4")[0]] == [(480, 480, 3)] * 6


def test_run_does_not_save_over_its_own_video_or_as_another_kind_of_file(patrol, tmp_path):
    before, run = shutil.copy(patrol, tmp_path / "before"), ("run", "--camera", patrol, "--bind", free_endpoint())
    assert_one_line_error(edge(*run, "--save", patrol), "being read")
    assert_one_line_error(edge(*run, "--save", before), "ends in .mp4")
    assert patrol.read_bytes() == before.read_bytes()
