"""From what a user types after `--camera` to a source."""

import os
import re
from pathlib import Path

from edge.capture.devices import Device, has_gstreamer, stream_name
from edge.capture.frames import Source, SourceError
from edge.capture.live import LiveCamera
from edge.capture.photos import Photos
from edge.capture.robot import Robot, RobotCamera
from edge.capture.video import VIDEO_SUFFIXES, Video
from edge.link.keys import Keys
from edge.settings import Settings
from edge.state import state_folder

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
ZEROMQ_SCHEMES = ("tcp://", "ipc://")
KINDS = (
    "a camera index, a device path, csi://0, an rtsp:// or http:// URL, a ZeroMQ endpoint, a video file, a photo or a "
    "folder"
)


def open_robot(settings: Settings) -> Robot | None:
    """The robot that sends the frames, or the one that only directs the node."""
    keys = Keys(state_folder(settings.state))
    if settings.camera and settings.camera.startswith(ZEROMQ_SCHEMES):
        if settings.robot not in (None, settings.camera):
            raise SourceError("a robot that sends frames directs the node on the same socket; leave out --robot")
        return Robot(settings.camera, keys, settings.row, settings.max_fps)
    return Robot(settings.robot, keys, settings.row) if settings.robot else None


def choose_source(settings: Settings, robot: Robot | None = None) -> Source:
    def camera(name: str, address: str) -> Source:
        device = Device(address, *settings.size, settings.camera_fps, settings.exposure_ms)
        return LiveCamera(name, device, settings.max_fps, settings.open_within_s, settings.frozen_after_s)

    text = settings.camera
    if not text:
        raise SourceError(f"no camera is set; give --camera with {KINDS}")
    if re.fullmatch("[0-9]{1,2}", text):
        if os.path.exists(text) and not os.path.exists(f"/dev/video{int(text)}"):
            return Photos([Path(text)])  # such as the folder of row 12
        return camera(text, f"/dev/video{int(text)}")
    if robot and text.startswith(ZEROMQ_SCHEMES):
        return RobotCamera(robot, settings.frozen_after_s)
    if "://" in text:
        scheme = text.split("://")[0]
        if scheme.lower() in STREAM_SCHEMES:
            return camera(stream_name(text), text)
        if not re.fullmatch("(?i)csi://[0-9]{1,2}", text):
            raise SourceError(f"cannot read from this {scheme}:// address; give {KINDS}")
        if not has_gstreamer():
            raise SourceError(f"{text} needs JetPack's OpenCV, and this one has no GStreamer; run `edge doctor`")
        return camera(text, text)
    path = Path(os.path.expanduser(text))
    if path.is_char_device() or (text.startswith(("/dev/video", "/dev/v4l/")) and not path.exists()):
        return camera(text, str(path))
    if not path.exists():
        shown = text.rpartition("@")[2] if ":" in text else text  # a URL without its scheme may hold a password
        raise SourceError(f"{shown}: no such file or folder; give {KINDS}")
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path, settings.max_fps, settings.started)
    return Photos([path])
