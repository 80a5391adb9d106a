import os
import re
import signal
import socket
import time
import uuid

import cv2
import pytest

from edge.messages import spot_fields
from tests.support.cameras import http_camera, write_video
from tests.support.processes import (
    assert_one_line_error,
    edge,
    free_endpoint,
    json_lines,
    receive,
    receive_next,
    receive_until_ended,
    run_to_end,
    started,
    subscriber,
)


def test_a_folder_is_published_as_the_manual_says(photos, diagnoser):
    os.utime(photos / "IMG_0.jpg", (1_798_877_730.12, 1_798_877_730.125))
    messages, _, code = run_to_end(photos, "--node-name", "rover-1", "--camera-name", "left")
    first, expected = messages["diagnosis"][0], diagnoser.diagnose_file(photos / "IMG_0.jpg")
    verdict = {"status": expected.status, "label": expected.label, "confidence": round(expected.confidence, 4)}
    assert code == 0
    assert uuid.UUID(first.pop("id")).version == 4
    assert min(first.pop("mono_ms"), first.pop("latency_ms")) > 0
    assert first == {
        "v": 1,
        "node": "rover-1",
        "camera": "left",
        "run": messages["status"][-1]["run"],
        "seq": 0,
        "time": "2027-01-02T08:15:30.125Z",
        "clock_ok": True,
        "source": str(photos / "IMG_0.jpg"),
        "frame": 0,
        **verdict,
        "tiles": [{"box": [0, 0, 480, 480], **verdict}],
        "spots": [spot_fields(spot) for spot in expected.spots],
        "position": None,
        "row": None,
        "model": diagnoser.bundle.id,
    }
    assert [message["seq"] for message in messages["diagnosis"]] == [0, 1, 2, 3, 4]
    assert messages["status"][-1]["frames"] == 5


def test_every_real_photo_reaches_a_subscriber(data):
    messages, _, code = run_to_end(data / "bush" / "val")
    assert code == 0
    assert sorted(message["source"] for message in messages["diagnosis"]) == sorted(map(str, data.glob("bush/val/*/*")))


@pytest.mark.parametrize(("name", "codec"), [("row 3.AVI", "MJPG"), ("茶园.mp4", "mp4v"), ("row.mkv", "mp4v")])
def test_a_video_is_tiled_and_read_to_its_end(tmp_path, canopy, name, codec):
    messages, _, code = run_to_end(write_video(tmp_path / name, cv2.resize(canopy, (1280, 720)), 12, codec))
    assert code == 0
    assert [(message["frame"], len(message["tiles"])) for message in messages["diagnosis"]] == [
        (n, 8) for n in range(12)
    ]
    assert len({message["time"] for message in messages["diagnosis"]}) == 12


@pytest.mark.parametrize(
    ("name", "codec", "reason"), [("cut.avi", "MJPG", "ends at"), ("cut.mp4", "mp4v", "cut short")]
)
def test_a_cut_video_is_reported(tmp_path, canopy, name, codec, reason):
    video = write_video(tmp_path / name, canopy, 30, codec)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert_one_line_error(edge("run", "--camera", video, "--bind", free_endpoint()), name, reason)


def test_a_bad_photo_is_named_and_the_rest_go_on(photos):
    (photos / "IMG_2.jpg").write_bytes((photos / "IMG_2.jpg").read_bytes()[:9000])
    messages, log, code = run_to_end(photos)
    assert (code, len(messages["diagnosis"]), messages["status"][-1]["errors"]) == (1, 4, 1)
    assert "IMG_2.jpg: truncated" in log


def test_the_first_frame_waits_for_all_subscribers(photos):
    endpoint = free_endpoint()
    with (
        started("run", "--camera", photos, "--bind", endpoint, "--wait-subscribers", 2),
        subscriber(endpoint, b"status") as onlooker,
        subscriber(endpoint, b"diagnosis") as first,
    ):
        assert [receive(onlooker)[1]["state"] for _ in range(2)] == ["waiting", "waiting"]
        assert not first.poll(0)
        with subscriber(endpoint, b"diagnosis") as second:
            for sub in (first, second):
                assert [receive(sub)[1]["frame"] for _ in range(5)] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("number", "situation"),
    [(signal.SIGINT, "waiting"), (signal.SIGTERM, "video"), (signal.SIGINT, "camera"), (signal.SIGTERM, "hung camera")],
)
def test_a_signal_ends_the_node_cleanly(tmp_path, canopy, number, situation):
    endpoint = free_endpoint()
    with http_camera(canopy, frames=0 if situation == "hung camera" else 9999, then_hang=True) as port:
        camera = f"http://127.0.0.1:{port}/" if "camera" in situation else write_video(tmp_path / "v.avi", canopy, 200)
        waiting = ("--wait-subscribers", 2 if situation == "waiting" else 1)
        with started("run", "--camera", camera, "--bind", endpoint, *waiting) as node, subscriber(endpoint) as sub:
            receive_next(sub, "diagnosis" if situation in ("video", "camera") else "status")
            node.send_signal(number)
            assert node.wait(10) == 0
            assert not re.search("Traceback|error", node.stderr.read())
            assert receive_until_ended(sub)["status"][-1]["frames"] < 200


def test_a_lost_camera_is_reported_without_its_password(canopy):
    endpoint = free_endpoint()
    with http_camera(canopy, frames=100) as port:
        camera = f"http://admin:hunter2@127.0.0.1:{port}/video?password=hunter2"
        with started("run", "--camera", camera, "--bind", endpoint) as node, subscriber(endpoint) as sub:
            diagnosis = receive_next(sub, "diagnosis")
            status = receive_next(sub, "status", lambda status: status["camera_state"] == "lost")
            node.terminate()
            log = node.communicate(timeout=10)[1]
    assert (diagnosis["source"], node.returncode) == (f"http://127.0.0.1:{port}", 0)
    assert "stopped sending" in status["camera_trouble"]
    assert "stopped sending" in log
    assert "hunter2" not in f"{log}{diagnosis}{status}"


def test_watch_prints_every_message(photos):
    endpoint = free_endpoint()
    with started("watch", endpoint, "--until-ended") as plain, started("watch", endpoint, "--json") as as_json:
        assert edge("run", "--camera", photos, "--bind", endpoint, "--wait-subscribers", 2).returncode == 0
        assert re.findall(r"IMG_(\d)", plain.communicate(timeout=10)[0]) == list("01234")
        time.sleep(0.2)
        as_json.send_signal(signal.SIGINT)
        topics = [message["topic"] for message in json_lines(as_json.communicate(timeout=2)[0])]
    assert (topics.count("diagnosis"), topics[-1], as_json.returncode) == (5, "status", 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--camera", "admin:hunter2@camera.test/row"), ("error: camera.test/row: no such file",)),
        (("--camera", "0", "--set", "rotaton=90"), ("did you mean rotation?",)),
        (("--camera", "0", "--dashboard", "tcp://office.test:5556"), ("needs a key", "edge pair")),
        (("--camera", "nowhere"), ("nowhere: no such file",)),
        (("--camera", "0", "--tiles", "4by2"), ("COLSxROWS",)),
        (("--camera", "0", "--model", "none.bundle"), ("no such bundle",)),
        (("--camera", "0", "--bind", "5555"), ("tcp://127.0.0.1:5555",)),
        ((), ("--camera",)),
    ],
)
def test_mistakes_get_one_line(options, words):
    assert_one_line_error(edge("run", "--bind", free_endpoint(), *options), *words)


def test_a_port_in_use_is_named(photos):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = edge("run", "--camera", photos, "--bind", f"tcp://127.0.0.1:{taken.getsockname()[1]}")
    assert_one_line_error(done, "already in use", "--bind")
