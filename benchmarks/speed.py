"""Teascout beside its peers, in one run, on the same inputs and cores."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from skimage.restoration import denoise_wavelet

from benchmarks.inputs import drawn_frame, noisy, write_photos
from benchmarks.timing import Run, median_ms, run_of
from engine import Diagnoser, denoise
from engine.bundle import Bundle
from engine.images.resize import resize
from engine.images.tiling import tile_boxes
from engine.runtime.cores import usable_cores
from tests.support.processes import EDGE, REPOSITORY

CALLS, PHOTOS = 60, 24
PEER_EXPORTS = ("onnx", "openvino", "torch")
ONE_VIEW, TILES, NETWORK = (
    "Decoded 1080p frame, one view",
    "Decoded 1080p frame, 8 tiles",
    "The network alone, one view",
)
FOLDER, START, MEMORY = "A folder of 12-megapixel JPEGs, each", "Process start to first verdict", "Its peak memory"
VISUSHRINK = "VisuShrink, 224x224x3"
UNITS = {ONE_VIEW: "ms", TILES: "ms", NETWORK: "ms", FOLDER: "ms", START: "s", MEMORY: "MB", VISUSHRINK: "ms"}
OURS = "Teascout"

Figures = Iterator[tuple[str, str, float]]  # the work, whose it is, and its cost


class Contest:
    def __init__(self, scratch: Path, peer_python: Path) -> None:
        self._scratch, self._frames = scratch, [drawn_frame(seed) for seed in range(4)]
        np.save(scratch / "frames.npy", self._frames)
        self._photos = write_photos(scratch / "photos", PHOTOS, 4000, 3000)
        self._photo = write_photos(scratch / "photo", 1, 640, 640) / "0.jpg"
        self._peer = peer_python.absolute(), "-m", "benchmarks.peer"
        settings = {"YOLO_OFFLINE": "true", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": str(scratch)}
        self._place = {"cwd": scratch, "env": os.environ | settings | {"PYTHONPATH": str(REPOSITORY)}}

    def round(self) -> Figures:
        """The sides take turns, so that a slow spell of the machine falls on both."""
        yield from self._decoded_frames()
        yield from self._networks()
        yield from self._files(OURS, EDGE, "diagnose")
        for export in PEER_EXPORTS:
            yield from self._files(f"Ultralytics, {export}", *self._peer, "photos", export)
        views = [noisy(resize(frame, 224, 224), seed) for seed, frame in enumerate(self._frames)]
        skimage = partial(denoise_wavelet, wavelet="haar", method="VisuShrink", wavelet_levels=4, channel_axis=-1)
        yield VISUSHRINK, OURS, median_ms(denoise, views, CALLS)
        yield VISUSHRINK, "scikit-image", median_ms(skimage, views, CALLS)

    def _decoded_frames(self) -> Figures:
        for work, tiles in ((ONE_VIEW, 1), (TILES, "auto")):
            with Diagnoser() as diagnoser:
                diagnose = partial(diagnoser.diagnose, tiles=tiles)
                if any(tile.status == "unusable" for frame in self._frames for tile in diagnose(frame).tiles):
                    raise SystemExit("a view failed the quality gate, so it would skip the network")
                yield work, OURS, median_ms(diagnose, self._frames, CALLS)
            for export in PEER_EXPORTS:
                command = *self._peer, "frames", export, str(CALLS), json.dumps(tile_boxes(1920, 1080, tiles))
                printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, **self._place).stdout
                yield work, f"Ultralytics, {export}", float(printed.split()[-1])

    def _networks(self) -> Figures:
        """Both in a plain session of ONNX Runtime."""
        bundle, peer = Bundle.load(), (self._scratch / "peer1.onnx").read_bytes()
        views = bundle.preprocessing.batch_of([bundle.preprocessing.resize(frame) for frame in self._frames])[:, None]
        for side, graph, scale in ((OURS, bundle.network, 1), ("Ultralytics, onnx", peer, 255)):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = usable_cores()
            session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            inputs = [{session.get_inputs()[0].name: view / scale} for view in views]
            yield NETWORK, side, median_ms(partial(session.run, None), inputs, 3 * CALLS)
            del session  # its threads spin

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
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python with peer-requirements.txt")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    costs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(Path(scratch), arguments.peer_python)
        for _ in range(arguments.rounds):
            for work, side, cost in contest.round():
                costs[work][side].append(cost)
    print("| Work | Teascout | The peer at its best | Its figure | Ratio |\n|---|---|---|---|---|")
    for work, unit in UNITS.items():
        medians = {side: statistics.median(rounds) for side, rounds in costs[work].items()}
        ours = medians.pop(OURS)
        peer = min(medians, key=medians.__getitem__)
        print(f"| {work} | {ours:.3g} {unit} | {peer} | {medians[peer]:.3g} {unit} | {medians[peer] / ours:.1f}x |")


if __name__ == "__main__":
    main()
