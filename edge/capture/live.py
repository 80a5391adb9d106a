"""Cameras and network streams, kept open through whatever befalls them."""

import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from edge.capture.devices import Device
from edge.capture.frames import Frame, Frames, Moment, Source
from edge.capture.reader import RELEASE_S, REPLY, Reply
from engine.images.pictures import Picture

SILENCE_S = 3.5  # with the status that follows, inside 5 s
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 3.0  # from the start of one try to the start of the next
READER_START_S = 30.0  # Python and OpenCV loading from a cold SD card
READER_DEFAULTS = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    # The first is OpenCV's own choice. The second spares a stream the 20 frames that FFmpeg would time as it opens.
    "OPENCV_FFMPEG_CAPTURE_OPTIONS": "rtsp_flags;prefer_tcp|fpsprobesize;0",
}
PACKAGES = Path(__file__).parents[2]

log = logging.getLogger(__name__)


class LiveSource(Source):
    is_live = True

    def _set_state(self, state: str, trouble: str | None = None) -> None:
        if trouble and state != self.state:
            log.warning("%s. Trying again", trouble)
        elif state == "ok" and self.trouble:
            log.info("camera %s works again", self.name)
        self.state, self.trouble = state, trouble


class LiveCamera(LiveSource):
    """The newest frame, never the same picture twice. The deadlines are kept here, outside the reading process."""

    def __init__(
        self,
        name: str,
        device: Device,
        max_fps: float | None = None,
        open_within_s: float = 7.0,
        frozen_after_s: float = 4.0,
    ) -> None:
        self.name, self._device, self._max_fps = name, device, max_fps
        self._open_within_s, self._frozen_after_s = open_within_s, frozen_after_s
        self._digest = self._grabbed = 0
        self._has_worked = False

    def frames(self, stop: threading.Event) -> Frames:
        retry_s = FIRST_RETRY_S
        while not stop.is_set():
            self.busy_at_s = began = time.monotonic()
            opened_as = self._device
            if "://" in self._device.address or os.path.exists(self._device.address):
                try:
                    with _reading_process(self._device) as reader:
                        yield from self._follow(reader, stop)
                except OSError:
                    self._lose("could not be read, because its driver failed")
            else:
                self._lose("was unplugged")
            if self._device != opened_as:
                continue
            if time.monotonic() - began > 4 * LONGEST_RETRY_S:
                retry_s = FIRST_RETRY_S
            if not stop.wait(max(began + retry_s - time.monotonic(), 0)):
                self.reopened += 1
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _follow(self, reader: socket.socket, stop: threading.Event) -> Frames:
        """Until the camera fails, or proves to need more decoder threads than it was opened with."""
        order = {"device": asdict(self._device), "max_fps": self._max_fps, "last_digest": self._digest}
        reader.sendall(json.dumps(order).encode() + b"\n")
        first_index, offered, grabbed, first_picture_s = self._grabbed, 0, 0, 0.0
        heard_s = 0.0
        for reply, pixels in _replies(reader):
            self.busy_at_s = now = time.monotonic()
            if stop.is_set():
                return
            if reply.grabbed > grabbed or not heard_s:
                grabbed, heard_s = reply.grabbed, now
                first_picture_s = first_picture_s or (now if grabbed else 0.0)
            self._grabbed, self._digest = first_index + grabbed, reply.digest
            if pixels is not None:
                self.dropped += reply.offered - offered - 1
                offered = reply.offered
                self._take_note(reply)
                moment = Moment(self.name, first_index + reply.frame, monotonic_s=reply.frame_at_s)
                yield Frame(moment, Picture.from_frame(pixels)).ready
                found = replace(self._device, width=reply.width, height=reply.height)
                if found.is_stream and found.decoder_threads > self._device.decoder_threads:
                    self._device = found
                    return
            elif reply.ended:
                self._lose("stopped sending frames")
                return
            elif now - heard_s > SILENCE_S:
                self._lose(f"sent no frame for {SILENCE_S:g} s")
                if grabbed or now - heard_s > self._open_within_s:
                    return
            elif grabbed and heard_s - max(reply.changed_at_s, first_picture_s) > self._frozen_after_s:
                self._set_state("frozen", f"camera {self.name} is frozen on one picture; check it, and its lens cap")
                return

    def _take_note(self, reply: Reply) -> None:
        mode = f"{reply.width}x{reply.height}" + f" at {reply.fps:.3g} frames/s" * (0 < reply.fps < 1000)
        if mode != self.mode:
            wanted = self._device.width, self._device.height
            differs = not self._device.is_stream and (reply.width, reply.height) != wanted
            log.info("camera %s gives %s%s", self.name, mode, ", the nearest it has to {}x{}".format(*wanted) * differs)
        self.mode, self._has_worked = mode, True
        self._set_state("ok")

    def _lose(self, how: str) -> None:
        if self._has_worked:
            self._set_state("lost", f"camera {self.name} {how}; check its connection")
        else:
            self._set_state("absent", f"cannot open camera {self.name}; {self._device.advice()}")


@contextmanager
def _reading_process(device: Device) -> Iterator[socket.socket]:
    """Its own output is thrown away, because FFmpeg's complaints can hold the camera's password."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        # Not -m, which would import from the working directory.
        start = f"import sys; sys.path[0] = {str(PACKAGES)!r}; from edge.capture.reader import main; main()"
        silent = subprocess.DEVNULL
        environment = READER_DEFAULTS | {"OPENCV_FFMPEG_THREADS": str(device.decoder_threads)} | dict(os.environ)
        process = subprocess.Popen(
            [sys.executable, "-c", start], stdin=theirs.fileno(), stdout=silent, stderr=silent, env=environment
        )
        theirs.close()
        try:
            yield ours
        finally:
            ours.close()
            for end in (lambda: None, process.kill):
                end()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(RELEASE_S + 0.1)


def _replies(reader: socket.socket) -> Generator[tuple[Reply, np.ndarray | None], None, None]:
    reader.settimeout(READER_START_S)
    header = bytearray(REPLY.size)
    while True:
        reader.sendall(b"?")
        _fill(reader, memoryview(header))
        reader.settimeout(SILENCE_S)
        reply, pixels = Reply(*REPLY.unpack(header)), None
        if reply.has_frame:
            pixels = np.empty((reply.height, reply.width, 3), np.uint8)
            _fill(reader, pixels.reshape(-1).data)
        yield reply, pixels


def _fill(reader: socket.socket, buffer: memoryview) -> None:
    while len(buffer):
        if not (count := reader.recv_into(buffer)):
            raise ConnectionResetError
        buffer = buffer[count:]
