"""Pictures for people: evidence, previews and recorded frames."""

import cv2
import numpy as np
import simplejpeg

from engine.images.resize import resize

EVIDENCE_PX, PREVIEW_PX = 640, 480
EVIDENCE_QUALITY = 75  # a day's patrol can give a hundred thousand findings
SHARPNESS_PX = 224


def reduced(pixels: np.ndarray, longest_px: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    scale = longest_px / max(width, height)
    return resize(pixels, max(round(width * scale), 1), max(round(height * scale), 1)) if scale < 1 else pixels


def jpeg_of(pixels: np.ndarray, longest_px: int | None = None, quality: int = 85) -> bytes:
    pixels = reduced(pixels, longest_px) if longest_px else pixels
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "BGR", "420")


def sharpness_of(pixels: np.ndarray) -> float:
    """Comparable between pictures of one scene, whatever the light: fine detail along the worse axis, over contrast."""
    grey = cv2.cvtColor(cv2.resize(pixels, (SHARPNESS_PX, SHARPNESS_PX)), cv2.COLOR_BGR2GRAY)
    detail = min(cv2.norm(cv2.Sobel(grey, cv2.CV_16S, *orders), cv2.NORM_L2) for orders in ((2, 0), (0, 2)))
    return detail / SHARPNESS_PX / (float(cv2.meanStdDev(grey)[1].item()) + 1)


def focus_of(pixels: np.ndarray) -> float:
    """A score to turn the lens by: the sharpness of the frame's middle, at the camera's own resolution."""
    top, left = (max(side - 2 * SHARPNESS_PX, 0) // 2 for side in pixels.shape[:2])
    return 100 * sharpness_of(pixels[top : top + 2 * SHARPNESS_PX, left : left + 2 * SHARPNESS_PX])
