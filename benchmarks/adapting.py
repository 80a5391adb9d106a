"""What `edge adapt` learns from 20 photos a class, and what it forgets."""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy import scores
from engine.results import is_damage

PHOTOS_A_CLASS = 20
TRIALS = (("tddet", False), ("datta", False), ("datta", True))  # the set, and whether its sick classes alone
MEASURES = ("named right", "sick wrongly named", "false alarms")


def trial(data: Path, name: str, sick_only: bool, seed: int, split: str, options: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        photos, out = Path(folder, "photos"), Path(folder, "adapted.bundle")
        for source in sorted((data / name / "train").iterdir()):
            if is_damage(source.name) or not sick_only:
                (photos / source.name).mkdir(parents=True)
                for photo in random.Random(seed).sample(sorted(source.iterdir()), PHOTOS_A_CLASS):
                    shutil.copy(photo, photos / source.name)
        started = time.monotonic()
        command = [Path(sys.executable).with_name("edge"), "adapt", photos, "--out", out, *options]
        subprocess.run(command, stdout=sys.stderr, check=True)
        figures = {"seconds": time.monotonic() - started}
        return figures | scored(data, name, split, ["--model", str(out)])


def scored(data: Path, name: str, split: str, options: list[str]) -> dict[str, float]:
    found = scores(data / name, split, options)
    kept = {"bush macro-F1": scores(data / "bush", split, options)["macro-F1"]}
    return {measure: found[measure] for measure in MEASURES if measure in found} | kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds bush, tddet and datta")
    parser.add_argument("--split", default="val", help="choose on val; use test only to report")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    options = ["--model", str(arguments.model.absolute())] if arguments.model else []
    print("| Adapted on | Measure | Before | After | Each draw |\n|---|---|---|---|---|")
    for name, sick_only in TRIALS:
        before = scored(arguments.data, name, arguments.split, options)
        draws = [trial(arguments.data, name, sick_only, n, arguments.split, options) for n in range(arguments.draws)]
        for measure in draws[0]:
            each, was = [draw[measure] for draw in draws], f"{before[measure]:.3f}" if measure in before else ""
            shown = f"{fmean(each):.3f} | {', '.join(f'{figure:.3f}' for figure in each)}"
            print(f"| {name}{', sick only' * sick_only} | {measure} | {was} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
