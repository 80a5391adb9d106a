"""The process that reads a camera. A read that never returns cannot be interrupted, but a process can be killed.

It reads without pause, since drivers queue old frames for a slow reader. Its standard input is a socket, on which it
is told what to open, and then answers each request with a `Reply` and the newest frame.
"""

import json
import os
import signal
import socket
import struct
import threading
import time
import zlib
from typing import NamedTuple

import cv2
import numpy as np

from edge.capture.devices import Device
from edge.capture.pace import Pace

REPLY = struct.Struct("=??IIIIIIddd")
REPLY_WITHIN_S, RELEASE_S = 0.1, 0.4
# Frames that `max_fps` skips are not even converted, but for enough to see that the camera has frozen.
CHECK_FPS = 4.0
CHECKED_ROW_STEP = 5


class Reply(NamedTuple):
    ended: bool = False
    has_frame: bool = False  # and its BGR bytes follow
    width: int = 0
    height: int = 0
    digest: int = 0  # of the last picture
    grabbed: int = 0
    frame: int = 0  # the index of the one that follows
    offered: int = 0  # frames that could have been taken
    fps: float = 0.0
    frame_at_s: float = 0.0
    changed_at_s: float = 0.0  # when a picture last differed from the one before


class Reader:
    def __init__(self, device: Device, max_fps: float | None, last_digest: int) -> None:
        self._device, self._max_fps = device, max_fps
        self._reply = Reply(digest=last_digest)
        self._newest: np.ndarray | None = None
        self._changed = threading.Condition()
        self.done = threading.Event()

    def read(self) -> None:
        capture = self._device.open()
        try:
            self._read(capture)
        finally:
            self._update(ended=True)
            capture.release()

    def take(self) -> tuple[Reply, np.ndarray | None]:
        with self._changed:
            self._changed.wait_for(lambda: self._newest is not None or self._reply.ended, REPLY_WITHIN_S)
            pixels, self._newest = self._newest, None
            return self._reply._replace(has_frame=pixels is not None), pixels

    def _read(self, capture: cv2.VideoCapture) -> None:
        offering, checking = Pace(self._max_fps), Pace(max(self._max_fps or 0, CHECK_FPS) if self._max_fps else None)
        self._update(fps=capture.get(cv2.CAP_PROP_FPS))
        while not self.done.is_set() and capture.grab():
            now, before = time.monotonic(), self._reply
            self._update(grabbed=before.grabbed + 1)
            due = offering.takes(now)
            if not (checking.takes(now) or due):
                continue
            ok, pixels = capture.retrieve()
            if not ok or pixels.shape[2:] != (3,):
                continue
            digest = zlib.crc32(pixels[::CHECKED_ROW_STEP].tobytes())
            if digest == before.digest:
                continue
            self._update(digest=digest, changed_at_s=now)
            if due:
                height, width = pixels.shape[:2]
                self._update(
                    pixels, width=width, height=height, frame=before.grabbed, offered=before.offered + 1, frame_at_s=now
                )

    def _update(self, pixels: np.ndarray | None = None, **fields: float) -> None:
        with self._changed:
            self._reply = self._reply._replace(**fields)  # type: ignore[arg-type]
            if pixels is not None:
                self._newest = pixels
            self._changed.notify()


def main() -> None:
    # Ctrl-C and systemd signal every process. This one ends when the node closes the socket, or dies.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with socket.socket(fileno=0) as node, node.makefile("rb") as requests:
        order = json.loads(requests.readline())
        reader = Reader(Device(**order["device"]), order["max_fps"], order["last_digest"])
        thread = threading.Thread(target=reader.read, daemon=True)
        thread.start()
        try:
            while requests.read(1):
                reply, pixels = reader.take()
                node.sendall(REPLY.pack(*reply))
                if pixels is not None:
                    node.sendall(np.ascontiguousarray(pixels).data)
        finally:
            reader.done.set()
            thread.join(RELEASE_S)  # a CSI camera that is not released can need its daemon restarted
            os._exit(0)


if __name__ == "__main__":
    main()
