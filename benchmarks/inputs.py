"""Drawn frames, photos and videos, with a sensor's noise so that no two are alike and files are of a real size."""

import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from engine.images.drawing import draw_canopy

DIFFERENT_PHOTOS = 4
CODECS = {
    "H.264": ("-c:v", "libx264", "-preset", "veryfast", "-tune", "zerolatency", "-g", "30", "-pix_fmt", "yuv420p"),
    "MJPEG": ("-c:v", "mjpeg", "-q:v", "4", "-pix_fmt", "yuvj420p"),
}
H264_BITS_A_PIXEL = 0.1  # 6 Mbit/s at 1080p and 30 frames a second, as network cameras are set


def noisy(picture: np.ndarray, seed: int) -> np.ndarray:
    noise = 4 * np.random.default_rng(seed).standard_normal(picture.shape, np.float32)
    return cv2.add(picture, noise, dtype=cv2.CV_8U)


def drawn_frame(seed: int) -> np.ndarray:
    return noisy(draw_canopy(1920, 1080, seed, leaf_px=400, spotted_from_x=1440), seed)


def write_photos(folder: Path, count: int, width: int, height: int) -> Path:
    """A few different JPEGs, over and over."""
    folder.mkdir()
    for index in range(count):
        if index < DIFFERENT_PHOTOS:
            pixels = noisy(cv2.resize(drawn_frame(index), (width, height)), index)
            cv2.imwrite(str(folder / f"{index}.jpg"), pixels, (cv2.IMWRITE_JPEG_QUALITY, 92))
        else:
            shutil.copy(folder / f"{index % DIFFERENT_PHOTOS}.jpg", folder / f"{index}.jpg")
    return folder


def write_film(path: Path, frames: Iterable[np.ndarray], width: int, height: int, codec: str, fps: int) -> Path:
    """Needs ffmpeg."""
    raw = "-f", "rawvideo", "-pix_fmt", "bgr24", "-s", f"{width}x{height}", "-r", str(fps), "-i", "-"
    rate = ("-b:v", str(round(H264_BITS_A_PIXEL * width * height * fps))) if codec == "H.264" else ()
    with subprocess.Popen(["ffmpeg", "-v", "error", *raw, *CODECS[codec], *rate, path], stdin=subprocess.PIPE) as coder:
        for frame in frames:
            coder.stdin.write(frame.data)
    return path
