"""Opening a USB, CSI or network camera with OpenCV, and naming one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import cv2

from engine.runtime.cores import usable_cores

VIDEO_DEVICES = Path("/sys/class/video4linux")
V4L2_MANUAL_EXPOSURE, V4L2_AUTO_EXPOSURE = 1, 3
V4L2_EXPOSURE_UNIT_MS = 0.1
USUAL_PIXELS = 1920 * 1088


@dataclass(frozen=True)
class Device:
    """`address` is a device path, a csi:// address or a URL. A network camera's mode is set on the camera."""

    address: str
    width: int = 1920
    height: int = 1080
    fps: float = 30
    exposure_ms: float | None = None

    @property
    def is_csi(self) -> bool:
        return self.address.lower().startswith("csi://")

    @property
    def is_stream(self) -> bool:
        return "://" in self.address and not self.is_csi

    @property
    def decoder_threads(self) -> int:
        """Each one after the first holds a stream back by a frame, so all the cores are only for large pictures."""
        return usable_cores() if self.width * self.height > USUAL_PIXELS else max(usable_cores() // 2, 1)

    def open(self) -> cv2.VideoCapture:
        if self.is_csi:
            return cv2.VideoCapture(self.csi_pipeline(), cv2.CAP_GSTREAMER)
        if self.is_stream:
            scheme, rest = self.address.split("://", 1)
            return cv2.VideoCapture(f"{scheme.lower()}://{rest}", cv2.CAP_FFMPEG)
        # Resolved each time, because a camera that is plugged in again gets another number.
        capture = cv2.VideoCapture(os.path.realpath(self.address), cv2.CAP_V4L2)
        # The format comes first: USB 2 carries 1080p at a useful rate only as MJPG.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.height)
        capture.set(cv2.CAP_PROP_FPS, self.fps)
        # A camera keeps the last program's exposure, so automatic has to be asked for too.
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE if self.exposure_ms else V4L2_AUTO_EXPOSURE)
        if self.exposure_ms:
            capture.set(cv2.CAP_PROP_EXPOSURE, max(round(self.exposure_ms / V4L2_EXPOSURE_UNIT_MS), 1))
        return capture

    def csi_pipeline(self) -> str:
        exposure_ns = round((self.exposure_ms or 0) * 1e6)
        exposure = f' exposuretimerange="{exposure_ns} {exposure_ns}"' if exposure_ns else ""
        return (
            f"nvarguscamerasrc sensor-id={int(self.address[len('csi://') :])}{exposure} ! "
            f"video/x-raw(memory:NVMM),width={self.width},height={self.height},framerate={round(self.fps)}/1 ! "
            "nvvidconv ! video/x-raw,format=BGRx ! videoconvert ! video/x-raw,format=BGR ! "
            "appsink drop=true max-buffers=1 sync=false"
        )

    def advice(self) -> str:
        """For a camera that does not open."""
        if self.is_stream:
            return "check the address and password, and that the camera is on"
        if self.is_csi:
            return "check its ribbon cable and the size setting, and restart nvargus-daemon"
        if os.path.exists(self.address) and not os.access(self.address, os.R_OK | os.W_OK):
            return "add this user to the video group"
        if cameras := list_cameras():
            return f"cameras found: {', '.join(cameras)}. A listed one may be in use"
        return "no cameras were found. Plug one in, or give a video file or a folder of photos"


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()))


def list_cameras(devices: Path = VIDEO_DEVICES) -> list[str]:
    """Such as `0 (HD Webcam)`. A USB camera has a second device for metadata, which gives no pictures."""
    found = sorted((int(device.name.removeprefix("video")), device) for device in devices.glob("video[0-9]*"))
    try:
        return [
            f"{number} ({(device / 'name').read_text(errors='replace').strip()})"
            for number, device in found
            if (device / "index").read_text().strip() == "0"
        ]
    except OSError:  # unplugged meanwhile
        return []


def stream_name(url: str) -> str:
    """The scheme and host alone: cameras take passwords in the path and the query too."""
    scheme, rest = url.split("://", 1)
    before, _, after = rest.rpartition("@")
    # A password may hold a slash, and a path an at sign. Where the host is in doubt, show none.
    host = "" if re.search("[/?#]", before) else re.split("[/?#]", after)[0]
    return f"{scheme.lower()}://{host}"
