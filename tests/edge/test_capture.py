import os
import threading
import time
from contextlib import closing
from itertools import islice, pairwise

import pytest

from edge.capture import live
from edge.capture.containers import is_cut_short
from edge.capture.frames import SourceError
from edge.capture.live import LiveCamera, list_cameras, stream_name
from edge.capture.photos import Photos
from edge.capture.video import Video
from edge.pipeline import Pipeline
from engine.pictures import read_picture
from tests.support.cameras import http_camera, write_video


def test_a_slow_reader_gets_the_newest_frame_and_none_twice(canopy):
    with http_camera(canopy) as port:
        camera = LiveCamera(f"http://127.0.0.1:{port}/")
        taken = []
        with closing(camera.frames(threading.Event())) as frames:
            for pending in islice(frames, 24):
                taken.append(pending().index)
                time.sleep(0.3 if len(taken) < 4 else 0)
    steps = [later - earlier for earlier, later in pairwise(taken)]
    assert min(steps) >= 1
    assert min(steps[:3]) > 2
    assert camera.dropped >= sum(steps) - len(steps)


def test_a_camera_that_hangs_is_noticed(canopy, monkeypatch):
    monkeypatch.setattr(live, "SILENCE_S", 0.5)
    with http_camera(canopy, frames=60, then_hang=True) as port, pytest.raises(SourceError, match="connection"):
        list(LiveCamera(f"http://127.0.0.1:{port}/").frames(threading.Event()))


def test_cameras_are_listed_without_their_metadata_devices(tmp_path):
    for number, name, index in ((10, "Row camera", 0), (2, "HD Webcam", 0), (3, "HD Webcam", 1)):
        (device := tmp_path / f"video{number}").mkdir()
        (device / "name").write_text(f"{name}\n")
        (device / "index").write_text(f"{index}\n")
    assert list_cameras(tmp_path) == ["2 (HD Webcam)", "10 (Row camera)"]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("RTSP://admin:se@cret@camera.test:554/stream", "rtsp://camera.test:554"),
        ("rtsp://camera.test/user=admin&password=secret", "rtsp://camera.test"),
        ("rtsp://admin:se/cret@camera.test/", "rtsp://"),
        ("http://camera.test?password=se@cret", "http://"),
    ],
)
def test_a_streams_name_holds_no_password(url, name):
    assert stream_name(url) == name


def test_reading_runs_ahead_of_the_network_but_not_far(photos, diagnoser):
    read = []
    source = Photos([photos] * 10, lambda path: read.append(path) or read_picture(path))
    with closing(Pipeline(source, diagnoser, "auto").results(threading.Event())) as results:
        assert next(filter(None, results)).frame.index == 0
        time.sleep(0.5)
        assert 2 <= len(read) <= 5


@pytest.mark.parametrize(("name", "codec"), [("row.avi", "MJPG"), ("row.mp4", "mp4v"), ("row.mkv", "mp4v")])
def test_a_video_is_cut_short_only_when_bytes_are_missing(tmp_path, canopy, name, codec):
    video = write_video(tmp_path / name, canopy, 5, codec)
    whole = video.read_bytes()
    for content, cut in ((whole, False), (whole + b"a phone's own trailer", False), (whole[:-9], True), (b"", False)):
        video.write_bytes(content)
        assert is_cut_short(video) == cut


def test_a_video_whose_name_opencv_cannot_take_is_refused(tmp_path, canopy):
    video = write_video(tmp_path / "row.avi", canopy, 1).rename(tmp_path / os.fsdecode(b"\xe9.avi"))
    with pytest.raises(SourceError, match="rename it"):
        next(Video(video).frames(threading.Event()))
