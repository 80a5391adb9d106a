"""NMEA 0183 sentences, from a receiver or from its log."""

import bisect
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import pynmea2

from edge.position.fixes import STALE_S, Position, PositionError

# Loggers put their own stamps around a sentence, and receivers mix in binary.
SENTENCE = re.compile(r"\$[A-Z]{2}(RMC|GGA),[^*$\r\n]{0,120}\*[0-9A-Fa-f]{2}")
METRES_A_SECOND_IN_A_KNOT = 0.514444
# NMEA gives only the geometry's dilution. These are usual range errors by GGA's kind of fix.
RANGE_ERROR_M = {1: 2.5, 2: 1.0, 3: 2.5, 4: 0.02, 5: 0.4, 9: 1.0}
NO_FIX_MODES = ("N", "E", "M")  # none, dead reckoning, typed in
MAX_LOG_BYTES = 256 << 20
MAX_GAP_S = 10.0  # across which a log's fixes are joined by a line
DAY, NO_DATE = timedelta(days=1), date(1970, 1, 1)


class Report(NamedTuple):
    when: datetime | None  # on NO_DATE and after, until a sentence has given the date
    position: Position | None  # None where the receiver says that it has no fix


def read_reports(lines: Iterable[str]) -> Iterator[Report]:
    """One for each RMC or GGA sentence whose checksum holds. Each has what the two kinds have told so far."""
    when: datetime | None = None
    last: Position | None = None
    accuracy_m = speed_m_s = None
    for line in lines:
        for found in SENTENCE.finditer(line):
            try:
                sentence = pynmea2.parse(found[0], check=True)
                lat, lon = (sentence.latitude, sentence.longitude) if sentence.lat and sentence.lon else (None, None)
                if found[1] == "GGA":
                    good, course, day = sentence.gps_qual in RANGE_ERROR_M, None, None
                    dilution = float(sentence.horizontal_dil or 0)
                    accuracy_m = dilution * RANGE_ERROR_M.get(sentence.gps_qual, 0) or None
                else:
                    good = sentence.status == "A" and "".join(sentence.data[11:12]) not in NO_FIX_MODES
                    course, day, knots = sentence.true_course, sentence.datestamp, sentence.spd_over_grnd
                    speed_m_s = None if knots is None else float(knots) * METRES_A_SECOND_IN_A_KNOT
            except (ValueError, TypeError):
                continue
            position = Position.checked(lat, lon, accuracy_m, course, speed_m_s) if good else None
            if position:
                position = last = position.with_course_since(last)
            if position and isinstance(sentence.timestamp, time):
                when = _dated(sentence.timestamp, day if isinstance(day, date) else None, when)
                yield Report(when, position)
            else:
                yield Report(None, position)


def _dated(time_of_day: time, day: date | None, last: datetime | None) -> datetime:
    when = datetime.combine(day or (last.date() if last else NO_DATE), time_of_day, timezone.utc)
    return when + DAY if not day and last and when < last - DAY / 2 else when


class Track:
    """A log's fixes by time."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_LOG_BYTES:
            raise PositionError(f"{path}: larger than the limit of {MAX_LOG_BYTES >> 20} MiB; split it by day")
        fixes: dict[datetime, Position] = {}
        self._void_after: set[float] = set()
        last: datetime | None = None
        with path.open(encoding="latin-1") as lines:
            for when, position in read_reports(lines):
                if when and position:
                    fixes[last := when] = position
                elif last:
                    self._void_after.add(last.timestamp())
        if not fixes:
            raise PositionError(f"{path}: holds no NMEA fix; it needs RMC or GGA sentences with their checksums")
        self.is_dated = max(fixes).year > NO_DATE.year
        if self.is_dated:  # a GGA before the first RMC has no date
            fixes = {when: position for when, position in fixes.items() if when.year > NO_DATE.year}
        self.start, self.end = min(fixes), max(fixes)
        self._times_s = [when.timestamp() for when in sorted(fixes)]
        self._positions = [fixes[when] for when in sorted(fixes)]

    def at(self, when: datetime) -> Position | None:
        times, at_s = self._times_s, when.timestamp()
        before = bisect.bisect_right(times, at_s) - 1
        if before < 0:
            return self._positions[0] if times[0] - at_s <= 1 else None
        void = times[before] in self._void_after
        if not void and before + 1 < len(times) and (gap_s := times[before + 1] - times[before]) <= MAX_GAP_S:
            return self._positions[before].towards(self._positions[before + 1], (at_s - times[before]) / gap_s)
        return self._positions[before] if at_s - times[before] < (1 if void else STALE_S) else None
