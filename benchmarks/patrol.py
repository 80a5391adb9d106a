"""Findings and coverage from videos that pan over real photos, through `edge run`."""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.strips import Strip, photos_of
from tests.support.processes import run_to_end

FRAMES_A_PHOTO, SPEEDS, SPEED_PHOTOS = 10, (30, 10, 3), 20


def patrol(strip: Strip, options: list[object]) -> tuple[Counter[int], int]:
    """The findings on each photo, by where the middle of their box is, and the number of views."""
    with tempfile.TemporaryDirectory() as folder:
        strip.write(video := Path(folder, "patrol.mp4"))
        messages, log, code = run_to_end(video, *options)
    if code:
        raise SystemExit(log)
    corners, findings = strip.corners(), messages["finding"]
    places = (corners[one["frame"]][0] + one["box"][0] + one["box"][2] // 2 for one in findings)
    views = sum(counted["count"] for coverage in messages["coverage"] for counted in coverage["views"])
    return Counter(place // strip.height for place in places), views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEASCOUT_DATA"), help="the folder that holds bush")
    parser.add_argument("--split", default="val", choices=("val", "test"), help="tune on val; use test only to report")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--height", type=int, nargs="+", default=[640, 1080], help="of the frames; photos are 640")
    arguments = parser.parse_args()
    if not arguments.data:
        parser.error("give --data")
    options = ["--model", arguments.model] if arguments.model else []
    sick, healthy = (photos_of(arguments.data / "bush" / arguments.split, sick) for sick in (True, False))
    print("| Frame | Sick photos found | Findings on each | For 100 healthy | Views at 1, 3 and 10 times the speed |")
    print("|---|---|---|---|---|")
    for height in arguments.height:
        found, false = (patrol(Strip(photos, height, FRAMES_A_PHOTO), options)[0] for photos in (sick, healthy))
        mixed = [photo for pair in zip(sick, healthy, strict=False) for photo in pair][:SPEED_PHOTOS]
        views = [patrol(Strip(mixed, height, frames), options)[1] for frames in SPEEDS]
        figures = (
            f"{Strip(sick, height, 1).width}x{height}",
            f"{len(found) / len(sick):.1%} of {len(sick)}",
            f"{found.total() / max(len(found), 1):.2f}",
            f"{100 * false.total() / len(healthy):.1f}",
            ", ".join(map(str, views)),
        )
        print(f"| {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
