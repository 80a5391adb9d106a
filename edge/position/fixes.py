"""Positions on the Earth, and the little geometry that an estate's distances need."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from engine.errors import TeascoutError

METRES_A_DEGREE = 111_320
STALE_S = 3.0
MOVING_M_S = 0.2  # below this a receiver's course is noise


class PositionError(TeascoutError):
    """A source of positions that cannot be used."""


@dataclass(frozen=True)
class Position:
    lat: float
    lon: float
    accuracy_m: float | None = None
    heading: float | None = None  # degrees clockwise from true north
    speed_m_s: float | None = None

    @classmethod
    def checked(
        cls, lat: Any, lon: Any, accuracy_m: Any = None, heading: Any = None, speed_m_s: Any = None
    ) -> "Position | None":
        """None for what is no place on Earth, and for 0, 0, which devices give when they have no fix."""
        lat, lon, heading = _number(lat, -90, 90), _number(lon, -180, 180), _number(heading, -360, 360)
        if lat is None or lon is None or lat == lon == 0:
            return None
        heading = None if heading is None else heading % 360
        return cls(lat, lon, _number(accuracy_m, 0, 1e7), heading, _number(speed_m_s, 0, 1e3))

    def metres_to(self, other: "Position") -> float:
        east = _wrapped(other.lon - self.lon) * math.cos(math.radians(self.lat))
        return math.hypot(other.lat - self.lat, east) * METRES_A_DEGREE

    def towards(self, other: "Position", share: float) -> "Position":
        lat, lon = self.lat + share * (other.lat - self.lat), self.lon + share * _wrapped(other.lon - self.lon)
        return replace(self if share < 0.5 else other, lat=lat, lon=_wrapped(lon))

    def offset_by(self, forward_m: float, right_m: float) -> "Position":
        """Without a heading the offset could point anywhere, so it is added to the error instead."""
        if not forward_m and not right_m:
            return self
        if self.heading is None:
            return replace(self, accuracy_m=(self.accuracy_m or 0) + math.hypot(forward_m, right_m))
        sine, cosine = math.sin(math.radians(self.heading)), math.cos(math.radians(self.heading))
        north, east = forward_m * cosine - right_m * sine, forward_m * sine + right_m * cosine
        lon = self.lon + east / METRES_A_DEGREE / math.cos(math.radians(self.lat))
        return replace(self, lat=min(max(self.lat + north / METRES_A_DEGREE, -90), 90), lon=_wrapped(lon))

    def with_course_since(self, earlier: "Position | None") -> "Position":
        """A vehicle that stops still points the way it went."""
        if self.heading is not None and (self.speed_m_s is None or self.speed_m_s >= MOVING_M_S):
            return self
        return replace(self, heading=earlier.heading if earlier else None)


class LatestFix:
    """Written by one thread and read by others."""

    def __init__(self) -> None:
        self._fix: tuple[Position | None, float] = None, 0.0

    def set(self, position: Position | None) -> None:
        self._fix = position, time.monotonic()

    def at(self, monotonic_s: float) -> Position | None:
        position, received_s = self._fix
        return position if abs(monotonic_s - received_s) <= STALE_S else None


def position_fields(position: Position | None) -> dict[str, float | None] | None:
    if position is None:
        return None
    accuracy_m, heading = (None if part is None else round(part, 1) for part in (position.accuracy_m, position.heading))
    return {"lat": round(position.lat, 7), "lon": round(position.lon, 7), "accuracy_m": accuracy_m, "heading": heading}


def from_geotag(tags: Mapping[int, Any]) -> Position | None:
    """From EXIF's GPS tags. Without its hemisphere a coordinate is ambiguous, and so no position."""

    def letter(tag: int) -> str:
        written = tags.get(tag, "")
        return (written.decode("latin-1") if isinstance(written, bytes) else str(written))[:1].upper()

    def degrees(tag: int, signs: dict[str, int]) -> float:
        parts = tags[tag] if isinstance(tags[tag], tuple) else (tags[tag],)
        return signs[letter(tag - 1)] * sum(abs(float(part)) / 60**index for index, part in enumerate(parts))

    try:
        lat, lon = degrees(2, {"N": 1, "S": -1}), degrees(4, {"E": 1, "W": -1})
    except (KeyError, TypeError, ValueError, ArithmeticError):
        return None
    return None if letter(9) == "V" else Position.checked(lat, lon, tags.get(31), tags.get(17))


def _number(given: Any, least: float, most: float) -> float | None:
    try:
        return float(given) if least <= float(given) <= most else None
    except (TypeError, ValueError, ArithmeticError):
        return None


def _wrapped(degrees: float) -> float:
    return degrees if -180 <= degrees <= 180 else (degrees + 180) % 360 - 180
