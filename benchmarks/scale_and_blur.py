"""How small and how smeared a sick leaf may be."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from engine import Diagnoser
from engine.datasets import Sample, list_sources
from engine.images.changes import motion_blur
from engine.images.resize import resize
from engine.results import HEALTHY, is_damage

WIDTH, HEIGHT = 1920, 1080
LEAF_PX = (900, 500, 300, 200, 150, 110, 80, 60)
SMEAR_PX, SMEARED_LEAF_PX = (3, 6, 10, 15, 25), 200
DAMAGED = ("diseased", "unknown")


def at_size(leaf_px: int, sample: Sample) -> np.ndarray:
    """The photo in the middle of a plain frame, scaled so that its largest boxed leaf has this length."""
    leaf = max(sample.leaves, key=lambda box: max(box.w, box.h))
    side = round(leaf_px / max(leaf.w, leaf.h))
    shift = np.column_stack([np.eye(2), np.round((WIDTH / 2 - side * leaf.cx, HEIGHT / 2 - side * leaf.cy))])
    return cv2.warpAffine(resize(sample.pixels(side), side, side), shift, (WIDTH, HEIGHT), borderValue=(25, 40, 30))


def smeared(length_px: int, sample: Sample) -> np.ndarray:
    return motion_blur(at_size(SMEARED_LEAF_PX, sample), length_px, 0)


def row(diagnoser: Diagnoser, samples: Sequence[Sample], view: Callable[[Sample], np.ndarray]) -> str:
    healthy, sick = [s for s in samples if s.label == HEALTHY], [s for s in samples if is_damage(s.label)]
    found, false = ([diagnoser.diagnose(view(sample)) for sample in part] for part in (sick, healthy))
    shares = (
        [result.status in DAMAGED for result in found],
        [result.label == sample.label for result, sample in zip(found, sick, strict=True)],
        [result.status == "unusable" for result in found],
        [result.status in DAMAGED for result in false],
    )
    return " | ".join(f"{np.mean(cases):.2f}" for cases in shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds bush")
    parser.add_argument("--split", default="val", help="choose on val; use test only to report")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    boxed = [s for s in list_sources([arguments.data / "bush"])[0] if s.split == arguments.split and s.leaves]
    with Diagnoser(arguments.model) as diagnoser:
        for title, lengths, view in (("Leaf", LEAF_PX, at_size), ("Smear", SMEAR_PX, smeared)):
            print(f"| {title}, in px of a 1080p frame | Sick flagged | Named right | Unusable | Healthy flagged |")
            print("|---|---|---|---|---|")
            for length in lengths:
                print(f"| {length} | {row(diagnoser, boxed, partial(view, length))} |", flush=True)
            print()


if __name__ == "__main__":
    main()
