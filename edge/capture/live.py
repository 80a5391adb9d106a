"""Cameras and network streams."""

import re
import threading
import time
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

import cv2

from edge.capture.frames import Frame, Frames, Source, SourceError
from engine.pictures import Picture

VIDEO_DEVICES = Path("/sys/class/video4linux")
FIRST_FRAME_S, SILENCE_S = 15.0, 5.0
POLL_S, RELEASE_S = 0.1, 0.5


class LiveCamera(Source):
    """The newest frame, never the same one twice.

    Drivers queue old frames for a slow reader and can block for ever, so a thread of its own reads without pause,
    and the deadlines are kept outside it.
    """

    is_live = True

    def __init__(self, address: int | str) -> None:
        self._address = address
        self._is_stream = "://" in str(address)
        self.name = stream_name(str(address)) if self._is_stream else str(address)
        self._changed = threading.Condition()
        self._newest: Frame | None = None
        self._failure: SourceError | None = None

    def frames(self, stop: threading.Event) -> Frames:
        done = threading.Event()
        reader = threading.Thread(target=self._read_until, args=(done,), name="camera", daemon=True)
        reader.start()
        try:
            patience_s = FIRST_FRAME_S
            while frame := self._take(stop, patience_s):
                patience_s = SILENCE_S
                yield frame.ready
        finally:
            done.set()
            reader.join(RELEASE_S)

    def _take(self, stop: threading.Event, patience_s: float) -> Frame | None:
        deadline = time.monotonic() + patience_s
        with self._changed:
            while self._newest is None and not stop.is_set():
                if self._failure:
                    raise self._failure
                if time.monotonic() > deadline:
                    raise SourceError(f"camera {self.name} sent no frame for {patience_s:.0f} s; check its connection")
                self._changed.wait(POLL_S)
            frame, self._newest = self._newest, None
        return frame

    def _read_until(self, done: threading.Event) -> None:
        capture = self._open()
        try:
            if not capture.isOpened():
                self._failure = SourceError(f"cannot open camera {self.name}; {self._advice()}")
                return
            for index in count():
                ok, pixels = capture.read()
                if done.is_set() or not ok:
                    self._failure = SourceError(f"camera {self.name} stopped sending frames; check its connection")
                    return
                frame = Frame(self.name, index, Picture.from_frame(pixels), datetime.now(timezone.utc))
                with self._changed:
                    self.dropped += self._newest is not None
                    self._newest = frame
                    self._changed.notify()
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        if not self._is_stream:
            return cv2.VideoCapture(self._address)
        # Only the constructor takes these.
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 10_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, int(SILENCE_S * 1000)]
        return cv2.VideoCapture(self._address, cv2.CAP_FFMPEG, limits)

    def _advice(self) -> str:
        if self._is_stream:
            return "check the address and password, and that the camera is on"
        if cameras := list_cameras():
            return f"cameras found: {', '.join(cameras)}. A listed one may be in use, or need the video group"
        return "no cameras were found. Plug one in, or give a video file or a folder of photos"


def list_cameras(devices: Path = VIDEO_DEVICES) -> list[str]:
    """Such as `0 (HD Webcam)`. A USB camera has a second device for metadata, which gives no pictures."""
    found = sorted((int(device.name.removeprefix("video")), device) for device in devices.glob("video[0-9]*"))
    return [
        f"{number} ({(device / 'name').read_text(errors='replace').strip()})"
        for number, device in found
        if (device / "index").read_text().strip() == "0"
    ]


def stream_name(url: str) -> str:
    """The scheme and host alone: cameras take passwords in the path and the query too."""
    scheme, rest = url.split("://", 1)
    before, _, after = rest.rpartition("@")
    # A password may hold a slash, and a path an at sign. Where the host is in doubt, show none.
    host = "" if re.search("[/?#]", before) else re.split("[/?#]", after)[0]
    return f"{scheme.lower()}://{host}"
