"""Whole commands, from the start of the process, on small and large inputs."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
from PIL import Image

from benchmarks.inputs import write_photos
from benchmarks.timing import run_of
from engine.images.pictures import read_picture
from tests.support.processes import EDGE

Row = tuple[str, tuple[object, ...]]  # the input in words, and the arguments


def on_drawn_photos(scratch: Path) -> Iterator[Row]:
    yield "", ("--help",)
    for count, width, height in ((1, 640, 640), (500, 640, 640), (5000, 640, 640), (40, 4000, 3000), (10, 8000, 6000)):
        folder = write_photos(scratch / f"{count}-{width}", count, width, height)
        yield f"{count:,} JPEG of {width}x{height}", ("diagnose", folder)
    photo = Image.fromarray(cv2.cvtColor(read_picture(scratch / "40-4000" / "0.jpg").pixels, cv2.COLOR_BGR2RGB))
    for kind, quick in (("PNG", {"compress_level": 1}), ("HEIC", {"enc_params": {"preset": "ultrafast"}})):
        photo.save(path := scratch / f"photo.{kind}", **quick)
        yield f"10 {kind} of 4000x3000", ("diagnose", *[path] * 10)


def on_labelled_photos(scratch: Path, data: Path) -> Iterator[Row]:
    bush, tddet, out = data / "bush", data / "tddet", ("--out", scratch / "made.bundle")
    yield "`bush/val`, with the corruptions", ("evaluate", "starter", bush, "--split", "val", "--out", scratch)
    yield "all of `bush`, with the corruptions", ("evaluate", "starter", bush, "--split", "all", "--out", scratch)
    yield "`tddet`", ("adapt", tddet, *out)
    yield "`tddet`, 1 epoch", ("train", tddet, "--epochs", 1, *out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEASCOUT_DATA"), help="holds bush and tddet")
    data = parser.parse_args().data
    print("| Command | Input | Time | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for words, arguments in (*on_drawn_photos(scratch), *(on_labelled_photos(scratch, data) if data else ())):
            run = run_of(EDGE, *arguments)
            print(f"| `edge {arguments[0]}` | {words} | {run.total_s:.1f} s | {run.peak_mb:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
