"""Live positions, from gpsd or from a serial port."""

import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import cycle
from urllib.parse import urlsplit

import serial

from edge.clock import Clock
from edge.position.fixes import LatestFix, Position, PositionError
from edge.position.nmea import Report, read_reports

GPSD_PORT = 2947
WATCH = b'?WATCH={"enable":true,"json":true};\n'
DEAD_RECKONING = 5  # gpsd's status of a fix that no satellite backs
SILENCE_S, RETRY_S = 10.0, 1.0
MAX_LINE_BYTES = 1 << 16
USUAL_BAUDS = (9600, 4800, 38400, 115200, 57600, 19200)
BAUD_TRIAL_BYTES = 2000  # more than a receiver sends between two fixes

Reports = Callable[[], Iterator[Report]]

log = logging.getLogger(__name__)


class Receiver:
    """Keeps `latest` fresh on a thread of its own, and connects again whenever the receiver is lost."""

    def __init__(self, name: str, reports: Reports, clock: Clock) -> None:
        self.latest = LatestFix()
        self._name, self._reports, self._clock = name, reports, clock
        self._done = threading.Event()
        threading.Thread(target=self._listen, name="gps", daemon=True).start()

    def close(self) -> None:
        self._done.set()

    def _listen(self) -> None:
        complained = False
        while True:
            reason = "it sent no position"
            try:
                for when, position in self._reports():
                    if self._done.is_set():
                        return
                    self.latest.set(position)
                    if when and position:
                        self._clock.tell(when)
                    complained = False
            except OSError as error:
                reason = error.strerror or str(error)
            if not complained:
                log.warning("no position from %s (%s); check the receiver. Trying again", self._name, reason)
            complained = True
            if self._done.wait(RETRY_S):
                return


def gpsd_reports(address: str) -> Reports:
    try:
        parts = urlsplit(address)
        place = parts.hostname or "127.0.0.1", parts.port or GPSD_PORT
    except ValueError:
        raise PositionError(f"{address}: write it like gpsd://127.0.0.1:{GPSD_PORT}") from None

    def reports() -> Iterator[Report]:
        last = None
        with socket.create_connection(place, SILENCE_S) as connection, connection.makefile("rb") as lines:
            connection.sendall(WATCH)
            for line in iter(partial(lines.readline, MAX_LINE_BYTES), b""):
                with suppress(ValueError, TypeError, AttributeError):
                    if (told := json.loads(line)).get("class") == "TPV":
                        report = _from_gpsd(told, last)
                        last = report.position or last
                        yield report

    return reports


def _from_gpsd(told: dict, last: Position | None) -> Report:
    error_m = told.get("eph") or max(told.get("epx", 0), told.get("epy", 0)) or None
    position = Position.checked(told.get("lat"), told.get("lon"), error_m, told.get("track"), told.get("speed"))
    if not position or told.get("mode", 0) < 2 or told.get("status") == DEAD_RECKONING:
        return Report(None, None)
    when = datetime.fromisoformat(told["time"].replace("Z", "+00:00")) if "time" in told else None
    return Report(when, position.with_course_since(last))


def serial_reports(device: str, baud: int | None) -> Reports:
    """With no `baud`, each usual one is tried until sentences come."""
    bauds = cycle([baud] if baud else USUAL_BAUDS)

    def reports() -> Iterator[Report]:
        unread = 0

        def lines() -> Iterator[str]:
            nonlocal unread
            while line := port.readline(BAUD_TRIAL_BYTES // 10):
                if (unread := unread + len(line)) > BAUD_TRIAL_BYTES and not baud:
                    port.baudrate, unread = next(bauds), 0
                yield line.decode("latin-1")

        with serial.Serial(device, next(bauds), timeout=SILENCE_S) as port:
            for report in read_reports(lines()):
                unread = 0
                yield report

    return reports
