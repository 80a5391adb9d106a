"""The dashboard's speed, with real processes on loopback. docs/dashboard.md has the figures.

season   each page's time with a season stored, while 20 nodes send 500 records a second
exports  the dashboard's memory while it sends a week's findings, and a season's
latency  from a node's frame to a browser's screen
"""

import argparse
import json
import os
import random
import re
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path

import numpy as np
import zmq

from benchmarks.drills import Heard, node, spotted_row
from benchmarks.season import HEAVY, Season, photos
from edge.dashboard.records import Finding
from edge.delivery import protocol
from tests.support.browser import chromium, watched_page
from tests.support.processes import client_of, dashboard, free_endpoint, receive, subscriber
from tests.support.records import JPEG
from tests.support.spotter import write_spotter

RECORDS_A_SECOND, PHOTO_BYTES = 500, 40_000
# Notes when a live picture or a finding has been drawn.
STOPWATCH = """() => {
  window.shown = {};
  new MutationObserver(() => requestAnimationFrame(() => {
    for (const one of document.querySelectorAll("[data-taken], [data-finding]")) {
      shown[one.dataset.taken ?? one.dataset.finding] ??= Date.now();
    }
  })).observe(document.body, { subtree: true, childList: true, attributeFilter: ["data-taken"] });
}"""


def _sent_today(season: Season, number: int) -> Iterator[list[bytes]]:
    rng, photo = random.Random(), JPEG + os.urandom(PHOTO_BYTES)  # new ids, also in a season that is used again
    for visit in count():
        for record, picture in season.visit(rng, season.days - 1, number, number + 20 * (visit % 10), 70):
            topic = b"finding" if isinstance(record, Finding) else b"coverage"
            yield [topic, record.model_dump_json().encode(), picture and photo]


def _feed(season: Season, endpoint: str, stop: threading.Event) -> float:
    """As couriers do: each node has one batch on its way, with all that has come due. Gives the rate stored."""
    with zmq.Context() as context:
        sockets, poller = [context.socket(zmq.DEALER) for _ in range(season.nodes)], zmq.Poller()
        for socket in sockets:
            socket.connect(endpoint)
            poller.register(socket, zmq.POLLIN)
        sources = [_sent_today(season, number) for number in range(season.nodes)]
        sent, busy, stored, began = [0] * season.nodes, set(), 0, time.monotonic()
        while not stop.is_set():
            for socket, _ in poller.poll(10):
                stored += sum(one["answer"] == "stored" for one in json.loads(socket.recv_multipart()[1])["answers"])
                busy.remove(socket)
            for number, socket in enumerate(sockets):
                due = int(((time.monotonic() - began) * RECORDS_A_SECOND + number) / season.nodes) - sent[number]
                if due and socket not in busy:
                    records = list(islice(sources[number], min(due, protocol.MAX_BATCH_RECORDS)))
                    head = json.dumps({"v": 1, "node": f"rover-{number + 1}", "outbox": "benchmark"}).encode()
                    socket.send_multipart([protocol.RECORDS, head, *(part for record in records for part in record)])
                    sent[number] += len(records)
                    busy.add(socket)
        rate = stored / (time.monotonic() - began)
        context.destroy(linger=0)
    return rate


def _requests(season: Season, rng: random.Random) -> dict[str, str]:
    block, since = rng.randint(1, season.blocks), season.last_day - timedelta(days=season.days)
    (west, south), (east, north) = season.place(block - 1, 0.2, 0.2), season.place(block - 1, 0.8, 0.8)
    return {
        "Today": "/",
        "Today, every block by change": "/?all=1&order=change&label=red_spider",
        "Walk list": "/walk",
        "Map": "/map",
        "Map's outlines": "/api/outlines",
        "Map's week": "/api/map",
        "Map's season": f"/api/map?since={since}",
        "Map's season, one disease and node": f"/api/map?since={since}&label=algal_spot&node=rover-3",
        "Map's season, close up": f"/api/map?since={since}&view={west},{south},{east},{north}",
        "Trends": "/trends",
        "Trends, one block": f"/trends?block={block}",
        "Review": "/review",
        "Review, one block and disease": f"/review?block={block}&label=grey_blight",
        "Nodes": "/nodes",
        "Photo": "/photo",
        "Estate": "/estate",
    }


def season_figures(season: Season, state: Path, rounds: int = 40) -> None:
    times, stop, rng = defaultdict(list), threading.Event(), random.Random(0)
    with (
        dashboard(state) as (process, endpoint),
        client_of(process.address) as client,
        ThreadPoolExecutor() as pool,
    ):
        client.put("/api/thresholds", json={"percent": 12, "min_count": 20}).raise_for_status()
        for is_spotted in (False, True):  # drawn now, and not in the time that is measured
            photos(season.photo_px, is_spotted)
        rate = pool.submit(_feed, season, endpoint, stop)
        try:
            for _ in range(rounds):
                for name, path in _requests(season, rng).items():
                    began = time.perf_counter()
                    client.get(path).raise_for_status()
                    times[name].append(1000 * (time.perf_counter() - began))
        finally:
            stop.set()
    for name, taken in times.items():
        print(f"{name:36} median {np.median(taken):5.0f} ms, p95 {np.percentile(taken, 95):5.0f} ms")
    print(f"{rate.result():.0f} records a second were stored meanwhile")


def export_memory(season: Season, state: Path) -> None:
    for form in ("csv", "geojson", "xlsx"):
        with dashboard(state) as (process, _), client_of(process.address) as client:
            for days in (7, season.days):
                path, began = f"/api/export/findings.{form}?since={season.last_day - timedelta(days)}", time.monotonic()
                with client.stream("GET", path, timeout=None) as answer:
                    size = sum(map(len, answer.raise_for_status().iter_bytes()))
                peak_kb = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])
                took = f"{size / 1e6:.0f} MB in {time.monotonic() - began:.0f} s"
                print(f"{form}, {days} days: {took}; the dashboard's peak is {peak_kb * 1024 / 1e6:.0f} MB", flush=True)


def latency(folder: Path, seconds: float = 20) -> None:
    """A finding is timed from the frame that confirms it."""

    def epoch_ms(text: str) -> float:
        return 1000 * datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()

    heard, model = Heard(free_endpoint()), write_spotter(folder / "spotter.bundle")
    with (
        spotted_row() as camera,
        dashboard(folder / "office") as (process, office),
        node(camera, model, folder / "node", office, heard),
        chromium() as browser,
        watched_page(browser, process.address) as page,
    ):
        heard.seconds_until_next("finding")
        heard.close()
        for name, path in (("live picture", "/nodes"), ("finding on Today", "/")):
            page.goto(path)
            page.evaluate(STOPWATCH)
            confirmed, frame_ms, end = {}, None, time.monotonic() + seconds
            with subscriber(heard.endpoint) as sub:
                while time.monotonic() < end:
                    topic, message = receive(sub)
                    frame_ms = epoch_ms(message["time"]) if topic == "diagnosis" else frame_ms
                    confirmed |= {message["id"]: frame_ms} if topic == "finding" and frame_ms else {}
            page.wait_for_timeout(2000)
            shown = page.evaluate("shown")
            taken = {key: epoch_ms(key) for key in shown} if path == "/nodes" else confirmed
            # Today shows only the newest. One that it passed over is counted when a later one shows.
            seen = [(taken[key], when) for key, when in shown.items() if key in taken]
            delays = [
                min(when for later, when in seen if later >= own) - own for own in taken.values() if own <= max(seen)[0]
            ]
            spread = "median {:.0f} ms, p95 {:.0f} ms, most {:.0f} ms".format(*np.percentile(delays, (50, 95, 100)))
            print(f"{name}: {spread}, over {len(delays)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["season", "exports", "latency"])
    parser.add_argument("--state", type=Path, help="keep the season here, or use the one that is here")
    parser.add_argument("--heavy", action="store_true", help="one node's week with damage in most views")
    arguments = parser.parse_args()
    season = HEAVY if arguments.heavy else Season()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.measure == "latency":
            latency(Path(scratch))
        else:
            if not (state := arguments.state or Path(scratch, "season")).exists():
                season.store(state)
            (season_figures if arguments.measure == "season" else export_memory)(season, state)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
