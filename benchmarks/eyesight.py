"""How small and how smeared a sick leaf may be, and whether the damage map points at the publishers' boxes."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from calibrate.evaluation.corruptions import motion_blur
from edge.findings.looks import DAMAGED, heat_of
from engine import Diagnoser
from engine.datasets import Sample, list_sources
from engine.images.pictures import Picture
from engine.images.resize import resize
from engine.results import HEALTHY, is_damage

TILE_PX, HEAT_PX = 448, 56
LEAF_SHARES = (0.9, 0.6, 0.45, 0.33, 0.25, 0.17)  # the leaf's length over the tile's side
SMEAR_SHARES = (0, 0.01, 0.02, 0.03, 0.05, 0.08)  # the camera's travel while the shutter is open, likewise


def at_size(share: float, sample: Sample, canopy: Sample) -> np.ndarray:
    """The photo scaled so that its largest boxed leaf has this length, in the middle of a healthy photo."""
    leaf = max(sample.leaves, key=lambda box: max(box.w, box.h))
    side = round(share * TILE_PX / max(leaf.w, leaf.h))
    shift = np.column_stack([np.eye(2), np.round(TILE_PX / 2 - side * np.array([leaf.cx, leaf.cy]))])
    tile, photo = resize(canopy.pixels(TILE_PX), TILE_PX, TILE_PX), resize(sample.pixels(side), side, side)
    return cv2.warpAffine(photo, shift, (TILE_PX, TILE_PX), tile, borderMode=cv2.BORDER_TRANSPARENT)


def smeared(share: float, sample: Sample, _: Sample) -> np.ndarray:
    return motion_blur(resize(sample.pixels(TILE_PX), TILE_PX, TILE_PX), max(share * TILE_PX, 1), 0)


def row(diagnoser: Diagnoser, samples: Sequence[Sample], view: Callable[[Sample, Sample], np.ndarray]) -> str:
    healthy, sick = [s for s in samples if s.label == HEALTHY], [s for s in samples if is_damage(s.label)]
    found, false = (
        [diagnoser.diagnose(view(sample, healthy[index % len(healthy) - 1])) for index, sample in enumerate(part)]
        for part in (sick, healthy)
    )
    shares = (
        [result.status in DAMAGED for result in found],
        [result.label == sample.label for result, sample in zip(found, sick, strict=True)],
        [result.status == "unusable" for result in found],
        [result.status in DAMAGED for result in false],
    )
    return " | ".join(f"{np.mean(cases):.2f}" for cases in shares)


def pointing(diagnoser: Diagnoser, samples: Sequence[Sample]) -> str:
    """Over the sick photos that are flagged. Photographers centre the damage, so the middle is the guess to beat."""
    cases = []
    for sample in (sample for sample in samples if is_damage(sample.label)):
        diagnosis, (damage,) = diagnoser.examine(diagnoser.prepare(Picture.from_frame(sample.pixels(TILE_PX)), 1))
        if damage is not None and diagnosis.status in DAMAGED:
            places = (np.arange(HEAT_PX) + 0.5) / HEAT_PX
            boxed = np.any(
                [(abs(places - b.cx) <= b.w / 2) & (abs(places - b.cy) <= b.h / 2)[:, None] for b in sample.leaves], 0
            )
            heat, middle = heat_of(damage, HEAT_PX), HEAT_PX // 2
            cases.append(
                (boxed.flat[heat.argmax()], boxed[middle, middle], heat[boxed].sum() / heat.sum(), boxed.mean())
            )
    return " | ".join([str(len(cases)), *(f"{share:.2f}" for share in np.mean(cases, 0))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds bush and tddet")
    parser.add_argument("--split", default="val", help="choose on val; use test only to report")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    boxed = {
        name: [s for s in list_sources([arguments.data / name])[0] if s.split == arguments.split and s.leaves]
        for name in ("bush", "tddet")
    }
    with Diagnoser(arguments.model) as diagnoser:
        for title, shares, view in (("Leaf", LEAF_SHARES, at_size), ("Smear", SMEAR_SHARES, smeared)):
            print(f"| {title}, of the tile's side | Sick flagged | Named right | Unusable | Healthy flagged |")
            print("|---|---|---|---|---|")
            for share in shares:
                print(f"| {share:.0%} | {row(diagnoser, boxed['bush'], partial(view, share))} |", flush=True)
            print()
        print("| Set | Photos | Peak in a box | The middle in a box | Heat in the boxes | Area in the boxes |")
        print("|---|---|---|---|---|---|")
        for name, samples in boxed.items():
            print(f"| {name} | {pointing(diagnoser, samples)} |")


if __name__ == "__main__":
    main()
