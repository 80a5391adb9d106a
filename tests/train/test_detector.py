"""Boxed pictures, through the commands, to a pruned bundle that finds their damage."""

import cv2
import numpy as np

from engine import Diagnoser
from engine.bundle import Bundle
from tests.support.files import leaves, save
from tests.support.processes import edge

SIDE, BLUE = 320, (230, 90, 40)  # which the starter was never taught


def picture(seed):
    centre = np.random.default_rng(seed).integers(60, SIDE - 60, 2).tolist()
    return cv2.circle(cv2.resize(leaves(seed, 80), (SIDE, SIDE)), centre, 16, BLUE, -1), centre


def found(bundle):
    with Diagnoser(bundle) as diagnoser:
        seen = [(diagnoser.diagnose(pixels).spots, centre) for pixels, centre in map(picture, range(100, 110))]
    return sum(len(spots) == 1 and spots[0].box.holds(*centre) for spots, centre in seen)


def test_boxed_pictures_train_and_prune_both_networks(tmp_path):
    rows = ["path,label,cx,cy,w,h"]
    for seed in range(16):
        pixels, (x, y) = picture(seed)
        save(tmp_path / "data" / (name := f"{'val' if seed % 4 == 0 else 'train'}/{seed}.png"), pixels)
        rows.append(f"{name},blue spot,{x / SIDE},{y / SIDE},0.2,0.2")
    (tmp_path / "data" / "boxes.csv").write_text("\n".join(rows))
    whole, pruned, data = tmp_path / "whole.bundle", tmp_path / "pruned.bundle", tmp_path / "data"
    done = edge("train", data, "--out", whole, "--detector-epochs", 10, "--epochs", 5, "--batch-size", 16)
    assert done.returncode == 0, done.stderr
    assert found(whole) >= 8
    shares = ("--keep", 0.8, "--detector-keep", 0.7)
    done = edge("prune", whole, data, "--out", pruned, *shares, "--episodes", 2, "--detector-epochs", 3, "--epochs", 1)
    assert done.returncode == 0, done.stderr
    bundle = Bundle.load(pruned)
    assert (bundle.labels, bundle.verifier, bundle.has_own_detector) == (("blue spot", "healthy"), None, True)
    for role, share in (("detector", 0.7), ("classifier", 0.8)):
        record = bundle.networks[role].training["pruning"]
        assert record["after"]["macs"] <= share * record["before"]["macs"]
    assert found(pruned) >= 7
    assert not list(tmp_path.glob("*.checkpoint"))
