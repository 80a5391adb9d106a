"""The node's loop: results out as they come, records kept before they are told, and a status each second."""

import logging
import math
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edge.capture.drawn import DrawnVideo
from edge.capture.frames import Moment, Source
from edge.capture.pace import Pace
from edge.capture.recorder import Recorder
from edge.capture.robot import Robot
from edge.clock import Clock
from edge.delivery import protocol
from edge.delivery.courier import Courier
from edge.delivery.keeper import Keeper
from edge.delivery.outbox import Outbox
from edge.evidence import PREVIEW_PX, focus_of, jpeg_of, reduced
from edge.findings.observations import Observation
from edge.findings.survey import Survey
from edge.link.publisher import POLL_MS, Publisher
from edge.messages import COVERAGE, DIAGNOSIS, FINDING, PREVIEW, STATUS, Composer, Message, Record
from edge.pipeline import ForgivenError, Pipeline
from edge.position.fixes import position_fields
from edge.switching import Switch
from edge.vitals import Metrics, free_disk_mb, notify_systemd, temperature_c
from engine.errors import TeascoutError
from engine.results import Diagnosis

STATUS_EVERY_S = 1.0
PREVIEW_FPS = 2.0
REST_AFTER_S = 3.0
STUCK_S = 10.0
DRAIN_POLL_S = 0.02

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parts:
    """What a node is made of. `edge/assembly.py` builds them from the settings."""

    source: Source
    pipeline: Pipeline
    survey: Survey
    clock: Clock
    composer: Composer
    keeper: Keeper
    publisher: Publisher
    state: Path
    outbox: Outbox | None
    courier: Courier | None
    switch: Switch | None
    robot: Robot | None
    recorder: Recorder | None
    drawn: DrawnVideo | None
    metrics: Metrics | None
    frame_period_s: float  # that `max_fps` asks for


class Node:
    def __init__(self, parts: Parts, stop: threading.Event) -> None:
        self._parts, self._stop = parts, stop
        self.statuses: Counter[str] = Counter()
        self.errors = self.findings = self.views = 0
        self.undelivered = 0
        self._last_error: str | None = None
        self._last: Moment | None = None
        self._latencies_ms: list[float] = []
        self._previews = Pace(PREVIEW_FPS)
        self._reported_at, self._frames_reported, self._offered_reported = time.monotonic(), 0, 0
        self._reported_camera = parts.source.state

    def run(self, subscribers: int, drain_s: float) -> None:
        """Until the source ends or `stop` is set."""
        parts, runner = self._parts, self._parts.pipeline.diagnoser.runner
        why = f" ({runner.fallback_reason})" if runner.fallback_reason else ""
        backend = f"{runner.precision} on {runner.backend}{why}"
        log.info("publishing on %s; model %s in %s", parts.publisher.endpoint, parts.composer.model, backend)
        notify_systemd("READY=1")
        try:
            self._wait_for(subscribers)
            self._diagnose()
            if parts.outbox and not parts.source.is_live:
                self._drain(parts.outbox, drain_s)
        except TeascoutError as error:  # a GPU that fails ends the run, and subscribers learn why
            self._last_error = str(error)
            raise
        finally:
            notify_systemd("STOPPING=1")
            self._keep(parts.survey.rest() if parts.source.is_live else [], last_try=True)
            if parts.keeper.held:
                log.error("%d records are lost, because the outbox cannot be written", parts.keeper.held)
            self._report("ended")

    def _wait_for(self, subscribers: int) -> None:
        publisher = self._parts.publisher
        if publisher.subscribers() < subscribers:
            log.info("waiting for %d subscriber%s", subscribers, "s" * (subscribers > 1))
        while publisher.subscribers() < subscribers and not self._stop.is_set():
            publisher.subscribers(wait_ms=POLL_MS)
            self._report_if_due("waiting")

    def _diagnose(self) -> None:
        parts, rest_at_s = self._parts, math.inf
        with closing(parts.pipeline.observations(self._stop)) as observations:
            for observation in observations:
                has_searched = None
                if isinstance(observation, TeascoutError):
                    self._note_error(observation)
                elif observation:
                    self._take(observation)
                    has_searched = observation.diagnoser if observation.search else None
                    rest_at_s = time.monotonic() + REST_AFTER_S + parts.frame_period_s
                elif parts.source.is_live and time.monotonic() > rest_at_s:
                    self._keep(parts.survey.rest())
                    rest_at_s = math.inf
                self._keep(parts.survey.take_records())
                if parts.switch:
                    parts.switch.tend(has_searched)
                self._report_if_due("paused" if parts.robot and parts.robot.paused else "running")
        # A file that is broken off reports nothing half seen: the run that finishes it must give the same records.
        if not parts.source.is_live and not self._stop.is_set():
            self._keep(parts.survey.rest())

    def _take(self, observation: Observation) -> None:
        parts, model = self._parts, observation.diagnoser.bundle.id
        if model != parts.composer.model:  # what the last model saw goes out under its own name
            self._keep(parts.survey.rest())
            parts.survey.forget_verdicts()
            parts.composer.model = model
        try:
            diagnosis = parts.survey.see(observation)
        except ForgivenError as error:
            self._note_error(error)
        else:
            if diagnosis:
                self._tell(observation, diagnosis)

    def _tell(self, observation: Observation, diagnosis: Diagnosis) -> None:
        parts, moment = self._parts, observation.moment
        parts.publisher.publish(DIAGNOSIS, message := parts.composer.diagnosis(observation, diagnosis))
        self.statuses[diagnosis.status] += 1
        self._latencies_ms.append(message["latency_ms"])
        self._last = moment
        if not parts.source.is_live:
            parts.source.state = "ok"
        if self._previews.takes(time.monotonic()):
            self._preview(observation, diagnosis)
        if parts.drawn:
            parts.drawn.save(observation.picture.pixels, diagnosis)
        if parts.recorder and diagnosis.status != "unusable" and parts.recorder.is_due(moment.at_s):
            when = moment.taken or parts.clock.at(moment.monotonic_s)
            tag = f"{(moment.recording or parts.composer.run)[:8]}-{moment.index}"
            parts.recorder.keep(observation.upright.pixels, when, tag, wait=not parts.source.is_live)

    def _preview(self, observation: Observation, diagnosis: Diagnosis) -> None:
        publisher, courier, pixels = self._parts.publisher, self._parts.courier, observation.picture.pixels
        is_subscribed = publisher.subscribers(topic=PREVIEW) > 0
        if is_subscribed or (courier and courier.is_watched):
            message = self._parts.composer.preview(observation, diagnosis, focus_of(pixels), is_subscribed)
            jpeg = jpeg_of(diagnosis.draw(reduced(pixels, PREVIEW_PX)), quality=70)
            if is_subscribed:
                publisher.publish(PREVIEW, message, jpeg)
            if courier and courier.is_watched:
                courier.pass_on(protocol.PREVIEW, message, jpeg)

    def _keep(self, records: list[Record], last_try: bool = False) -> None:
        parts = self._parts
        memory = parts.survey.memory() if records and parts.source.is_live else None
        for parcel, message in parts.keeper.keep(records, memory, last_try):
            assert message
            parts.publisher.publish(parcel.topic, message, parcel.picture)
            self.findings += parcel.topic == FINDING
            self.views += sum(views["count"] for views in message["views"]) if parcel.topic == COVERAGE else 0

    def _note_error(self, error: TeascoutError) -> None:
        source = self._parts.source
        if not source.is_live or str(error) != self._last_error:
            log.error("%s", error)
        self.errors += 1
        self._last_error = str(error)
        if not source.is_photos and not source.is_live:
            source.state = "lost"

    def _drain(self, outbox: Outbox, patience_s: float) -> None:
        """For as long as the backlog shrinks, and until the dashboard has said what it lacks."""
        keeper, courier = self._parts.keeper, self._parts.courier
        assert courier
        waiting, deadline = -1, 0.0
        while not self._stop.is_set():
            self._keep([])
            is_connected, self.undelivered = courier.state == "connected", outbox.backlog + keeper.held
            if self.undelivered != waiting:
                waiting, deadline = self.undelivered, time.monotonic() + patience_s
            if (is_connected and not waiting) or time.monotonic() > deadline:
                return
            self._report_if_due("draining")
            self._stop.wait(DRAIN_POLL_S)
        self.undelivered = 0

    def _report_if_due(self, state: str) -> None:
        source = self._parts.source
        has_failed = source.state != self._reported_camera and source.trouble
        if has_failed or time.monotonic() - self._reported_at >= STATUS_EVERY_S:
            self._report(state)

    def _report(self, state: str) -> None:
        parts, now = self._parts, time.monotonic()
        status = parts.composer.status(state=state, **self._camera_fields(now), **self._delivery_fields())
        parts.publisher.publish(STATUS, status)
        if parts.courier:
            parts.courier.pass_on(protocol.STATUS, status)
        if parts.metrics:
            parts.metrics.status = status
        # Trying a lost camera or dashboard again is progress. A thread that hangs, or has died, is not.
        is_reading = state != "running" or not parts.source.is_live or now - parts.source.busy_at_s < STUCK_S
        if is_reading and (not parts.courier or now - parts.courier.busy_at_s < STUCK_S):
            summary = "STATUS={state}, camera {camera_state}, {fps} frames/s, dashboard {dashboard}, backlog {backlog}"
            notify_systemd("WATCHDOG=1", summary.format_map(status))

    def _camera_fields(self, now: float) -> Message:
        source, runner, frames = self._parts.source, self._parts.pipeline.diagnoser.runner, self.statuses.total()
        passed_s, last = max(now - self._reported_at, 1e-3), self._last
        fields = {
            "source": source.name,
            "camera_state": source.state,
            "camera_trouble": source.trouble,
            "camera_mode": source.mode,
            "backend": runner.backend.value,
            "precision": runner.precision.value,
            "fallback_reason": runner.fallback_reason,
            "fps": round((frames - self._frames_reported) / passed_s, 1),
            "camera_fps": round((frames + source.dropped - self._offered_reported) / passed_s, 1),
            "frames": frames,
            "dropped": source.dropped,
            "reopened": source.reopened,
            "untracked": self._parts.pipeline.follower.untracked,
            "errors": self.errors,
            "last_error": self._last_error,
            "frame_age_ms": last and round((now - last.monotonic_s) * 1000),
            "latency_ms": round(sum(self._latencies_ms) / len(self._latencies_ms), 1) if self._latencies_ms else None,
            "position": position_fields(last.position) if last and now - last.monotonic_s < REST_AFTER_S else None,
        }
        self._reported_at, self._frames_reported, self._offered_reported = now, frames, frames + source.dropped
        self._reported_camera, self._latencies_ms = source.state, []
        return fields

    def _delivery_fields(self) -> Message:
        parts, outbox, courier = self._parts, self._parts.outbox, self._parts.courier
        return {
            "findings": self.findings,
            "views": self.views,
            "subscribers": parts.publisher.subscribers(),
            "dashboard": courier.state if courier else "off",
            "dashboard_trouble": courier and courier.trouble,
            "backlog": (outbox.backlog if outbox else 0) + parts.keeper.held,
            "rejected": outbox.rejected if outbox else 0,
            **parts.keeper.dropped(),
            "outbox_trouble": parts.keeper.trouble,
            "update": parts.switch and parts.switch.inbox.report(),
            "temperature_c": temperature_c(),
            "free_disk_mb": free_disk_mb(parts.state),
        }
