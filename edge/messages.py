"""The messages that a node publishes. docs/messages.md is their contract."""

import json
import socket
import time
import uuid
from collections import Counter
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edge.pipeline import Result
    from engine.verdicts import Diagnosis, Tile

VERSION = 1
DIAGNOSIS, STATUS = "diagnosis", "status"
# A board or camera without a clock battery starts in 1970 or 2000.
EARLIEST_PLAUSIBLE_YEAR = 2001

Message = dict[str, Any]


class Composer:
    """Makes one run's messages, and numbers them by topic."""

    def __init__(self, model: str, node: str | None = None, camera: str = "main") -> None:
        self._model = model
        self._sender = {"v": VERSION, "node": node or socket.gethostname(), "camera": camera, "run": uuid.uuid4().hex}
        self._sent: Counter[str] = Counter()

    def diagnosis(self, result: "Result") -> Message:
        frame = result.frame
        return {
            **self._envelope(DIAGNOSIS, frame.taken, frame.monotonic_s),
            "source": frame.source,
            "frame": frame.index,
            **_verdict(result.diagnosis),
            "tiles": [{"box": list(tile.box), **_verdict(tile)} for tile in result.diagnosis.tiles],
            "position": None,
            "model": self._model,
            "latency_ms": round(result.latency_ms, 2),
        }

    def status(self, **fields: object) -> Message:
        return {**self._envelope(STATUS, datetime.now(timezone.utc), time.monotonic()), **fields, "model": self._model}

    def _envelope(self, topic: str, when: datetime, monotonic_s: float) -> Message:
        self._sent[topic] += 1
        return {
            **self._sender,
            "seq": self._sent[topic] - 1,
            "id": str(uuid.uuid4()),
            "time": when.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "mono_ms": round(monotonic_s * 1000, 1),
            "clock_ok": when.year >= EARLIEST_PLAUSIBLE_YEAR,
        }


def to_json(message: Message) -> str:
    return json.dumps(message, separators=(",", ":"), allow_nan=False)


def _verdict(verdict: "Diagnosis | Tile") -> Message:
    confidence = None if verdict.confidence is None else round(verdict.confidence, 4)
    return {"status": verdict.status, "label": verdict.label, "confidence": confidence}
