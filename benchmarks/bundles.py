"""How much faster a pruned bundle's networks run than those that they came from."""

import argparse
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from benchmarks.timing import median_ms
from engine.bundle import Bundle, Network
from engine.preprocessing.pyramid import level_sizes, padded
from engine.runners.choice import open_runners
from engine.runners.reference import reference_views

ROUNDS, RUNS_IN_A_ROUND = 5, 12
CASES = {"a 1080p frame's finest level": ("detector", 1), "1 crop": ("classifier", 1), "8 crops": ("classifier", 8)}


def batches_for(network: Network, count: int) -> list[np.ndarray]:
    views = reference_views(network.preprocessing)
    if network.is_detector:
        views = [padded(cv2.resize(view, level_sizes(1920, 1080)[0])) for view in views]
    return [network.preprocessing.batch_of([view] * count) for view in views]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs="+", help="the unpruned one first")
    paths = parser.parse_args().bundles
    bundles = [Bundle.load(path) for path in paths]
    runners = [open_runners(bundle) for bundle in bundles]
    print("| Bundle | Network | Input | Time | Ratio |\n|---|---|---|---|---|")
    for case, (role, count) in CASES.items():
        jobs = [(own[role].run, batches_for(b.networks[role], count)) for b, own in zip(bundles, runners, strict=True)]
        rounds = [[median_ms(*job, RUNS_IN_A_ROUND) for job in jobs] for _ in range(ROUNDS)]
        times = [median(own) for own in zip(*rounds, strict=True)]
        for path, time_ms in zip(paths, times, strict=True):
            print(f"| {path.name} | {role} | {case} | {time_ms:.2f} ms | {times[0] / time_ms:.2f}x |")


if __name__ == "__main__":
    main()
