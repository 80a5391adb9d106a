"""Teascout beside its peers, in one run, on the same inputs and cores."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from skimage.restoration import denoise_wavelet

from benchmarks.timing import median_ms
from engine import Diagnoser, denoise
from engine.drawing import draw_canopy
from engine.resize import resize

ROUNDS, CALLS = 3, 100
PEER_EXPORTS = ("torch", "onnx", "openvino")


def noisy(picture: np.ndarray, seed: int) -> np.ndarray:
    return np.clip(picture + np.random.default_rng(seed).normal(0, 4, picture.shape), 0, 255).astype(np.uint8)


def time_peer(python: Path, export: str, scratch: Path) -> float:
    settings = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(scratch), "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [python.absolute(), "-m", "benchmarks.peer", export, "frames.npy", str(CALLS)]
    done = subprocess.run(command, cwd=scratch, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python with peer-requirements.txt")
    peer_python = parser.parse_args().peer_python

    frames = [noisy(draw_canopy(1920, 1080, seed, leaf_px=400), seed) for seed in range(4)]
    views = [noisy(resize(frame, 224, 224), seed) for seed, frame in enumerate(frames)]
    skimage = partial(denoise_wavelet, wavelet="haar", method="VisuShrink", wavelet_levels=4, channel_axis=-1)
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "frames.npy"), frames)
        # The sides take turns, so that a slow spell of the machine falls on both.
        for _ in range(ROUNDS):
            times["denoise"].append(median_ms(denoise, views, CALLS))
            times["scikit-image"].append(median_ms(skimage, views, CALLS))
            with Diagnoser() as diagnoser:
                if any(diagnoser.diagnose(frame).status == "unusable" for frame in frames):
                    raise SystemExit("a frame failed the quality gate, so it would skip the network")
                times["diagnose"].append(median_ms(diagnoser.diagnose, frames, CALLS))
            for export in PEER_EXPORTS:
                times[f"Ultralytics, {export}"].append(time_peer(peer_python, export, Path(scratch)))

    ms = {name: statistics.median(rounds) for name, rounds in times.items()}
    print("| Work | Teascout | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    rows = [("VisuShrink, 224x224x3", "denoise", "scikit-image")]
    rows += [("Decoded 1080p frame, one view", "diagnose", f"Ultralytics, {export}") for export in PEER_EXPORTS]
    for work, ours, peer in rows:
        print(f"| {work} | {ms[ours]:.3g} ms | {peer} | {ms[peer]:.3g} ms | {ms[peer] / ms[ours]:.1f}x |")


if __name__ == "__main__":
    main()
