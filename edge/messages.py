"""The messages that a node publishes. docs/messages.md is their contract."""

import json
import socket
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from edge.clock import EARLIEST_PHOTO_YEAR, Clock, time_text
from edge.position.fixes import position_fields

if TYPE_CHECKING:
    from edge.capture.frames import Moment
    from edge.findings.looks import Look
    from edge.pipeline import Result
    from engine.results import Diagnosis, Tile

VERSION = 1
DIAGNOSIS, FINDING, COVERAGE, STATUS, PREVIEW = "diagnosis", "finding", "coverage", "status", "preview"
CLOCK = "clock"  # goes to the dashboard only
ALERT = "alert"  # comes from the dashboard
DAMAGE_MAP_SIDE = 16

Message = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """A finding or a stretch of coverage, before it has its envelope."""

    topic: str
    id: str
    moment: "Moment"
    fields: Message
    picture: bytes | None = None
    revision: int = 0  # later ones go to the dashboard only


class Composer:
    """Makes one run's messages, and numbers them by topic."""

    def __init__(self, model: str, node: str | None = None, camera: str = "main", clock: Clock | None = None) -> None:
        self.model, self._clock = model, clock or Clock()
        self.node, self.camera, self.run = node or socket.gethostname(), camera, uuid.uuid4().hex
        self._sent: Counter[str] = Counter()

    def diagnosis(self, result: "Result") -> Message:
        return {
            **self._about(DIAGNOSIS, result.look.moment),
            **verdict_fields(result.diagnosis),
            "tiles": _tiles(result.look),
            "latency_ms": round(result.latency_ms, 2),
        }

    def preview(self, look: "Look", focus: float, is_published: bool) -> Message:
        region = [*look.corner, look.picture.width, look.picture.height]
        about = self._about(PREVIEW, look.moment, is_published)
        return {**about, "region": region, "tiles": _tiles(look), "focus": round(focus, 1)}

    def record(self, record: Record) -> Message:
        about = self._about(record.topic, record.moment, is_published=not record.revision)
        boot = None if record.moment.taken else self._clock.boot
        return {**about, "id": record.id, "revision": record.revision, "boot": boot, **record.fields}

    def clock(self) -> Message:
        return {**self._envelope(CLOCK, time.monotonic()), "boot": self._clock.boot}

    def status(self, **fields: object) -> Message:
        return {**self._envelope(STATUS, time.monotonic()), **fields, "model": self.model}

    def _about(self, topic: str, moment: "Moment", is_published: bool = True) -> Message:
        envelope = self._envelope(topic, moment.monotonic_s, is_published)
        if moment.taken:
            envelope |= {"time": time_text(moment.taken), "clock_ok": moment.taken.year >= EARLIEST_PHOTO_YEAR}
        place = {"position": position_fields(moment.position), "row": moment.row}
        return {**envelope, "source": moment.source, "frame": moment.index, **place, "model": self.model}

    def _envelope(self, topic: str, monotonic_s: float, is_published: bool = True) -> Message:
        self._sent[topic] += is_published
        when = self._clock.at(monotonic_s)
        return {
            "v": VERSION,
            "node": self.node,
            "camera": self.camera,
            "run": self.run,
            "seq": max(self._sent[topic] - 1, 0),
            "id": str(uuid.uuid4()),
            "time": time_text(when),
            "mono_ms": round(monotonic_s * 1000, 1),
            "clock_ok": self._clock.is_true(when),
        }


def to_json(message: Message) -> str:
    return json.dumps(message, separators=(",", ":"), allow_nan=False)


def verdict_fields(verdict: "Diagnosis | Tile") -> Message:
    confidence = None if verdict.confidence is None else round(verdict.confidence, 4)
    return {"status": verdict.status, "label": verdict.label, "confidence": confidence}


def _tiles(look: "Look") -> list[Message]:
    return [{"box": list(look.in_frame(tile.box)), **verdict_fields(tile)} for tile in look.tiles]
