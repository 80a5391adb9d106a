"""How much faster a pruned network runs than the one that it came from."""

import argparse
from pathlib import Path
from statistics import median

from benchmarks.timing import median_ms
from engine.bundle import Bundle
from engine.runners.choice import open_runner
from engine.runners.reference import reference_views

ROUNDS, VIEWS_IN_A_ROUND = 5, 48


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", type=Path, nargs="+", help="the unpruned one first")
    paths = parser.parse_args().bundles
    bundles = [Bundle.load(path) for path in paths]
    runners, preprocessing = [open_runner(bundle) for bundle in bundles], bundles[0].preprocessing
    print("| Bundle | Views | Network | Ratio |\n|---|---|---|---|")
    for views in (1, 8):
        batches = [preprocessing.batch_of([view] * views) for view in reference_views(preprocessing)]
        rounds = [[median_ms(one.run, batches, VIEWS_IN_A_ROUND // views) for one in runners] for _ in range(ROUNDS)]
        times = [median(own) for own in zip(*rounds, strict=True)]
        for path, time_ms in zip(paths, times, strict=True):
            print(f"| {path.name} | {views} | {time_ms:.2f} ms | {times[0] / time_ms:.2f}x |")


if __name__ == "__main__":
    main()
