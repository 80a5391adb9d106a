"""From what a user types after `--camera` to a source."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from edge.capture.frames import Source, SourceError
from edge.capture.live import LiveCamera
from edge.capture.photos import Photos
from edge.capture.video import VIDEO_SUFFIXES, Video
from engine.pictures import Picture

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
KINDS = "a camera index, a device path, an rtsp:// or http:// URL, a video file, a photo or a folder"


def choose_source(text: str, read_photo: Callable[[Path], Picture]) -> Source:
    if re.fullmatch("[0-9]{1,2}", text):  # OpenCV reads the hundreds of a larger index as a choice of driver
        if os.path.exists(text) and not os.path.exists(f"/dev/video{int(text)}"):
            return Photos([Path(text)], read_photo)  # such as the folder of row 12
        return LiveCamera(int(text))
    if "://" in text:
        scheme = text.split("://")[0]
        if scheme.lower() not in STREAM_SCHEMES:
            raise SourceError(f"cannot read from {scheme}:// addresses; give {KINDS}")
        return LiveCamera(text)
    path = Path(os.path.expanduser(text))
    if path.is_char_device() or (text.startswith(("/dev/video", "/dev/v4l/")) and not path.exists()):
        return LiveCamera(text)
    if not text or not path.exists():
        raise SourceError(f"{text or '--camera'}: no such file or folder; give {KINDS}")
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    return Photos([path], read_photo)
