"""Times Ultralytics YOLO11n-cls. `benchmarks.speed` runs this in the peer's own environment, in a scratch folder."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from ultralytics import YOLO

from benchmarks.timing import median_ms

SIZE = 224
WEIGHTS = "peer.pt"
EXPORTS = {"torch": WEIGHTS, "onnx": "peer.onnx", "openvino": "peer_openvino_model"}


def main(export: str, frames: str, calls: str) -> None:
    if not Path(WEIGHTS).exists():
        YOLO("yolo11n-cls.yaml").save(WEIGHTS)  # untrained weights take the same time
    if not Path(EXPORTS[export]).exists():
        YOLO(WEIGHTS).export(format=export, imgsz=SIZE)
    predict = partial(YOLO(EXPORTS[export], task="classify").predict, imgsz=SIZE, verbose=False)
    print(json.dumps(median_ms(predict, list(np.load(frames)), int(calls))))


if __name__ == "__main__":
    main(*sys.argv[1:])
