"""Video files."""

import logging
import threading
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import cv2

from edge.capture.containers import is_cut_short, stated_start
from edge.capture.fingerprints import fingerprint
from edge.capture.frames import Frame, Frames, Moment, Source, SourceError
from edge.capture.pace import Pace
from edge.capture.photos import modified_at, path_text
from engine.images.pictures import Picture

# By name, because FFmpeg also opens a text file, and plays a cut JPEG as if it were whole.
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .ogv .mjpg .mjpeg .h264 .264 .h265 .hevc".split()  # noqa: E501
)
LENGTH_SLACK_S, MAX_LENGTH_S = 1.0, 1e8
READS_PAST_DAMAGE = 100

log = logging.getLogger(__name__)


class Video(Source):
    """Every frame, upright; or with `max_fps`, that many for each second of the video.

    It starts when the user says, or else when its header says, or else it ends at the file's own time.
    """

    def __init__(self, path: Path, max_fps: float | None = None, started: datetime | None = None) -> None:
        self.name, self.path, self._max_fps = path_text(path), path, max_fps
        location = path.absolute()  # or FFmpeg takes a name with a colon for a URL
        if path_text(location) != str(location):  # OpenCV would crash
            raise SourceError(f"{self.name}: its path is not valid UTF-8; rename it")
        self._capture = cv2.VideoCapture(str(location), cv2.CAP_FFMPEG)
        self._rate = max(self._capture.get(cv2.CAP_PROP_FPS), 1e-3)
        self.fps = min(self._rate, max_fps or self._rate)
        self.length_s = min(max(self._capture.get(cv2.CAP_PROP_FRAME_COUNT), 0) / self._rate, MAX_LENGTH_S)
        stated = stated_start(path, self.length_s)
        self.start = started or stated or modified_at(path) - timedelta(seconds=self.length_s)
        self.start_is_from = "the user" if started else "the video" if stated else "the file"

    def frames(self, stop: threading.Event) -> Frames:
        try:
            yield from self._read(self._capture)
        finally:
            self._capture.release()

    def _read(self, capture: cv2.VideoCapture) -> Frames:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate, length_s, recording, pace = self._rate, self.length_s, fingerprint(self.path), Pace(self._max_fps)
        reached_s, broken = 0.0, 0
        held: Frame | None = None  # until it is known whether another follows
        for index in count():
            # A damaged frame fails to read just as the end does, but frames follow it.
            for failures in range(READS_PAST_DAMAGE):  # noqa: B007
                if capture.grab():
                    break
            else:
                break
            broken += failures
            at_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or index / rate  # a bare stream has no times
            reached_s = at_s + 1 / rate
            if not pace.takes(at_s):
                continue
            ok, pixels = capture.retrieve()
            if ok:
                taken = self.start + timedelta(seconds=at_s)
                moment = Moment(self.name, index, taken, recording=recording, played_s=at_s)
                if held:
                    yield held.ready
                held = Frame(moment, Picture.from_frame(pixels))
            broken += not ok
        if held:
            yield replace(held, is_last=True).ready
        if not reached_s:
            raise SourceError(f"{self.name}: not a video that can be read, or cut short; copy it again")
        if is_cut_short(self.path):
            raise SourceError(f"{self.name}: the file is cut short, and ends at {reached_s:.1f} s; copy it again")
        if broken:
            raise SourceError(f"{self.name}: {broken} damaged frames could not be read; copy it again")
        if length_s - reached_s > LENGTH_SLACK_S:
            log.warning(
                "%s: its pictures end at %.1f s of %.1f s, as in a trimmed video", self.name, reached_s, length_s
            )
