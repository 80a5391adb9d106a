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
    from edge.findings.observations import Observation
    from engine.results import Diagnosis, Spot, Tile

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

    def diagnosis(self, observation: "Observation", diagnosis: "Diagnosis") -> Message:
        return {
            **self._about(DIAGNOSIS, observation.moment),
            **verdict_fields(diagnosis),
            **_tiles_and_spots(observation, diagnosis),
            "latency_ms": round((time.monotonic() - observation.moment.monotonic_s) * 1000, 2),
        }

    def preview(self, observation: "Observation", diagnosis: "Diagnosis", focus: float, is_published: bool) -> Message:
        about, region = self._about(PREVIEW, observation.moment, is_published), [*observation.corner, *observation.size]
        return {**about, "region": region, **_tiles_and_spots(observation, diagnosis), "focus": round(focus, 1)}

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


def verdict_fields(verdict: "Diagnosis | Tile | Spot") -> Message:
    confidence = None if verdict.confidence is None else round(verdict.confidence, 4)
    return {"status": verdict.status, "label": verdict.label, "confidence": confidence}


def spot_fields(spot: "Spot") -> Message:
    candidates = [{"label": one.label, "probability": round(one.probability, 4)} for one in spot.candidates]
    more = {"area_px": spot.area_px, "candidates": candidates, "track": spot.track}
    return {"box": list(spot.box), **verdict_fields(spot), **more}


def _tiles_and_spots(observation: "Observation", diagnosis: "Diagnosis") -> Message:
    in_frame = observation.in_frame
    return {
        "tiles": [{"box": list(in_frame(tile.box)), **verdict_fields(tile)} for tile in diagnosis.tiles],
        "spots": [{**spot_fields(spot), "box": list(in_frame(spot.box))} for spot in diagnosis.spots],
    }
