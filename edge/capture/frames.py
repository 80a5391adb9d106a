"""What every source of frames gives."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from datetime import datetime

from engine.errors import TeascoutError
from engine.pictures import Picture


class SourceError(TeascoutError):
    """A camera or file that gives no more frames."""


@dataclass(frozen=True)
class Frame:
    source: str
    index: int
    picture: Picture
    taken: datetime
    monotonic_s: float = field(default_factory=time.monotonic)  # when it was decoded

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

    @abstractmethod
    def frames(self, stop: threading.Event) -> Frames:
        """Read until the source ends or `stop` is set. The source is open only while this runs."""
