"""Following the ground from frame to frame, and choosing the frames that the detector searches.

Only pixels and times decide here, never a verdict, so this runs ahead of the networks and gives the same for one file.
"""

import logging
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from statistics import median
from typing import Literal

import numpy as np

from edge.findings.motion import NO_MOTION, Size, Thumbnail, by_correlation, by_features, by_flow, travel
from engine.images.pictures import Picture

# Travel is in frames. From this far on the next sharp frame is searched, and any frame at `OVERDUE` times as far.
SEARCH_TRAVEL, SEARCH_S, OVERDUE = 0.12, 0.4, 1.4
KEYFRAME_TRAVEL, KEYFRAME_MISSES = 0.1, 30
STILL_TRAVEL = 0.05
LANDMARK_TRAVEL, LANDMARKS = 0.4, 7
# After a loss, ground may be what was counted before. It is new once it has been followed this far or this long.
TRUST_TRAVEL, TRUST_S = 0.5, 5.0
KNOWN_STRETCHES = 2
LOST_IN_A_ROW_TO_WARN = 10

# A camera on a patrol can lose its place. One that turns on a pole is taken to keep it, and a rigid one never moves.
Mount = Literal["moving", "turning", "rigid", "photos"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    """Where a frame lies. A stretch is ground that has been followed without a break."""

    stretch: int
    motion: np.ndarray  # from that stretch's last frame
    is_search_due: bool
    is_trusted: bool  # to be ground that no other stretch has counted
    still_s: float = 0.0
    thumbnail: Thumbnail | None = None

    @property
    def is_photo(self) -> bool:
        """And so the whole of its stretch."""
        return not self.thumbnail


PHOTO_STEP = Step(0, NO_MOTION, is_search_due=True, is_trusted=True)


class Trail:
    """Frames are matched to a keyframe and not to each other, so a camera that stands or shakes does not drift."""

    def __init__(self, number: int, first: Thumbnail, at_s: float) -> None:
        self.number, self.size, self.began_s = number, first.size, at_s
        self.since_start = NO_MOTION
        self._key, self._last, self._since_key, self._pace = first, first, NO_MOTION, NO_MOTION
        self._key_misses = 0
        self._landmarks = deque([(first, NO_MOTION)], LANDMARKS)  # each with the motion from it to the keyframe

    def follow(self, now: Thumbnail) -> np.ndarray | None:
        """The motion since the last frame that was followed."""
        if now.size != self.size:
            return None
        if (found := by_flow(self._key, now, self._pace @ self._since_key)) is not None:
            self._key_misses = 0
            return self._arrive(now, found)
        # The keyframe is kept for a while even so, since leaves swing back after a gust.
        for match in (by_correlation, by_features):
            if (found := match(self._last, now)) is not None:
                self._key_misses += 1
                return self._arrive(now, found @ self._since_key)
        return None

    def find_earlier(self, now: Thumbnail) -> np.ndarray | None:
        """As `follow`, for a jump back along the stretch."""
        for landmark, to_key in reversed(self._landmarks if now.size == self.size else ()):
            if (found := by_correlation(landmark, now)) is not None:
                motion = self._arrive(now, found @ np.linalg.inv(to_key))
                self._pace = NO_MOTION
                return motion
        return None

    def hold(self, now: Thumbnail) -> np.ndarray:
        """Take this frame to be where the last one was."""
        self._pace, self._last = NO_MOTION, now
        self._renew_key(now)
        return NO_MOTION

    def _arrive(self, now: Thumbnail, since_key: np.ndarray) -> np.ndarray:
        self._pace = motion = since_key @ np.linalg.inv(self._since_key)
        self._last, self._since_key = now, since_key
        if travel(since_key, self.size) > KEYFRAME_TRAVEL or self._key_misses >= KEYFRAME_MISSES:
            self._renew_key(now)
        return motion

    def _renew_key(self, now: Thumbnail) -> None:
        self._landmarks = deque(((one, self._since_key @ to_key) for one, to_key in self._landmarks), LANDMARKS)
        if travel(self._landmarks[-1][1], self.size) > LANDMARK_TRAVEL:
            self._landmarks.append((now, NO_MOTION))
        self._key, self._since_key, self._key_misses = now, NO_MOTION, 0


class Schedule:
    """When to search: after enough new ground or time, and then at a frame that is not among the blurred ones."""

    def __init__(self) -> None:
        self._since, self._at_s = NO_MOTION, -math.inf
        self._sharpness: deque[float] = deque(maxlen=30)

    def is_due(self, motion: np.ndarray, size: Size, at_s: float, sharpness: float) -> bool:
        self._since = motion @ self._since
        self._sharpness.append(sharpness)
        progress = max(travel(self._since, size) / SEARCH_TRAVEL, abs(at_s - self._at_s) / SEARCH_S) + 1e-6
        return progress >= OVERDUE or (progress >= 1 and sharpness >= median(self._sharpness))

    def note_search(self, at_s: float) -> None:
        self._since, self._at_s = NO_MOTION, at_s
        self._sharpness.clear()


class Follower:
    """A frame that cannot be followed begins a stretch, which is given up if ground that is known comes back."""

    def __init__(self, mount: Mount = "moving") -> None:
        self._mount, self._numbers, self._schedule = mount, count(), Schedule()
        self._trail: Trail | None = None
        self._trusted: deque[Trail] = deque(maxlen=KNOWN_STRETCHES)
        self._since_still, self._still_from_s = NO_MOTION, 0.0
        self.untracked = self._lost_in_a_row = 0

    def follow(self, picture: Picture, at_s: float, must_search: bool = False) -> Step:
        if self._mount == "photos":
            return PHOTO_STEP
        now, before = Thumbnail(picture.pixels, (picture.width, picture.height)), self._trail
        motion = self._along(before, now) if before else None
        is_due = motion is None or self._schedule.is_due(motion, now.size, at_s, now.sharpness) or must_search
        if is_due and (motion is None or before not in self._trusted):
            self._trail, motion = next(self._returns(now, motion is not None), (before, motion))
        self._lost_in_a_row = self._lost_in_a_row + 1 if motion is None and len(now.points) else 0
        if self._lost_in_a_row == LOST_IN_A_ROW_TO_WARN:
            log.warning("the ground cannot be followed, so none of it is counted; go slower, or raise the frame rate")
        if not self._trail or motion is None:
            self.untracked += before is not None
            self._trail, motion = Trail(next(self._numbers), now, at_s), NO_MOTION
        trail = self._trail
        if trail not in self._trusted and self._earns_trust(trail, motion, at_s):
            self._trusted.append(trail)
        self._since_still = motion @ self._since_still
        if trail is not before or travel(self._since_still, now.size) > STILL_TRAVEL:
            self._since_still, self._still_from_s = NO_MOTION, at_s
        if is_due:
            self._schedule.note_search(at_s)
        return Step(trail.number, motion, is_due, trail in self._trusted, at_s - self._still_from_s, now)

    def _along(self, trail: Trail, now: Thumbnail) -> np.ndarray | None:
        if now.size != trail.size:
            return None
        if self._mount == "rigid":
            return NO_MOTION
        motion = trail.follow(now)
        return trail.hold(now) if motion is None and self._mount == "turning" else motion

    def _returns(self, now: Thumbnail, is_steady: bool) -> Iterator[tuple[Trail, np.ndarray]]:
        """To a trusted stretch. Looking all along one is slow, so it waits until frames follow each other again."""
        for trail in reversed(self._trusted if self._mount == "moving" else ()):
            motion = trail.follow(now) if trail is not self._trail else None
            if motion is None and is_steady:
                motion = trail.find_earlier(now)
            if motion is not None:
                yield trail, motion

    def _earns_trust(self, trail: Trail, motion: np.ndarray, at_s: float) -> bool:
        trail.since_start = motion @ trail.since_start
        followed_s = at_s - trail.began_s
        if self._mount != "moving" or (followed_s and not self._trusted):  # nothing has been counted that it could be
            return True
        return followed_s >= TRUST_S or travel(trail.since_start, trail.size) >= TRUST_TRAVEL
