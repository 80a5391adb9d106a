"""What a node has to live through, with real processes on loopback. The tests run short forms of some.

The camera shows drawn canopy with red discs, to a network that finds them, so that findings come thick and fast.
`backlog` and `soak` run the real model on real photos instead. `away` runs only the outbox.
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from benchmarks.strips import Pan, pictures_of
from benchmarks.timing import pss_mb
from edge.assembly import OUTBOX
from edge.clock import Clock
from edge.delivery.keeper import Keeper
from edge.delivery.outbox import Outbox
from edge.evidence import EVIDENCE_QUALITY, jpeg_of
from edge.messages import Composer
from edge.settings import Settings
from tests.support import records
from tests.support.cameras import mjpeg_camera, robot_camera
from tests.support.heavy_patrol import heavy_patrol
from tests.support.processes import EDGE, dashboard, exported, free_endpoint, receive, subscriber, wait_until
from tests.support.spotter import canopy_with, write_spotter
from tests.support.system_parts import Wire, fill_disk, rtsp_camera, running, small_disk

Outcome = dict[str, float]


class Heard:
    """What a subscriber hears, across restarts of the node."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self.findings: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.status: dict = defaultdict(lambda: None)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def _listen(self) -> None:
        with subscriber(self.endpoint, reconnect_ivl=20) as sub:
            while not self._done.is_set():
                if sub.poll(50):
                    topic, message = receive(sub)
                    self.findings |= {message["id"]} if topic == "finding" else set()
                    self.status = message if topic == "status" else self.status
                    self.counts[topic] += 1

    def seconds_until_next(self, topic: str) -> float:
        count = self.counts[topic]
        return seconds_until(lambda: self.counts[topic] > count)

    def close(self) -> None:
        self._done.set()
        self._thread.join()


def seconds_until(holds: Callable[[], object]) -> float:
    started = time.monotonic()
    wait_until(holds)
    return round(time.monotonic() - started, 1)


@contextmanager
def command(*arguments: object) -> Iterator[subprocess.Popen]:
    with running(EDGE, *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        yield process


def node(camera: str, model: Path | None, state: Path, office: str, heard: Heard, *options: object):  # noqa: ANN201
    places = "--state", state, "--dashboard", office, "--bind", heard.endpoint, "--wait-subscribers", 1
    return command("run", "--camera", camera, *(("--model", model) if model else ()), *places, *options)


@contextmanager
def spotted_row() -> Iterator[str]:
    """Four lesions pass each second."""
    strip = canopy_with([(x, 90 + x % 180) for x in range(150, 2560, 320)], width=2560)
    ring = cv2.hconcat([strip, strip[:, :640]])
    with robot_camera(lambda number: ring[:, number * 64 % 2560 :][:, :640]) as (endpoint, _):
        yield endpoint


def compare(heard: Heard, office: Path) -> Outcome:
    stored = Counter(row["id"] for row in exported(office))
    twice = sum(count > 1 for count in stored.values())
    return {"published": len(heard.findings), "missing": len(heard.findings - stored.keys()), "twice": twice}


def drained(heard: Heard, running_node: subprocess.Popen) -> None:
    """Findings keep coming, so those heard are fixed first, and then an empty outbox is waited for."""
    findings = heard.findings.copy()
    heard.seconds_until_next("status")
    heard.seconds_until_next("status")
    wait_until(lambda: heard.status["backlog"] == 0 and heard.status["dashboard"] == "connected")
    running_node.kill()
    heard.close()
    heard.findings = findings


def kills(folder: Path, model: Path, count: int = 200) -> Outcome:
    """SIGKILL at random moments, from starting up to mid-commit, and a cut of the link after each."""
    rng, receiving = random.Random(0), free_endpoint()
    with ExitStack() as stack:
        heard, wire = (stack.enter_context(closing(part)) for part in (Heard(free_endpoint()), Wire(receiving)))
        starters = {
            "node": partial(node, stack.enter_context(spotted_row()), model, folder / "node", wire.endpoint, heard),
            "receiver": partial(command, "dashboard", "--state", folder / "office", "--bind", receiving, "--port", 0),
        }
        processes = {name: stack.enter_context(start()) for name, start in starters.items()}
        heard.seconds_until_next("finding")
        for _ in range(count):
            time.sleep(rng.uniform(0, 2.5))
            victim = rng.choice(list(starters))
            if processes[victim].poll() is not None:
                raise SystemExit(f"the {victim} ended by itself, with {processes[victim].returncode}")
            processes[victim].kill()
            processes[victim].wait()
            processes[victim] = stack.enter_context(starters[victim]())
            time.sleep(rng.uniform(0, 1))
            wire.is_cut = True
            time.sleep(rng.uniform(0.02, 0.3))
            wire.is_cut = False
        heard.seconds_until_next("finding")
        drained(heard, processes["node"])
    return {"kills": count, **compare(heard, folder / "office")}


def full_disk(folder: Path, model: Path, full_for_s: float = 20) -> Outcome:
    with (
        small_disk(folder / "disk", 16) as disk,
        closing(Heard(free_endpoint())) as heard,
        spotted_row() as camera,
        dashboard(folder / "office") as (_, office),
        node(camera, model, disk / "node", office, heard) as process,
    ):
        heard.seconds_until_next("finding")
        filler = fill_disk(disk)
        wait_until(lambda: heard.status["outbox_trouble"])
        frames = heard.counts["diagnosis"]
        time.sleep(full_for_s)
        frames = heard.counts["diagnosis"] - frames
        filler.unlink()
        back_s = seconds_until(lambda: not heard.status["outbox_trouble"] and heard.status["backlog"] == 0)
        heard.seconds_until_next("finding")
        drained(heard, process)
    return {"frames while full": frames, "working again after s": back_s, **compare(heard, folder / "office")}


def rtsp(folder: Path, model: Path, rounds: int = 5) -> Outcome:
    """The worst of several rounds, with faults of different lengths."""
    port, times = int(free_endpoint().rpartition(":")[2]), defaultdict(list)
    with (
        closing(Heard(free_endpoint())) as heard,
        node(f"rtsp://127.0.0.1:{port}/row", model, folder, "none", heard),
        ExitStack() as servers,
    ):
        server = servers.enter_context(rtsp_camera(port))
        for number in range(rounds):
            for fault, how in (("stall", signal.SIGSTOP), ("kill", signal.SIGKILL)):
                wait_until(lambda: heard.status["camera_state"] == "ok")
                server.send_signal(how)
                times[f"{fault} noticed after s"].append(seconds_until(lambda: heard.status["camera_state"] == "lost"))
                time.sleep(1 + 3.7 * number)
                if fault == "stall":
                    server.send_signal(signal.SIGCONT)
                else:
                    server = servers.enter_context(rtsp_camera(port))
                times[f"working after a {fault} ends s"].append(heard.seconds_until_next("diagnosis"))
    return {name: max(found) for name, found in times.items()}


@contextmanager
def real_camera(data: Path, fps: float) -> Iterator[str]:
    """1080p Motion JPEG over HTTP, panning to and fro over real canopy."""
    pan = Pan.over(pictures_of(data / "canopy" / "val"), is_rough=True, step_px=60)
    jpegs = [cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes() for frame in pan.frames()]
    with mjpeg_camera(partial(cycle, jpegs + jpegs[-2:0:-1]), fps) as port:
        yield f"http://127.0.0.1:{port}/"


def backlog(folder: Path, data: Path, count: int = 100_000) -> Outcome:
    """Half are findings with 40 kB of evidence, under a quota that holds them, and half are coverage."""
    (folder / "node").mkdir()
    with closing(Outbox(folder / "node" / OUTBOX, 1e6)) as outbox:
        for _ in range(count // 1000):
            pairs = ((records.finding(records.JPEG + os.urandom(40_000)), records.coverage()) for _ in range(500))
            outbox.add([parcel for pair in pairs for parcel in pair])
    receiving = free_endpoint()
    with (
        closing(Heard(free_endpoint())) as heard,
        real_camera(data, 10) as camera,
        node(camera, None, folder / "node", receiving, heard, "--set", "outbox_quota_mb=100000"),
    ):
        heard.seconds_until_next("diagnosis")
        with dashboard(folder / "office", receiving):
            frames, took_s = (
                heard.counts["diagnosis"],
                seconds_until(lambda: (heard.status["backlog"] or 0) < 10 and heard.status["dashboard"] == "connected"),
            )
            frames = heard.counts["diagnosis"] - frames
    stored = len(exported(folder / "office")) + len({row["id"] for row in exported(folder / "office", "coverage")})
    return {
        "stored": stored,
        "records a second": round(count / took_s),
        "frames a second meanwhile": round(frames / took_s, 1),
    }


def soak(folder: Path, data: Path, minutes: float = 20) -> Outcome:
    """With a dashboard, a subscriber to everything, and another that never reads. Growth is from the second minute."""
    with (
        closing(Heard(free_endpoint())) as heard,
        real_camera(data, 10) as camera,
        dashboard(folder / "office") as (_, office),
        node(camera, None, folder / "node", office, heard) as process,
        subscriber(heard.endpoint, rcvhwm=1),
    ):
        heard.seconds_until_next("diagnosis")
        samples = [time.sleep(1) or pss_mb(process.pid) for _ in range(round(60 * minutes))]
    by_minute = [round(statistics.median(minute), 1) for minute in np.array_split(samples, round(minutes))]
    print("median PSS by minute:", *by_minute)
    grew_mb = round(by_minute[-1] - by_minute[1], 1)
    return {
        "peak MB": round(max(samples)),
        "grew MB": grew_mb,
        "frames": heard.counts["diagnosis"],
        "findings": len(heard.findings),
    }


def away(folder: Path, data: Path, hours: float = 8) -> Outcome:
    """Out of the dashboard's reach, under the default quota. The evidence is real canopy, two leaves across."""
    photos = (cv2.imread(str(path)) for path in sorted((data / "canopy" / "val").glob("*.jpg")))
    pictures, began_s = (
        [jpeg_of(photo[500:800, 500:800], quality=EVIDENCE_QUALITY) for photo in photos],
        time.process_time(),
    )
    with closing(Outbox(folder / OUTBOX, Settings.model_fields["outbox_quota_mb"].default)) as outbox:
        keeper = Keeper(outbox, Composer("3fa9c1d2", "rover-1"), Clock())
        for stretch in heavy_patrol(3600 * hours, pictures):
            keeper.keep(stretch)
    with closing(sqlite3.connect(folder / OUTBOX)) as database:
        (kept,) = database.execute("SELECT count(*) FROM worths").fetchone()
        (records_bytes,) = database.execute("SELECT sum(pgsize) FROM dbstat WHERE name LIKE 'records%'").fetchone()
    return {
        "records": outbox.backlog,
        **keeper.dropped(),
        "pictures kept": kept,
        "kB a picture": round(statistics.mean(map(len, pictures)) / 1e3, 1),
        "MB of records": round(records_bytes / 1e6),
        "MB on disk": round((folder / OUTBOX).stat().st_size / 1e6),
        "CPU s": round(time.process_time() - began_s),
    }


def main() -> None:
    drawn = {drill.__name__: drill for drill in (kills, full_disk, rtsp)}
    real = {drill.__name__: drill for drill in (backlog, soak, away)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drill", choices=[*drawn, *real])
    parser.add_argument("size", type=int, nargs="?", help="kills, seconds, rounds, records, minutes or hours")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("TEASCOUT_DATA"), help="the folder that holds the sets"
    )
    arguments = parser.parse_args()
    if arguments.drill in real and not arguments.data:
        parser.error("this drill needs --data")
    with tempfile.TemporaryDirectory() as scratch:
        folder, size = Path(scratch), filter(None, [arguments.size])
        given = arguments.data if arguments.drill in real else write_spotter(folder / "spotter.bundle")
        print(json.dumps((drawn | real)[arguments.drill](folder, given, *size)))


if __name__ == "__main__":
    main()
