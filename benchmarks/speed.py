"""Teascout beside its peers, in one run, on the same inputs and cores."""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from skimage.restoration import denoise_wavelet

from benchmarks.inputs import noisy, write_film, write_photos
from benchmarks.strips import FPS, HEIGHT, WIDTH, Pan, pictures_of
from benchmarks.timing import Run, mean_ms, median_ms, run_of
from engine import Diagnoser, denoise
from engine.images.resize import resize
from tests.support.processes import EDGE, REPOSITORY, free_endpoint

FRAMES, CALLS, PHOTOS = 100, 60, 24
SHORT_FILM, LONG_FILM = 20, 420  # in frames. Their difference in time is without the start
PEER_EXPORTS = ("onnx", "openvino", "torch")
PEER_SIZE, PEER_DEFAULT_SIZE = "960", "640"
FRAME, FILM = "A decoded 1080p frame, to named spots", "A frame of a 1080p H.264 file"
FOLDER, START, MEMORY = "A folder of 12-megapixel JPEGs, each", "Process start to first verdict", "Its peak memory"
VISUSHRINK = "VisuShrink, 224x224x3"
UNITS = {FRAME: "ms", FILM: "ms", FOLDER: "ms", START: "s", MEMORY: "MB", VISUSHRINK: "ms"}
OURS = "Teascout"

Figures = Iterator[tuple[str, str, float]]  # the work, whose it is, and its cost


class Contest:
    def __init__(self, scratch: Path, peer_python: Path, pictures: Path) -> None:
        pan = Pan.over(pictures_of(pictures))
        self._frames = list(islice(pan.frames(), 0, None, max(len(pan.corners) // FRAMES, 1)))
        np.save(scratch / "frames.npy", self._frames)
        self._films = [
            write_film(scratch / f"{count}.mp4", islice(pan.frames(), count), WIDTH, HEIGHT, "H.264", FPS)
            for count in (SHORT_FILM, LONG_FILM)
        ]
        self._photos = write_photos(scratch / "photos", PHOTOS, 4000, 3000)
        cv2.imwrite(str(photo := scratch / "photo.jpg"), self._frames[0])
        self._photo, self._peer = photo, (peer_python.absolute(), "-m", "benchmarks.peer")
        settings = {"YOLO_OFFLINE": "true", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": str(scratch)}
        settings |= {"XDG_DATA_HOME": str(scratch), "TEASCOUT_DASHBOARD": "none", "PYTHONPATH": str(REPOSITORY)}
        self._place = {"cwd": scratch, "env": os.environ | settings}

    def round(self) -> Figures:
        """The sides take turns, so that a slow spell of the machine falls on both."""
        peers = {(export, size): 0.0 for size in (PEER_DEFAULT_SIZE, PEER_SIZE) for export in PEER_EXPORTS}
        for export, size in peers:
            command = *self._peer, "frames", export, size
            printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, **self._place).stdout
            peers[export, size] = float(printed.split()[-1])
            yield FRAME, f"Ultralytics at {size} px, {export}", peers[export, size]
        with Diagnoser() as diagnoser:
            yield FRAME, OURS, mean_ms(partial(diagnoser.diagnose, tiles="auto"), self._frames)
        yield FILM, OURS, self._film_ms(EDGE, "run", "--bind", free_endpoint(), "--camera")
        yield from self._files(OURS, EDGE, "diagnose")
        for size in (PEER_SIZE, PEER_DEFAULT_SIZE):
            export = min(PEER_EXPORTS, key=lambda export: peers[export, size])
            yield FILM, f"Ultralytics at {size} px, {export}", self._film_ms(*self._peer, "files", export, size)
        for export in PEER_EXPORTS:
            yield from self._files(f"Ultralytics at {PEER_SIZE} px, {export}", *self._peer, "files", export, PEER_SIZE)
        views = [noisy(resize(frame, 224, 224), seed) for seed, frame in enumerate(self._frames[:4])]
        skimage = partial(denoise_wavelet, wavelet="haar", method="VisuShrink", wavelet_levels=4, channel_axis=-1)
        yield VISUSHRINK, OURS, median_ms(denoise, views, CALLS)
        yield VISUSHRINK, "scikit-image", median_ms(skimage, views, CALLS)

    def _film_ms(self, *command: object) -> float:
        short, long = (run_of(*command, film, **self._place).total_s for film in self._films)
        return 1000 * (long - short) / (LONG_FILM - SHORT_FILM)

    def _files(self, side: str, *command: object) -> Figures:
        folder, single = (self._run(command, path) for path in (self._photos, self._photo))
        yield FOLDER, side, 1000 / folder.lines_a_second
        yield START, side, single.first_line_s
        yield MEMORY, side, single.peak_mb

    def _run(self, command: tuple[object, ...], path: Path) -> Run:
        run = run_of(*command, path, **self._place)
        if run.lines != (PHOTOS if path.is_dir() else 1):
            raise SystemExit(f"{command} printed {run.lines} lines, and not one for each photo")
        return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of canopy pictures of one size, to pan over")
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python with peer-requirements.txt")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    costs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(Path(scratch), arguments.peer_python, arguments.pictures)
        for _ in range(arguments.rounds):
            for work, side, cost in contest.round():
                costs[work][side].append(cost)
    print("| Work | Teascout | The peer at its best | Its figure | Ratio |\n|---|---|---|---|---|")
    for work, unit in UNITS.items():
        medians = {side: statistics.median(rounds) for side, rounds in costs[work].items()}
        ours = medians.pop(OURS)
        for kind in sorted({side.partition(",")[0] for side in medians}, reverse=True):
            peer = min((side for side in medians if side.startswith(kind)), key=medians.__getitem__)
            print(f"| {work} | {ours:.3g} {unit} | {peer} | {medians[peer]:.3g} {unit} | {medians[peer] / ours:.1f}x |")


if __name__ == "__main__":
    main()
