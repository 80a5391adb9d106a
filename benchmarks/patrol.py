"""Findings from a rough pan over real canopy through `edge run`, beside the spots in the stills. Needs ffmpeg."""

import argparse
import csv
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.strips import HEIGHT, STEP_PX, Pan, pictures_of
from tests.support.processes import edge, json_lines, run_to_end

HIT_MARGIN_PX, OTHER_MARGIN_PX, MAX_SPOT_PX = 24, 12, 300
RIM_PX = 24  # of the frame, where shake takes a lesion in and out of view


class Score(NamedTuple):
    lesions: int
    found: int
    on_lesions: int
    minor: int  # on a box of minor damage or a dead leaf
    false: int

    def __str__(self) -> str:
        share, each = self.found / self.lesions, self.on_lesions / max(self.found, 1)
        return f"{self.found} of {self.lesions}, {share:.0%} | {each:.2f} | {self.minor} | {self.false}"


class Row:
    """The labelled boxes of pictures that lie side by side. Only the band that the pan shows is scored."""

    def __init__(self, folder: Path, pictures: list[Path], width: int, height: int) -> None:
        places = {path.relative_to(folder).as_posix(): index for index, path in enumerate(pictures)}
        boxes: dict[bool, list[tuple[float, ...]]] = defaultdict(list)
        with (folder / "boxes.csv").open() as table:
            for box in (box for box in csv.DictReader(table) if box["path"] in places):
                x, y, across, down = (float(box[key]) for key in ("cx", "cy", "w", "h"))
                place = (places[box["path"]] + x) * width, y * height, across * width, down * height
                boxes[box["label"] == "damage"].append(place)
        self._lesions, self._others = (np.reshape(boxes[is_damage], (-1, 4)) for is_damage in (True, False))
        self._middle = height / 2

    def score(self, boxes: Iterable[Iterable[float]]) -> Score:
        """Of x, y, width and height on the row. A box too large to point at anything is false."""
        spots = np.reshape(list(boxes), (-1, 4))
        centres, is_small = spots[:, :2] + spots[:, 2:] / 2, spots[:, 2:].max(1) <= MAX_SPOT_PX
        hits, others = (
            (np.abs(centres[:, None] - known[:, :2]) <= known[:, 2:] / 2 + margin).all(2) & is_small[:, None]
            for known, margin in ((self._lesions, HIT_MARGIN_PX), (self._others, OTHER_MARGIN_PX))
        )
        shown, is_stray = hits[:, self._is_shown(self._lesions)], ~hits.any(1) & self._is_shown(centres)
        found = int(shown.any(0).sum())
        minor, false = (int((is_stray & on).sum()) for on in (others.any(1), ~others.any(1)))
        return Score(shown.shape[1], found, max(int(shown.any(1).sum()), found), minor, false)

    def _is_shown(self, centres: np.ndarray) -> np.ndarray:
        return np.abs(centres[:, 1] - self._middle) <= HEIGHT / 2 - RIM_PX


def in_stills(pictures: list[Path], width: int, options: list[object]) -> list[np.ndarray]:
    done = edge("diagnose", "--json", *pictures, *options)
    if done.returncode:
        raise SystemExit(done.stderr)
    stills = enumerate(json_lines(done.stdout))
    return [np.add(spot["box"], (index * width, 0, 0, 0)) for index, still in stills for spot in still["spots"]]


def in_pan(pan: Pan, film: Path, options: list[object]) -> tuple[list[np.ndarray], int]:
    """The findings' boxes on the row, and the number of views."""
    messages, log, code = run_to_end(film if film.exists() else pan.write(film), *options)
    if code:
        raise SystemExit(log)
    boxes = [np.add(finding["box"], (*pan.corners[finding["frame"]], 0, 0)) for finding in messages["finding"]]
    return boxes, sum(views["count"] for coverage in messages["coverage"] for views in coverage["views"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEASCOUT_DATA"), help="holds canopy")
    parser.add_argument("--split", default="val", choices=("val", "test"), help="tune on val; use test only to report")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--step", type=int, nargs="+", default=[STEP_PX], help="pixels from one frame to the next")
    parser.add_argument("--films", type=Path, help="a folder that keeps the videos for the next run")
    arguments = parser.parse_args()
    if not arguments.data:
        parser.error("give --data")
    options = ["--model", arguments.model] if arguments.model else []
    pictures = pictures_of(arguments.data / "canopy" / arguments.split)
    height, width = Pan.over(pictures).picture(0).shape[:2]
    row = Row(arguments.data / "canopy", pictures, width, height)
    print("| Source | Lesions found | On each | On minor damage | False | Views |\n|---|---|---|---|---|---|")
    print(f"| {len(pictures)} stills | {row.score(in_stills(pictures, width, options))} | |", flush=True)
    for step_px in arguments.step:
        with tempfile.TemporaryDirectory() as scratch:
            film = (arguments.films or Path(scratch)) / f"{arguments.split}-{step_px}.mp4"
            boxes, views = in_pan(Pan.over(pictures, is_rough=True, step_px=step_px), film, options)
        print(f"| A pan at {step_px} px a frame | {row.score(boxes)} | {views} |", flush=True)


if __name__ == "__main__":
    main()
