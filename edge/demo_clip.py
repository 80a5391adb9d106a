"""The demo's clip: a camera panning over drawn tea canopy."""

from pathlib import Path

import cv2

from engine.drawing import draw_canopy

WIDTH, HEIGHT, FPS, FRAMES = 960, 540, 10, 40
STEP_PX = 48
LEAF_PX = 330


def write_clip(path: Path) -> None:
    """Clean leaves first, then some with spots."""
    length = WIDTH + STEP_PX * (FRAMES - 1)
    strip = draw_canopy(length, HEIGHT, seed=3, leaf_px=LEAF_PX, spotted_from_x=length * 3 // 5)
    # OpenCV's own Motion JPEG writer is in every build; FFmpeg's encoders are not.
    writer = cv2.VideoWriter(str(path), cv2.CAP_OPENCV_MJPEG, cv2.VideoWriter.fourcc(*"MJPG"), FPS, (WIDTH, HEIGHT))
    for left in range(0, STEP_PX * FRAMES, STEP_PX):
        writer.write(strip[:, left : left + WIDTH].copy())
    writer.release()
