"""Nodes and dashboards as real processes."""

import json
import os
import re
import shutil
import socket
import urllib.request
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks import drills
from tests.support.cameras import robot_camera
from tests.support.nmea import walk_east
from tests.support.processes import (
    EDGE,
    assert_one_line_error,
    dashboard,
    edge,
    exported,
    free_endpoint,
    receive_next,
    run_to_end,
    started,
    subscriber,
    wait_until,
)
from tests.support.spotter import LABEL, canopy_with
from tests.support.system_parts import need_program

START = datetime(2026, 3, 14, 6, 30, tzinfo=timezone.utc)


def shaking(picture):
    return lambda number: np.roll(picture, number % 4, axis=1)


@contextmanager
def node_on(camera, model, *options, **process_options):
    endpoint = free_endpoint()
    arguments = "run", "--camera", camera, "--model", model, "--bind", endpoint, "--wait-subscribers", 1, *options
    with started(*arguments, **process_options) as node, subscriber(endpoint) as sub:
        yield node, sub


def test_a_video_reaches_the_export_with_its_times_and_places_and_counts_once(patrol, spotter, tmp_path):
    patrol.with_suffix(".nmea").write_text(walk_east(START, 6))
    with dashboard(office := tmp_path / "office") as (_, endpoint):
        messages, _, code = run_to_end(patrol, "--model", spotter, "--dashboard", endpoint, "--row", "=3+1")
        first = exported(office)
        for ending in (".mp4", ".nmea"):
            shutil.copy(patrol.with_suffix(ending), tmp_path / f"copy{ending}")
        again = "--model", spotter, "--dashboard", endpoint, "--row", "=3+1", "--state", tmp_path / "laptop"
        assert run_to_end(tmp_path / "copy.mp4", *again, "--node-name", "laptop")[2] == code == 0
        assert exported(office) == first
        assert run_to_end(patrol, *again, "--tiles", "3x2")[2] == 0
    assert sorted(row["id"] for row in first) == sorted(finding["id"] for finding in messages["finding"])
    assert [(row["label"], row["row"], row["time"][:18]) for row in first] == [
        (LABEL, "'=3+1", "2026-03-14T06:30:0")
    ] * 3
    assert all(94.2 <= float(row["lon"]) <= 94.20005 for row in first)
    assert (len(exported(office)), sum(int(row["views"]) for row in exported(office, "coverage"))) == (3, 24)


def test_a_trial_on_files_keeps_nothing_and_a_delivery_that_fails_says_so(patrol, spotter, tmp_path):
    options = "run", "--camera", patrol, "--model", spotter, "--bind", free_endpoint(), "--state", tmp_path / "node"
    trial = edge(*options, env=os.environ | {"TEASCOUT_DASHBOARD": free_endpoint()})
    assert (trial.returncode, "3 findings" in trial.stdout, list(tmp_path.glob("node/outbox*"))) == (0, True, [])
    assert_one_line_error(edge(*options, "--dashboard", free_endpoint(), "--set", "drain_s=0.5"), "have not reached")


def test_a_node_needs_no_network(patrol, spotter, tmp_path):
    offline = "--map-root-user", "--net"
    if edge(*offline, "true", program=need_program("unshare")).returncode:
        pytest.skip("needs the right to make a network namespace")
    arguments = "run", "--camera", patrol, "--model", spotter, "--bind", f"ipc://{tmp_path}/node"
    assert "3 findings" in edge(*offline, EDGE, *arguments, program="unshare").stdout


def test_a_robot_directs_a_node_that_reports_to_systemd_and_prometheus(spotter, tmp_path):
    port, nowhere = free_endpoint().rpartition(":")[2], free_endpoint()
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        robot_camera(shaking(canopy_with([(300, 100)]))) as (camera, note),
    ):
        systemd.bind(f"\0teascout-test-{port}")
        systemd.settimeout(60)
        note |= {"row": "තේ 12", "position": {"lat": 26.75, "lon": 94.2, "heading": 0}}
        options = (
            "--dashboard",
            nowhere,
            "--metrics-port",
            port,
            "--record",
            tmp_path,
            "--set",
            "camera_offset_m=11.132,0",
        )
        environment = os.environ | {"NOTIFY_SOCKET": f"@teascout-test-{port}"}
        with node_on(camera, spotter, *options, env=environment) as (node, sub):
            assert systemd.recv(999) == b"READY=1"
            finding = receive_next(sub, "finding")
            assert (finding["row"], finding["position"]["lat"], finding["kind"]) == ("තේ 12", 26.7501, "patrol")
            assert receive_next(sub, "preview")["focus"] > 0
            status = receive_next(sub, "status", lambda status: status["findings"])
            assert (status["dashboard"], status["backlog"] > 0, status["free_disk_mb"] > 0) == (
                "never reached",
                True,
                True,
            )
            assert systemd.recv(999).startswith(b"WATCHDOG=1\n")
            assert_one_line_error(edge("run", "--camera", "97", "--bind", free_endpoint()), "in use by another node")

            note["paused"] = True
            paused = [receive_next(sub, "status", lambda status: status["state"] == "paused") for _ in range(3)]
            assert (paused[2]["frames"], paused[2]["camera_state"]) == (paused[1]["frames"], "ok")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/") as page:
                assert re.search(
                    rf'teascout_frames_total{{camera="main".*}} {paused[2]["frames"]}\.0', page.read().decode()
                )
            note["paused"] = False
            receive_next(sub, "diagnosis")
            node.terminate()
            assert "has never reached its dashboard" in node.communicate(timeout=10)[1]
    assert cv2.imread(str(next(tmp_path.glob("*.jpg")))).shape == (360, 640, 3)


def test_a_camera_that_is_absent_at_the_start_is_waited_for(spotter):
    with node_on("97", spotter) as (node, sub):
        status = receive_next(sub, "status", lambda status: status["reopened"] > 0)
        assert (status["camera_state"], status["frames"], node.poll()) == ("absent", 0, None)
        assert "cannot open camera 97" in status["camera_trouble"]


def test_a_board_that_boots_in_1970_has_its_times_put_right_by_the_dashboard(spotter, tmp_path):
    need_program("faketime")
    in_1970 = {"LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")))}
    in_1970 |= {"FAKETIME": "@1970-01-02 00:00:00", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    endpoint, before = free_endpoint(), datetime.now(timezone.utc).isoformat()
    with (
        robot_camera(shaking(canopy_with([(300, 100)]))) as (camera, _),
        node_on(camera, spotter, "--dashboard", endpoint, env=os.environ | in_1970) as (_, sub),
    ):
        finding, after = receive_next(sub, "finding"), datetime.now(timezone.utc).isoformat()
        assert (finding["time"][:4], finding["clock_ok"]) == ("1970", False)
        with dashboard(tmp_path, endpoint):
            receive_next(sub, "status", lambda status: status["clock_ok"])
            (row,) = wait_until(lambda: [row for row in exported(tmp_path) if row["clock_ok"] == "True"])
    assert before < row["time"] < after


def test_pairing_takes_one_step_on_each_side(patrol, spotter, tmp_path):
    office, rover, laptop = (("--state", tmp_path / name) for name in ("office", "rover", "laptop"))
    publishing = free_endpoint()
    with dashboard(office[1], "tcp://0.0.0.0:*") as (_, endpoint):
        for step in (
            ("node", "north rover", "--address", endpoint, *office),
            ("accept", "north_rover.pair", *rover),
            ("subscriber", "laptop", "--address", publishing, *rover),
            ("accept", "laptop.pair", *laptop),
        ):
            assert edge("pair", *step, cwd=tmp_path).returncode == 0
        with started("watch", publishing, "--until-ended", *laptop) as watch:
            wide = "--bind", publishing.replace("127.0.0.1", "*"), "--wait-subscribers", 1
            ran = edge("run", "--camera", patrol, "--model", spotter, "--dashboard", endpoint, *wide, *rover)
            assert (ran.returncode, watch.communicate(timeout=30)[0].count("* finding: red_spot")) == (0, 3)
    assert {row["node"] for row in exported(office[1])} == {"north rover"}
    assert edge("pair", "revoke", "north rover", *office).returncode == 0
    assert "nothing is paired" in edge("pair", "list", *office).stdout
    assert_one_line_error(edge("pair", "accept", patrol, *rover), "not a pairing file")


def test_calibration_takes_the_white_balance_from_a_card_and_the_node_uses_it(spotter, tmp_path):
    cast = np.array([0.8, 1.0, 1.25])
    bush, card = (
        (scene * cast).clip(0, 255).astype(np.uint8) for scene in (canopy_with([]), np.full((360, 640, 3), 160))
    )
    writer = cv2.VideoWriter(str(video := tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 4, (640, 360))
    for frame in [cv2.GaussianBlur(bush, (0, 0), 3), bush, bush, card, card, card]:
        writer.write(frame)
    writer.release()
    done = edge("calibrate", "camera", "--camera", video)
    soft, sharp, *_ = map(float, re.findall(r"(?m)^focus +([\d.]+)", done.stdout))
    assert sharp > 1.5 * soft
    stored = json.loads(Path(re.search("stored in (.*);", done.stdout)[1]).read_text())
    assert stored["gains_bgr"] == pytest.approx(1 / cast, abs=0.03)
    run_to_end(video, "--model", spotter, "--record", tmp_path / "frames", "--set", "record_every_s=0.25")
    recorded = cv2.imread(str(next(tmp_path.glob("frames/*-2.jpg"))))
    assert recorded.mean((0, 1)) == pytest.approx(canopy_with([]).mean((0, 1)), abs=3)


def test_the_doctor_runs_the_model_and_gives_a_fix_for_a_failure(patrol):
    well, ill = (
        edge("doctor", "--camera", patrol),
        edge("doctor", "--camera", "97", "--model", patrol, env=os.environ | {"TEASCOUT_OPEN_WITHIN_S": "0.1"}),
    )
    assert (well.returncode, ill.returncode) == (0, 1)
    assert re.search("(?m)^ok +camera .* gives 640x360\n(.*\n)*ok +model .* reference answers", well.stdout)
    assert re.findall(r"(?m)^FAIL +(\w+) .*[;.] \w", ill.stdout) == ["camera", "model"]


def test_kills_and_cuts_lose_no_finding(spotter, tmp_path):
    outcome = drills.kills(tmp_path, spotter, count=5)
    assert (outcome["missing"], outcome["twice"]) == (0, 0)
    assert outcome["published"] > 0


def test_a_node_outlives_a_full_disk(spotter, tmp_path):
    outcome = drills.full_disk(tmp_path, spotter, full_for_s=2)
    assert outcome["missing"] == 0
    assert outcome["frames while full"] > 0
