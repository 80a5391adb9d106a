"""The model card's figures, through `edge diagnose`."""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from calibrate.scores import macro_f1
from engine.results import HEALTHY, NOT_TEA

BUSH_CLASSES = ("healthy", "leaf_rust", "mosquito_bug", "red_spider_mite")
SHARED_DISEASES = ("algal_spot", "brown_blight")  # those of tddet that the starter was taught
CALIBRATION_BINS = 10


def diagnose(data_set: Path, split: str, options: list[str]) -> dict[str, np.ndarray]:
    """One column each for the truth, the photo's origin, the status, the answer and its confidence."""
    command = [Path(sys.executable).with_name("edge"), "diagnose", "--json", split, *options]
    lines = subprocess.run(command, cwd=data_set, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    with (data_set / "manifest.csv").open(newline="") as file:
        manifest = {row["path"]: row for row in csv.DictReader(file)}
    rows = []
    for said in map(json.loads, lines):
        photo = manifest[said["source"]]
        answer = said["label"] or said["status"]
        rows.append((photo["label"], photo["source"], said["status"], answer, said["confidence"] or 0))
    columns = map(np.array, zip(*rows, strict=True))
    return dict(zip(("truth", "origin", "status", "answer", "confidence"), columns, strict=True))


def calibration_error(right: np.ndarray, confidence: np.ndarray) -> float:
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(right))


def scores(data_set: Path, split: str, options: list[str]) -> dict[str, float]:
    truth, origin, status, answer, confidence = diagnose(data_set, split, options).values()
    right, healthy, sick = answer == truth, truth == HEALTHY, ~np.isin(truth, (HEALTHY, NOT_TEA))
    flagged, answered = np.isin(status, ("diseased", "unknown")), np.isin(status, ("healthy", "diseased", "not_tea"))
    shares = {
        "named right": right,
        "sick flagged": flagged[sick],
        "sick named right": right[sick],
        "sick wrongly named": ((status == "diseased") & ~right)[sick],
        "algal_spot and brown_blight named right": right[np.isin(truth, SHARED_DISEASES) & (origin == "tddet")],
        "false alarms": ~right[healthy],
        "false alarms, lyu's photos alone": ~right[healthy & (origin == "lyu")],
        "not_tea flagged": flagged[truth == NOT_TEA],
    }
    found = {"macro-F1": macro_f1(answer, truth, BUSH_CLASSES)} if data_set.name == "bush" else {}
    found |= {name: float(cases.mean()) for name, cases in shares.items() if len(cases)}
    return found | {"calibration error": calibration_error(right[answered], confidence[answered])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+", help="data sets, each with a manifest.csv")
    parser.add_argument("--split", default="val", help="choose on val; use test only to report")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    options = ["--model", str(arguments.model.absolute())] if arguments.model else []
    print("| Photos | Measure | Figure |\n|---|---|---|")
    for data_set in arguments.sets:
        for name, figure in scores(data_set, arguments.split, options).items():
            print(f"| {data_set.name}/{arguments.split} | {name} | {figure:.3f} |")


if __name__ == "__main__":
    main()
