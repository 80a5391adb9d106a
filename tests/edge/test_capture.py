import os
import signal
import threading
import time
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from itertools import islice, pairwise

import cv2
import numpy as np
import pytest
import zmq

from edge.capture import live
from edge.capture.containers import is_cut_short
from edge.capture.devices import Device, list_cameras, stream_name
from edge.capture.frames import SourceError
from edge.capture.framing import Framing
from edge.capture.live import LiveCamera
from edge.capture.photos import Photos
from edge.capture.recorder import Recorder
from edge.capture.robot import Robot, RobotCamera
from edge.capture.video import Video
from edge.link.keys import Keys
from edge.pipeline import Pipeline
from engine.images.pictures import PictureError, read_picture
from tests.support.cameras import http_camera, write_video
from tests.support.processes import free_endpoint, wait_until
from tests.support.system_parts import rtsp_camera


def camera_at(url, **options):
    return LiveCamera("test", Device(url), **options)


@contextmanager
def read_aside(camera):
    """Gives the moments of the frames so far."""
    moments, stop = [], threading.Event()
    thread = threading.Thread(target=lambda: moments.extend(pending().moment for pending in camera.frames(stop)))
    thread.start()
    try:
        yield moments
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setattr(live, "SILENCE_S", 1.5)
    monkeypatch.setattr(live, "LONGEST_RETRY_S", 0.5)
    return int(free_endpoint().rpartition(":")[2])


def test_a_slow_reader_gets_the_newest_frame_and_none_twice(canopy):
    with http_camera(canopy) as port:
        camera = camera_at(f"http://127.0.0.1:{port}/")
        taken = []
        with closing(camera.frames(threading.Event())) as frames:
            for pending in islice(frames, 24):
                taken.append(pending().moment.index)
                time.sleep(0.3 if len(taken) < 4 else 0)
    steps = [later - earlier for earlier, later in pairwise(taken)]
    assert min(steps) >= 1
    assert min(steps[:3]) > 2
    assert camera.dropped >= sum(steps) - len(steps)


def test_a_camera_that_is_absent_then_hangs_then_freezes_is_reopened_each_time(canopy, port):
    camera = camera_at(f"http://127.0.0.1:{port}/", frozen_after_s=0.5)
    with read_aside(camera) as moments:
        wait_until(lambda: camera.state == "absent")
        with http_camera(canopy, frames=60, then_hang=True, port=port):
            wait_until(lambda: moments and camera.state == "lost")
        with http_camera(255 - canopy, frozen=True, port=port):
            wait_until(lambda: camera.state == "frozen")
            seen, reopened = len(moments), camera.reopened
            wait_until(lambda: camera.reopened > reopened + 1)
            assert len(moments) == seen
        with http_camera(canopy, port=port):
            wait_until(lambda: len(moments) > seen and camera.state == "ok")
    assert all(earlier.index < later.index for earlier, later in pairwise(moments))


def test_an_rtsp_server_that_stalls_or_is_killed_is_followed_again(port):
    camera = camera_at(f"rtsp://127.0.0.1:{port}/row")
    with read_aside(camera):
        with rtsp_camera(port) as server:
            wait_until(lambda: camera.state == "ok")
            server.send_signal(signal.SIGSTOP)
            wait_until(lambda: camera.state == "lost")
            server.send_signal(signal.SIGCONT)
            wait_until(lambda: camera.state == "ok")
        wait_until(lambda: camera.state == "lost")
        with rtsp_camera(port):
            wait_until(lambda: camera.state == "ok")
    assert camera.mode.startswith("320x240")


def test_max_fps_thins_a_camera_and_a_video(canopy, tmp_path):
    with http_camera(canopy) as port, read_aside(camera := camera_at(f"http://127.0.0.1:{port}/", max_fps=5)) as taken:
        wait_until(lambda: len(taken) >= 7)
    assert taken[6].monotonic_s - taken[0].monotonic_s >= 1.2 - 1e-3
    video = Video(write_video(tmp_path / "row.avi", canopy, 12), max_fps=2.5)
    assert ([pending().moment.index for pending in video.frames(None)], camera.state) == ([0, 4, 8], "ok")


def test_a_robots_bad_messages_are_passed_over(canopy, tmp_path):
    jpeg = cv2.imencode(".jpg", canopy)[1].tobytes()
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 0
        socket.bind(endpoint := free_endpoint())
        with closing(Robot(endpoint, Keys(tmp_path))) as robot:
            socket.recv()
            frames = RobotCamera(robot).frames(threading.Event())
            for parts in ([b"hello"], [b"{broken"], [b'{"paused": "no"}'], [b'{"position": 5}'], [jpeg[:4000]]):
                socket.send_multipart(parts)
            with pytest.raises(PictureError, match="truncated"):
                next(frames)()
            socket.send(jpeg)
            assert (next(frames)().picture.width, robot.paused) == (640, False)


def test_a_robots_mistake_in_a_field_is_named_once_and_keeps_the_frame(canopy, tmp_path, caplog):
    notes = [b'{"position": {"lat": 6.9, "lng": 80.7}, "paused": 0, "row": 7}', b'{"position": [6.9, 80.7]}']
    notes += [
        b'{"position": {"lat": 120, "lon": 7}}',
        b'{"lat": 6.9, "lon": 80.7}',
        b'{"position": {"lat": 0, "lon": 0}}',
    ]
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 0
        socket.bind(endpoint := free_endpoint())
        with closing(Robot(endpoint, Keys(tmp_path))) as robot:
            socket.recv()
            for shift, note in enumerate(notes):
                socket.send_multipart([note, cv2.imencode(".jpg", canopy[shift:])[1].tobytes()])
                moment = wait_until(robot.take).moment
                assert (moment.row, moment.position) == ("7", None)
    for words, record in zip(("`paused`", "`lat` and `lon`", "on Earth", "outside"), caplog.records, strict=True):
        assert words in record.message


def test_a_usb_camera_is_asked_for_mjpg_before_its_size(monkeypatch, tmp_path):
    calls = []

    class Capture:
        def __init__(self, *arguments):
            calls.append(arguments)

        def set(self, *setting):
            calls.append(setting)

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    (tmp_path / "by-id").symlink_to(tmp_path / "video4")
    Device(str(tmp_path / "by-id"), 1280, 720, 15, exposure_ms=2).open()
    assert calls[:3] == [
        (str(tmp_path / "video4"), cv2.CAP_V4L2),
        (cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little")),
        (cv2.CAP_PROP_FRAME_WIDTH, 1280),
    ]
    assert calls[-1] == (cv2.CAP_PROP_EXPOSURE, 20)
    assert 'sensor-id=1 exposuretimerange="2000000 2000000" !' in Device("csi://1", exposure_ms=2).csi_pipeline()


def test_a_frame_is_turned_then_cut_and_tiled_to_the_width_of_a_view(tmp_path, canopy, diagnoser):
    def first_of(framing):
        video = Video(write_video(tmp_path / "row.avi", cv2.resize(canopy, (1280, 720)), 1))
        with closing(Pipeline(video, diagnoser, "auto", framing).observations(threading.Event())) as observations:
            return next(filter(None, observations))

    whole, turned = first_of(Framing()), first_of(Framing(90, (100, 200, 600, 1000)))
    assert (turned.picture.pixels == np.rot90(whole.picture.pixels, -1)[200:1200, 100:700]).all()
    assert turned.in_frame(turned.search.tiles[0].box) == (100, 200, 600, 600)
    assert len(first_of(Framing(canopy_width_m=0.84)).search.tiles) == 5 * 3
    with pytest.raises(SourceError, match="outside its 1280x720"):
        first_of(Framing(roi=(1000, 0, 300, 300)))


def test_recording_stops_at_its_quota_and_deletes_nothing(tmp_path, canopy):
    with closing(Recorder(tmp_path, 10, quota_mb=0.001)) as recorder:
        assert [recorder.is_due(at_s) for at_s in (0, 5, 10)] == [True, False, True]
        for tag in "ab":
            recorder.keep(canopy, datetime(2027, 1, 2, tzinfo=timezone.utc), tag, wait=True)
    assert [path.name for path in tmp_path.iterdir()] == ["20270102T000000Z-a.jpg"]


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


def test_reading_runs_ahead_of_the_network_but_not_far(photos, diagnoser, monkeypatch):
    read, source = [], Photos([photos] * 10)
    monkeypatch.setattr("edge.capture.photos.read_picture", lambda *given: read.append(given) or read_picture(*given))
    with closing(Pipeline(source, diagnoser, "auto").observations(threading.Event())) as observations:
        assert next(filter(None, observations)).moment.index == 0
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
        Video(video)


def test_a_stream_larger_than_1080p_is_opened_again_with_more_decoder_threads(monkeypatch, canopy):
    monkeypatch.setattr("edge.capture.devices.usable_cores", lambda: 2)
    threads, start = [], live._reading_process
    monkeypatch.setattr(
        live, "_reading_process", lambda device: threads.append(device.decoder_threads) or start(device)
    )
    with http_camera(cv2.resize(canopy, (2560, 1440))) as port:
        camera = camera_at(f"http://127.0.0.1:{port}/")
        with read_aside(camera) as moments:
            wait_until(lambda: len(moments) > 3)
    assert (threads, camera.reopened, camera.trouble) == ([1, 2], 0, None)
    assert all(before.index < after.index for before, after in pairwise(moments))
