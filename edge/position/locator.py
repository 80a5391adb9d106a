"""From what a user types after `--gps` to each frame's position."""

import logging
import os
import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from edge.capture.fingerprints import fingerprint
from edge.capture.frames import Moment, Source
from edge.capture.robot import Robot
from edge.capture.video import Video
from edge.clock import Clock, time_text
from edge.position.fixes import LatestFix, Position, PositionError
from edge.position.nmea import Track
from edge.position.receivers import Receiver, gpsd_reports, serial_reports
from edge.settings import Settings

KINDS = "gpsd, gpsd://HOST:PORT, a serial port, an NMEA log, or LAT,LON in decimal degrees"
LOG_SUFFIXES = (".nmea", ".nma", ".gps", ".log", ".txt")
COORDINATES = re.compile(r"\s*([-+]?\d+(?:\.\d+)?)\s*[,; ]\s*([-+]?\d+(?:\.\d+)?)\s*")
SAME_LENGTH = timedelta(seconds=60)

log = logging.getLogger(__name__)


class Locator:
    """A frame's own position comes first: a photo's EXIF, or what the robot sent with it.

    A receiver says where the node is now, so for files it is used only if `receiver_for_files`.
    """

    def __init__(
        self, settings: Settings, source: Source, clock: Clock, robot: Robot | None, receiver_for_files: bool = False
    ) -> None:
        self.fixed: Position | None = None
        self.name = "none"  # the same for the same positions, wherever a log is kept
        self._offset_m, self._robot, self._row = settings.camera_offset_m, robot, settings.row
        self._receiver: Receiver | None = None
        self._track: Track | None = None
        self._track_lead = timedelta(0)
        self._latest: LatestFix | None = None
        text = settings.gps or "none"
        is_gpsd = text.lower().split("://")[0] == "gpsd"
        path = Path(os.path.expanduser(text))
        if coordinates := COORDINATES.fullmatch(text):
            self.fixed, self.name = Position.checked(*coordinates.groups()), text
            if not self.fixed:
                raise PositionError(f"gps {text} is no place; give the latitude (-90 to 90) first, then the longitude")
        elif is_gpsd or (text.startswith("/dev/") and not path.is_file()) or path.is_char_device():
            if source.is_live or receiver_for_files:
                reports = gpsd_reports(text) if is_gpsd else serial_reports(text, settings.gps_baud)
                self._receiver = Receiver(text, reports, clock)
                self._latest, self.name = self._receiver.latest, "receiver"
            else:
                log.info("%s is not used: it says where the node is now, not where these files were taken", text)
        elif text.lower() != "none":
            if not path.is_file():
                raise PositionError(f"gps {text}: no such file; give {KINDS}")
            if source.is_live:
                raise PositionError(f"{text} is a log, which cannot place a live camera; give gpsd or a serial port")
            self._follow(path, Track(path), source)
        if self.name == "none" and isinstance(source, Video) and (settings.gps or "").lower() != "none":
            self._follow_log_beside(source)

    def locate(self, moment: Moment) -> Moment:
        row = moment.row or (self._robot.row if self._robot else self._row)
        if moment.position and moment.taken:  # a photo's is the camera's own
            return replace(moment, row=row)
        antenna = moment.position
        if not antenna and self._robot:
            antenna = self._robot.latest.at(moment.monotonic_s)
        if not antenna and self._latest:
            antenna = self._latest.at(moment.monotonic_s)
        if not antenna and self._track and moment.taken:
            antenna = self._track.at(moment.taken + self._track_lead)
        return replace(moment, row=row, position=antenna.offset_by(*self._offset_m) if antenna else self.fixed)

    def close(self) -> None:
        if self._receiver:
            self._receiver.close()

    def _follow_log_beside(self, video: Video) -> None:
        stems = (video.path.stem.casefold(), video.path.name.casefold())
        for path in sorted(video.path.parent.iterdir()):
            if path.stem.casefold() in stems and path.suffix.lower() in LOG_SUFFIXES and path.is_file():
                try:
                    track = Track(path)
                except PositionError as error:
                    log.warning("%s", error)
                    continue
                log.info("taking positions from %s", path)
                self._follow(path, track, video)
                return

    def _follow(self, path: Path, track: Track, source: Source) -> None:
        self._track, self.name = track, fingerprint(path)
        if not isinstance(source, Video):
            if not track.is_dated:
                raise PositionError(f"{path}: has no dates to match photos by; it needs RMC sentences")
            return
        length = timedelta(seconds=source.length_s)
        if not track.is_dated:
            self._track_lead = track.start - source.start
        elif source.start_is_from == "the user":
            if not _overlap(source.start, length, track):
                raise PositionError(f"{path}: {_span(track)}, and the video is outside that; check --started")
        elif _overlap(source.start, length, track) < length * (0.5 if source.start_is_from == "the video" else 0.9):
            if source.start_is_from == "the video" and track.end - track.start > 2 * length + SAME_LENGTH:
                raise PositionError(
                    f"{path}: {_span(track)}, but the video says that it starts at {time_text(source.start)}; "
                    "give its true start with --started"
                )
            log.info("taking the video to start with its log, at %s; --started says otherwise", time_text(track.start))
            source.start = track.start
        self.name += f" from {source.start + self._track_lead}"


def _overlap(start: datetime, length: timedelta, track: Track) -> timedelta:
    return max(min(start + length, track.end) - max(start, track.start), timedelta(0))


def _span(track: Track) -> str:
    return f"runs from {time_text(track.start)} to {time_text(track.end)}"
