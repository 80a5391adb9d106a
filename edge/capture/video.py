"""Video files."""

import logging
import threading
from datetime import timedelta
from itertools import count
from pathlib import Path

import cv2

from edge.capture.containers import is_cut_short
from edge.capture.frames import Frame, Frames, Source, SourceError
from edge.capture.photos import modified_at, path_text
from engine.pictures import Picture

# By name, because FFmpeg also opens a text file, and plays a cut JPEG as if it were whole.
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .flv .3gp .ogv .mjpg .mjpeg .h264 .264 .h265 .hevc".split()  # noqa: E501
)
LENGTH_SLACK_S = 1.0
READS_PAST_DAMAGE = 100

log = logging.getLogger(__name__)


class Video(Source):
    """Every frame, upright. A frame's time counts back from the file's, which a camera sets as it stops."""

    def __init__(self, path: Path) -> None:
        self.name = path_text(path)
        self._path = path

    def frames(self, stop: threading.Event) -> Frames:
        location = self._path.absolute()  # or FFmpeg takes a name with a colon for a URL
        if path_text(location) != str(location):  # OpenCV would crash
            raise SourceError(f"{self.name}: its path is not valid UTF-8; rename it")
        capture = cv2.VideoCapture(str(location), cv2.CAP_FFMPEG)
        try:
            yield from self._read(capture)
        finally:
            capture.release()

    def _read(self, capture: cv2.VideoCapture) -> Frames:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate = max(capture.get(cv2.CAP_PROP_FPS), 1e-3)
        length_s = max(capture.get(cv2.CAP_PROP_FRAME_COUNT), 0) / rate
        start = modified_at(self._path) - timedelta(seconds=length_s)
        reached_s, broken = 0.0, 0
        for index in count():
            # A damaged frame fails to read just as the end does, but frames follow it.
            for failures in range(READS_PAST_DAMAGE):  # noqa: B007
                ok, pixels = capture.read()
                if ok:
                    break
            else:
                break
            broken += failures
            at_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or index / rate  # a bare stream has no times
            reached_s = at_s + 1 / rate
            frame = Frame(self.name, index, Picture.from_frame(pixels), start + timedelta(seconds=at_s))
            yield frame.ready
        if not reached_s:
            raise SourceError(f"{self.name}: not a video that can be read, or cut short; copy it again")
        if is_cut_short(self._path):
            raise SourceError(f"{self.name}: the file is cut short, and ends at {reached_s:.1f} s; copy it again")
        if broken:
            raise SourceError(f"{self.name}: {broken} damaged frames could not be read; copy it again")
        if length_s - reached_s > LENGTH_SLACK_S:
            log.warning(
                "%s: its pictures end at %.1f s of %.1f s, as in a trimmed video", self.name, reached_s, length_s
            )
