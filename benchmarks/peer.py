"""Ultralytics YOLO11n-cls. `benchmarks.speed` runs this in the peer's own environment, in a scratch folder."""

import json
import sys
from pathlib import Path

import numpy as np
from ultralytics import YOLO

from benchmarks.timing import median_ms

SIZE = 224
SUFFIXES = {"torch": ".pt", "onnx": ".onnx", "openvino": "_openvino_model"}


def model(export: str, batch: int) -> YOLO:
    """Exported for just this batch size, which suits it best."""
    weights, exported = f"peer{batch}.pt", f"peer{batch}{SUFFIXES[export]}"
    if not Path(weights).exists():
        YOLO("yolo11n-cls.yaml").save(weights)  # untrained weights take the same time
    if not Path(exported).exists():
        YOLO(weights).export(format=export, imgsz=SIZE, batch=batch)
    return YOLO(exported, task="classify")


def frames(export: str, calls: str, boxes: str) -> None:
    """Prints the milliseconds that a decoded frame takes, as the views in `boxes`."""
    cuts = [np.s_[y : y + height, x : x + width] for x, y, width, height in json.loads(boxes)]
    peer = model(export, len(cuts))

    def predict(frame: np.ndarray) -> object:
        return peer.predict([frame[cut] for cut in cuts], imgsz=SIZE, batch=len(cuts), verbose=False)

    print(median_ms(predict, list(np.load("frames.npy")), int(calls)))


def photos(export: str, path: str) -> None:
    """Prints a line for each, as `edge diagnose` does."""
    for result in model(export, 1).predict(path, imgsz=SIZE, verbose=False, stream=True):
        print(result.path, result.probs.top1, flush=True)


if __name__ == "__main__":
    {"frames": frames, "photos": photos}[sys.argv[1]](*sys.argv[2:])
