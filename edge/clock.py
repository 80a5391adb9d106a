"""The time of day, on a board that may not know it."""

import time
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

# Before this release existed. A board without a clock battery starts in 1970, or on the day its system was built.
EARLIEST_TRUE_S = datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp()
EARLIEST_PHOTO_YEAR = 2001  # a camera that was never set starts in 1970 or 2000
WRONG_BY_S = 60.0
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Clock:
    """The system's clock, unless a GPS or the dashboard shows it to be wrong. It never sets the system's."""

    def __init__(self) -> None:
        self._boot_id = BOOT_ID.read_text().strip() if BOOT_ID.exists() else str(uuid.uuid4())
        self._satellite_offset_s: float | None = None
        self._borrowed_offset_s: float | None = None

    @property
    def boot(self) -> str:
        """Names a stretch over which the monotonic clock ran unbroken. It stops in a suspend."""
        slept_s = time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) - time.monotonic()
        return f"{self._boot_id}+{max(round(slept_s), 0)}"

    @property
    def offset_s(self) -> float:
        """The time of day less the monotonic time. A clock that was off with the board is behind, never ahead."""
        now = datetime.now(timezone.utc)
        offset_s = now.timestamp() - time.monotonic()
        if self._satellite_offset_s is not None and self._satellite_offset_s > offset_s + WRONG_BY_S:
            return self._satellite_offset_s
        return offset_s if self.is_true(now) or self._borrowed_offset_s is None else self._borrowed_offset_s

    @property
    def ok(self) -> bool:
        return self.is_true(self.at(time.monotonic()))

    @staticmethod
    def is_true(when: datetime) -> bool:
        return when.timestamp() >= EARLIEST_TRUE_S

    def at(self, monotonic_s: float) -> datetime:
        return datetime.fromtimestamp(monotonic_s + self.offset_s, timezone.utc)

    def tell(self, now: datetime) -> None:
        """From a GPS. An old receiver is 1,024 weeks behind, and is not believed."""
        if self.is_true(now):
            self._satellite_offset_s = now.timestamp() - time.monotonic()

    def borrow(self, now: datetime) -> None:
        """From another machine, which may be wrong too. It serves only while the system's clock is unset."""
        if self.is_true(now):
            self._borrowed_offset_s = now.timestamp() - time.monotonic()


def time_text(when: datetime) -> str:
    return when.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now_ms() -> int:
    return round(datetime.now(timezone.utc).timestamp() * 1000)


def time_at(time_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=time_ms)
