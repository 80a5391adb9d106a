"""The node's loop: results out as they come, and a status each second."""

import logging
import threading
import time
from collections import Counter
from contextlib import closing

from edge.capture.frames import Source
from edge.link.publisher import POLL_MS, Publisher
from edge.messages import DIAGNOSIS, STATUS, Composer
from edge.pipeline import Pipeline
from engine.diagnoser import Diagnoser
from engine.errors import TeascoutError
from engine.tiling import Tiles

STATUS_EVERY_S = 1.0

log = logging.getLogger(__name__)


class Node:
    def __init__(self, source: Source, diagnoser: Diagnoser, publisher: Publisher, composer: Composer) -> None:
        self._source, self._diagnoser, self._publisher, self._composer = source, diagnoser, publisher, composer
        self.statuses: Counter[str] = Counter()
        self.errors = 0
        self._last_error: str | None = None
        self._camera_state = "opening"
        self._reported_at, self._frames_reported = time.monotonic(), 0

    def run(self, tiles: Tiles, subscribers: int, stop: threading.Event) -> None:
        """Until the source ends or `stop` is set."""
        model, runner = self._diagnoser.bundle.id, self._diagnoser.runner
        why = f" ({runner.fallback_reason})" if runner.fallback_reason else ""
        backend = f"{runner.precision} on {runner.backend}{why}"
        log.info("publishing on %s; model %s in %s", self._publisher.endpoint, model, backend)
        try:
            self._wait_for(subscribers, stop)
            self._diagnose(tiles, stop)
        except TeascoutError as error:  # a GPU that fails ends the run, and subscribers learn why
            self._last_error = str(error)
            raise
        finally:
            self._report("ended")

    def _wait_for(self, subscribers: int, stop: threading.Event) -> None:
        if self._publisher.subscribers() < subscribers:
            log.info("waiting for %d subscriber%s", subscribers, "s" * (subscribers > 1))
        while self._publisher.subscribers() < subscribers and not stop.is_set():
            self._publisher.subscribers(wait_ms=POLL_MS)
            self._report_if_due("waiting")

    def _diagnose(self, tiles: Tiles, stop: threading.Event) -> None:
        with closing(Pipeline(self._source, self._diagnoser, tiles).results(stop)) as results:
            for result in results:
                if isinstance(result, TeascoutError):
                    log.error("%s", result)
                    self.errors += 1
                    self._last_error = str(result)
                    if not self._source.is_photos:
                        self._camera_state = "lost"
                elif result:
                    self._publisher.publish(DIAGNOSIS, self._composer.diagnosis(result))
                    self.statuses[result.diagnosis.status] += 1
                    self._camera_state = "ok"
                self._report_if_due("running")

    def _report_if_due(self, state: str) -> None:
        if time.monotonic() - self._reported_at >= STATUS_EVERY_S:
            self._report(state)

    def _report(self, state: str) -> None:
        now, frames, runner = time.monotonic(), self.statuses.total(), self._diagnoser.runner
        status = self._composer.status(
            state=state,
            source=self._source.name,
            camera_state=self._camera_state,
            backend=runner.backend.value,
            precision=runner.precision.value,
            fallback_reason=runner.fallback_reason,
            fps=round((frames - self._frames_reported) / max(now - self._reported_at, 1e-3), 1),
            frames=frames,
            dropped=self._source.dropped,
            errors=self.errors,
            last_error=self._last_error,
            subscribers=self._publisher.subscribers(),
        )
        self._reported_at, self._frames_reported = now, frames
        self._publisher.publish(STATUS, status)
