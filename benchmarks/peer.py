"""Ultralytics' YOLO11n detector. `benchmarks.speed` runs this in the peer's own environment, in a scratch folder."""

import sys
from pathlib import Path

import numpy as np
from ultralytics import YOLO

from benchmarks.timing import mean_ms

SUFFIXES = {"torch": ".pt", "onnx": ".onnx", "openvino": "_openvino_model"}


def shape_of(size: str) -> tuple[int, int]:
    """A 1080p frame at this width, padded to its stride. A square export would take longer."""
    return -(-int(size) * 9 // 16 // 32) * 32, int(size)


def model(export: str, size: str) -> YOLO:
    weights, exported = f"peer{size}.pt", f"peer{size}{SUFFIXES[export]}"
    if not Path(weights).exists():
        YOLO("yolo11n.yaml").save(weights)  # untrained weights take the same time, and give it no boxes to sort
    if not Path(exported).exists():
        YOLO(weights).export(format=export, imgsz=shape_of(size))
    return YOLO(exported, task="detect")


def frames(export: str, size: str) -> None:
    """Prints the milliseconds that a decoded frame takes."""
    peer = model(export, size)
    print(mean_ms(lambda frame: peer.predict(frame, imgsz=shape_of(size), verbose=False), list(np.load("frames.npy"))))


def files(export: str, size: str, path: str) -> None:
    """Prints a line for each photo or frame, as `edge diagnose` does."""
    for result in model(export, size).predict(path, imgsz=shape_of(size), verbose=False, stream=True):
        print(result.path, len(result.boxes), flush=True)


if __name__ == "__main__":
    {"frames": frames, "files": files}[sys.argv[1]](*sys.argv[2:])
