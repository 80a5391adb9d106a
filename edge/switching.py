"""Taking a bundle from the dashboard into use between two frames, and going back if it fails."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from edge.delivery.inbox import Inbox, Order
from edge.delivery.protocol import FAILED, RUNNING, TRYING
from edge.pipeline import Pipeline
from engine.diagnoser import Diagnoser

TRIAL_FRAMES = 20  # that it searches

OpenModel = Callable[[Path], Diagnoser]

log = logging.getLogger(__name__)


def open_sent_model(inbox: Inbox, open_model: OpenModel) -> Diagnoser | None:
    """At the start: the bundle that was last taken into use, if it still opens."""
    try:
        return open_model(inbox.running) if inbox.running else None
    except Exception as error:  # whatever is wrong with it, the node has another model to run
        inbox.give_up(f"it no longer opens: {error}")
        return None


class Switch:
    """A bundle is checked and built on a thread of its own. The model before it stays open until its trial is over."""

    def __init__(self, inbox: Inbox, pipeline: Pipeline, open_model: OpenModel) -> None:
        self.inbox, self._pipeline, self._open_model = inbox, pipeline, open_model
        self._proven = pipeline.diagnoser
        self._order: Order | None = None  # that is being built or tried
        self._built: Future[Diagnoser] = Future()
        self._tried: Diagnoser | None = None
        self._failure: Exception | None = None
        self._frames = 0
        pipeline.forgives = self._forgives

    def tend(self, has_searched: Diagnoser | None) -> None:
        """From the node's loop, with the model that has just searched a frame, if one has."""
        if not self._order:
            if order := self.inbox.to_build():
                self._order, self._built = order, Future()
                threading.Thread(target=self._build, args=(order, self._built), name="build", daemon=True).start()
        elif self._tried:
            self._frames += has_searched is self._tried
            if self._failure or not self.inbox.is_current(self._order):
                self._end(FAILED, f"it failed on a frame: {self._failure}")
            elif self._frames >= TRIAL_FRAMES:
                self._end(RUNNING)
        elif self._built.done():
            if error := self._built.exception():
                self._end(FAILED, str(error))
            else:
                self._tried, self._failure, self._frames = self._built.result(), None, 0
                if self.inbox.mark(self._order, TRYING):
                    self._pipeline.diagnoser = self._tried

    def close(self) -> None:
        self.inbox.spare()
        for diagnoser in filter(None, (self._tried, self._proven)):
            diagnoser.close()

    def _build(self, order: Order, built: Future[Diagnoser]) -> None:
        path, diagnoser = self.inbox.path_of(order.sha256), None
        try:
            diagnoser = self._open_model(path)
            diagnoser.check()
        except Exception as error:  # a runtime raises errors of its own for a network that it cannot take
            if diagnoser:
                diagnoser.close()
            built.set_exception(RuntimeError(str(error).replace(f"{path}: ", "")[:1000]))
        else:
            built.set_result(diagnoser)

    def _end(self, state: str, reason: str | None = None) -> None:
        assert self._order
        loser = self._tried
        if self.inbox.mark(self._order, state, reason) and self._tried and state == RUNNING:
            loser, self._proven = self._proven, self._tried
            log.info("now running model %s, which the dashboard sent", self._proven.bundle.id)
        self._pipeline.diagnoser, self._order, self._tried = self._proven, None, None
        if loser:
            loser.close()

    def _forgives(self, diagnoser: Diagnoser, error: Exception) -> bool:
        """From any of the pipeline's threads. A frame may still be on its way through a model that has been closed."""
        if diagnoser is self._tried:
            self._failure = error
        return diagnoser is not self._proven
