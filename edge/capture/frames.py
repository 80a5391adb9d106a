"""What every source of frames gives."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from datetime import datetime

from edge.position.fixes import Position
from engine.errors import TeascoutError
from engine.images.pictures import Picture


class SourceError(TeascoutError):
    """A camera or file that gives no more frames."""


@dataclass(frozen=True)
class Moment:
    """When and where a picture was taken."""

    source: str
    index: int
    taken: datetime | None = None  # for a file. A live frame's time is the node's clock's at `monotonic_s`
    monotonic_s: float = field(default_factory=time.monotonic)  # when it was decoded
    position: Position | None = None
    row: str | None = None
    recording: str | None = None  # the fingerprint of its file
    played_s: float | None = None  # into a video

    @property
    def at_s(self) -> float:
        """For durations between frames: a video's own time, or the monotonic clock."""
        return self.monotonic_s if self.played_s is None else self.played_s


@dataclass(frozen=True)
class Frame:
    moment: Moment
    picture: Picture
    is_last: bool = False  # of a video

    def ready(self) -> "Frame":
        """Stands as the `PendingFrame` of a source that decodes as it reads."""
        return self


# A frame that may still have to be decoded, so that photos can be decoded side by side.
PendingFrame = Callable[[], Frame]
Frames = Generator[PendingFrame, None, None]


class Source(ABC):
    name: str  # never holds a password
    is_live = False
    is_photos = False
    dropped = 0  # frames replaced by a newer one before they were taken
    state = "opening"  # docs/messages.md lists the others
    trouble: str | None = None  # why it is not ok
    mode: str | None = None  # the size and rate that a camera gives
    reopened = 0
    busy_at_s = 0.0  # when a live source last did its job, which may be to try a lost camera again

    @abstractmethod
    def frames(self, stop: threading.Event) -> Frames:
        """Read until the source ends or `stop` is set. The source is open only while this runs."""
