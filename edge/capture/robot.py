"""What a robot tells the node over ZeroMQ: frames, its position, its row, and whether to look."""

import io
import json
import logging
import threading
import time
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from edge.capture.frames import Frame, Frames, Moment
from edge.capture.live import SILENCE_S, LiveSource
from edge.capture.pace import Pace
from edge.link.keys import Keys
from edge.link.subscriber import Subscription
from edge.position.fixes import LatestFix, Position
from engine.images.pictures import decode_picture

JPEG_START = b"\xff\xd8\xff"
MAX_FRAME_PIXELS = 50_000_000
MAX_ROW_CHARACTERS = 100
POLL_S = 0.1

log = logging.getLogger(__name__)


class SentFrame(NamedTuple):
    moment: Moment
    jpeg: bytes


class Robot:
    """Listens on a thread of its own, so that nothing queues behind a frame. docs/cameras.md has the messages."""

    def __init__(self, endpoint: str, keys: Keys, row: str | None = None, max_fps: float | None = None) -> None:
        self.paused, self.row, self.latest = False, row, LatestFix()
        self.dropped = 0
        self.heard_at_s = self.changed_at_s = time.monotonic()  # of the last frame, and the last that was new
        self._subscription = Subscription(endpoint, keys, "robot")
        self.endpoint = self._subscription.endpoint
        self._pace, self._frames, self._last_jpeg = Pace(max_fps), 0, b""
        self._newest: SentFrame | None = None
        self._changed, self._done = threading.Condition(), threading.Event()
        self._complaints: set[str] = set()
        self._thread = threading.Thread(target=self._listen, name="robot", daemon=True)
        self._thread.start()

    def take(self) -> SentFrame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._newest, POLL_S)
            sent, self._newest = self._newest, None
        return sent

    def close(self) -> None:
        self._done.set()
        self._thread.join(5 * POLL_S)

    def _listen(self) -> None:
        with closing(self._subscription.messages(self._done)) as messages:
            for parts in messages:
                self._obey(parts)

    def _obey(self, parts: list[bytes]) -> None:
        """A mistake in one field costs neither the others nor the frame."""
        notes, has_frame = [part for part in parts if part.lstrip()[:1] == b"{"], parts[-1].startswith(JPEG_START)
        if not notes and not has_frame:
            self._complain("a message that has neither a JSON object nor a JPEG")
        for part in notes:
            try:
                note = json.loads(part)
            except (ValueError, RecursionError):
                self._complain("a part that is not valid JSON")
            else:
                self._take_note(note)
        if has_frame:
            self._offer(parts[-1])

    def _take_note(self, note: dict[str, Any]) -> None:
        if isinstance(paused := note.get("paused", self.paused), bool):
            self.paused = paused
        else:
            self._complain("a `paused` that is neither true nor false")
        if "row" in note:
            self.row = None if note["row"] in (None, "") else _text(note["row"])
        if "position" in note:
            self.latest.set(self._position(note["position"]))
        elif "lat" in note:
            self._complain("a `lat` outside `position`")

    def _position(self, told: Any) -> Position | None:
        if not told:
            return None
        if not isinstance(told, dict) or not {"lat", "lon"} <= told.keys():
            self._complain("a `position` that is not an object with `lat` and `lon`")
            return None
        position = Position.checked(*map(told.get, ("lat", "lon", "accuracy_m", "heading", "speed_m_s")))
        if not position and told["lat"] and told["lon"]:  # nulls and zeros only say that there is no fix
            self._complain("a `position` that is no place on Earth")
        return position

    def _complain(self, mistake: str) -> None:
        if mistake not in self._complaints:
            self._complaints.add(mistake)
            log.warning("the robot sends %s, which is passed over; see docs/cameras.md", mistake)

    def _offer(self, jpeg: bytes) -> None:
        self.heard_at_s = now = time.monotonic()
        self._frames += 1
        if jpeg == self._last_jpeg:
            return
        self._last_jpeg, self.changed_at_s = jpeg, now
        if not self.paused and self._pace.takes(now):
            with self._changed:
                self.dropped += self._newest is not None
                moment = Moment(self.endpoint, self._frames - 1, None, now, self.latest.at(now), self.row)
                self._newest = SentFrame(moment, jpeg)
                self._changed.notify()


class RobotCamera(LiveSource):
    """A robot that owns the camera. Only the frames that are taken are decoded."""

    def __init__(self, robot: Robot, frozen_after_s: float = 4.0) -> None:
        self.name, self._robot, self._frozen_after_s = robot.endpoint, robot, frozen_after_s

    def frames(self, stop: threading.Event) -> Frames:
        robot, expected_since_s = self._robot, time.monotonic()
        while not stop.is_set():
            sent = robot.take()
            self.busy_at_s = now = time.monotonic()
            self.dropped = robot.dropped
            if sent and now - sent.moment.monotonic_s < SILENCE_S:
                self._set_state("ok")
                yield partial(self._decode, sent)
            elif robot.paused:  # it need send nothing meanwhile
                expected_since_s = now
            elif now - max(robot.heard_at_s, expected_since_s) > SILENCE_S:
                state = "lost" if self.mode else "absent"
                self._set_state(state, f"no frames come from {self.name}; check that the robot publishes JPEGs there")
            elif robot.heard_at_s - max(robot.changed_at_s, expected_since_s) > self._frozen_after_s:
                self._set_state("frozen", f"{self.name} sends the same picture over and over; check the robot's camera")

    def _decode(self, sent: SentFrame) -> Frame:
        picture = decode_picture(io.BytesIO(sent.jpeg), f"a frame from {self.name}", max_pixels=MAX_FRAME_PIXELS)
        self.mode = f"{picture.width}x{picture.height}"
        return Frame(sent.moment, picture)


def _text(row: object) -> str:
    return str(row)[:MAX_ROW_CHARACTERS].encode(errors="replace").decode()
