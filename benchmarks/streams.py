"""`edge run` on video files and live streams that pan over real canopy. Needs ffmpeg, and an RTSP server for H.264.

The camera, the subscriber and, for a live node, its dashboard all run on the node's cores.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.inputs import CODECS, write_film
from benchmarks.strips import Pan, pictures_of
from benchmarks.timing import pss_mb
from engine.images.resize import resize
from tests.support.cameras import mjpeg_camera
from tests.support.processes import dashboard, free_endpoint, receive, started, subscriber
from tests.support.system_parts import rtsp_camera

FPS, FILM_FRAMES = 30, 240
SETTLE_S = 3


def film_of(data: Path, height: int, codec: str, folder: Path) -> Path:
    """There and back, so that it can be played in a loop."""
    path, size = folder / f"{height}-{codec}.mov", (height * 16 // 9 // 2 * 2, height)
    if not path.exists():
        pan = Pan.over(pictures_of(data / "canopy" / "val"), is_rough=True)
        frames = [cv2.imencode(".jpg", frame)[1] for frame in islice(pan.frames(), FILM_FRAMES // 2 + 1)]
        decoded = (cv2.imdecode(jpeg, cv2.IMREAD_COLOR) for jpeg in frames + frames[-2:0:-1])
        write_film(path, (resize(frame, *size) for frame in decoded), *size, codec, FPS)
    return path


@contextmanager
def camera_playing(film: Path, codec: str, seconds: float, scratch: Path) -> Iterator[str]:
    if codec == "MJPEG":
        subprocess.run(["ffmpeg", "-v", "error", "-i", film, "-c", "copy", scratch / "%04d.jpg"], check=True)
        with mjpeg_camera(partial(cycle, [path.read_bytes() for path in sorted(scratch.glob("*.jpg"))]), FPS) as port:
            yield f"http://127.0.0.1:{port}/"
        return
    loops, looped = str(int(seconds * FPS / FILM_FRAMES) + 2), scratch / "looped.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", loops, "-i", film, "-c", "copy", looped], check=True)
    with rtsp_camera(port := free_endpoint().rpartition(":")[2], looped):
        yield f"rtsp://127.0.0.1:{port}/row"


def watch(camera: object, seconds: float, settle_s: float, *options: object) -> str:
    """A row of the table. Latency is from the frame's `mono_ms` to its arrival."""
    endpoint, heard, memory_mb = free_endpoint(), [], 0.0
    with (
        started("run", "--camera", camera, "--bind", endpoint, "--wait-subscribers", 1, *options) as node,
        subscriber(endpoint) as sub,
    ):
        while not heard or time.monotonic() - heard[0][0] < settle_s + seconds:
            topic, message = receive(sub)
            if topic == "diagnosis":
                heard.append((time.monotonic(), message["mono_ms"] / 1000, message["frame"], len(message["tiles"])))
                memory_mb = pss_mb(node.pid) if len(heard) == FILM_FRAMES // 2 else memory_mb
            elif topic == "status" and message["state"] == "ended":
                break
        else:
            memory_mb = max(memory_mb, pss_mb(node.pid))
    arrived, taken, numbers, tiles = np.array([row for row in heard if row[0] >= heard[0][0] + settle_s]).T
    rate, skipped = (len(arrived) - 1) / np.ptp(arrived), 1 - len(numbers) / (np.ptp(numbers) + 1)
    latency = "{:.0f}, {:.0f} ms".format(*np.percentile(1000 * (arrived - taken), (50, 99))) if settle_s else ""
    return f"{tiles[0]:.0f} | {rate:.1f} | {skipped:.1%} | {latency} | {memory_mb:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEASCOUT_DATA"), help="holds canopy")
    parser.add_argument("--height", type=int, nargs="+", default=[480, 1080, 2160])
    parser.add_argument("--codec", nargs="+", choices=CODECS, default=[*CODECS])
    parser.add_argument("--seconds", type=float, default=30, help="of each live stream")
    parser.add_argument("--films", type=Path, help="a folder that keeps the videos for the next run")
    arguments = parser.parse_args()
    if not arguments.data:
        parser.error("give --data")
    print("| Source | Tiles | Frames a second | Skipped | Latency: median, p99 | PSS |\n|---|---|---|---|---|---|")
    for height in arguments.height:
        for codec in arguments.codec:
            with tempfile.TemporaryDirectory() as folder:
                film = film_of(arguments.data, height, codec, arguments.films or Path(folder))
                print(f"| {height}p {codec}, file | {watch(film, np.inf, 0)} |", flush=True)
                with (
                    camera_playing(film, codec, arguments.seconds + SETTLE_S, scratch := Path(folder)) as camera,
                    dashboard(scratch / "office") as (_, office),
                ):
                    row = watch(camera, arguments.seconds, SETTLE_S, "--state", scratch / "node", "--dashboard", office)
                print(f"| {height}p {codec}, {camera.partition(':')[0].upper()} | {row} |", flush=True)


if __name__ == "__main__":
    main()
