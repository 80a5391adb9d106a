"""Capture, following and the detector's searches, overlapped, with observations in the source's order."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from edge.capture.frames import Frames, Moment, PendingFrame, Source
from edge.capture.framing import Framing, FramingError
from edge.findings.following import Follower, Mount
from edge.findings.observations import Observation
from engine.diagnoser import Diagnoser
from engine.errors import BackendError, TeascoutError
from engine.images.pictures import Picture
from engine.images.tiling import Box, Tiles, photo_grid
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import Proposal
from engine.runtime.cores import usable_cores

POLL_S, JOIN_S = 0.1, 0.8
MAX_DECODERS = 4  # each may hold a whole photo in memory
SEARCHES_AT_ONCE = 2
# A file is read on through a search, so that no core waits. A camera's frames would only grow stale.
FILE_FRAMES_AHEAD, LIVE_FRAMES_AHEAD = 8, 2


class ForgivenError(TeascoutError):
    """A model on trial has failed."""


class Pipeline:
    """A feeder thread reads and follows the frames, and a pool searches some of them while the caller uses the last.

    `diagnoser` may be replaced meanwhile: a frame stays with the one that it began with. Where one fails, `forgives` is
    asked whether that costs only the search.
    """

    def __init__(
        self,
        source: Source,
        diagnoser: Diagnoser,
        tiles: Tiles,
        framing: Framing | None = None,
        locate: Callable[[Moment], Moment] = lambda moment: moment,
        is_paused: Callable[[], bool] = lambda: False,
        mount: Mount = "moving",
    ) -> None:
        self._source, self.diagnoser, self._framing = source, diagnoser, framing or Framing()
        self.forgives: Callable[[Diagnoser, Exception], bool] = lambda *_: False
        self.follower = Follower("photos" if source.is_photos else mount)
        self._locate, self._is_paused = locate, is_paused
        self._tiles: Tiles = photo_grid(tiles) if source.is_photos else tiles
        workers = min(usable_cores(), MAX_DECODERS) if source.is_photos else SEARCHES_AT_ONCE
        self._pool = ThreadPoolExecutor(workers, "search")
        ahead = workers + 1 if source.is_photos else LIVE_FRAMES_AHEAD if source.is_live else FILE_FRAMES_AHEAD
        self._slots = threading.Semaphore(ahead)
        # Each frame, if it has been read, and the work on it that has been handed to the pool.
        self._begun: queue.SimpleQueue[tuple[Observation | None, Future[Observation] | None]] = queue.SimpleQueue()
        self._done = threading.Event()

    def observations(self, stop: threading.Event) -> Generator[Observation | TeascoutError | None, None, None]:
        """An error for each file that fails, and None while there is nothing, so that the caller stays responsive."""
        feeder = threading.Thread(target=self._feed, name="feeder", daemon=True)
        feeder.start()
        try:
            while not stop.is_set():
                try:
                    observation, work = self._begun.get(timeout=POLL_S)
                except queue.Empty:
                    yield None
                    continue
                if not observation and not work:
                    return
                while work and not wait([work], POLL_S).done:
                    if stop.is_set():
                        return
                    yield None
                try:
                    observation = work.result() if work else observation
                except TeascoutError as error:
                    if self._is_lasting(error):
                        raise
                    yield error
                if observation:  # even without its search, since the next frame's motion starts from it
                    yield observation
                del observation, work
                self._slots.release()
        finally:
            self._done.set()
            self._slots.release()
            feeder.join(JOIN_S)
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _feed(self) -> None:
        last = self.diagnoser
        try:
            with closing(self._source.frames(self._done)) as frames:
                # The slot comes first, so that a live frame is taken only when there is room to work on it.
                while self._slots.acquire() and not self._done.is_set() and (pending := self._next(frames)):
                    diagnoser = self.diagnoser
                    self._begin(pending, diagnoser, is_new=diagnoser is not last)
                    last = diagnoser
        except Exception as error:
            self._fail(error)
        self._begun.put((None, None))

    def _next(self, frames: Frames) -> PendingFrame | None:
        """In a pause a camera is still read, so that its health is known. A file waits."""
        for pending in frames:
            while self._is_paused() and not self._source.is_live and not self._done.wait(POLL_S):
                pass
            if not self._is_paused():
                return pending
        return None

    def _begin(self, pending: PendingFrame, diagnoser: Diagnoser, is_new: bool) -> None:
        if self._source.is_photos:  # none depends on the one before, so they are decoded side by side too
            self._begun.put((None, self._pool.submit(lambda: self._search(self._observe(pending, diagnoser)))))
            return
        try:
            observation = self._observe(pending, diagnoser, is_new)
        except TeascoutError as error:
            self._fail(error)
        else:
            work = self._pool.submit(self._search, observation) if observation.step.is_search_due else None
            self._begun.put((observation, work))

    def _fail(self, error: Exception) -> None:
        """Hand it to the caller's thread, in its place in the order."""
        failed: Future[Observation] = Future()
        failed.set_exception(error)
        self._begun.put((None, failed))

    def _observe(self, pending: PendingFrame, diagnoser: Diagnoser, must_search: bool = False) -> Observation:
        frame, framing = pending(), self._framing
        moment = self._locate(frame.moment)
        picture = upright = framing.upright(frame.picture)
        region = framing.region(upright, moment.source)
        if framing.roi:
            picture = Picture(upright.crop(region), region.width, region.height)
        step = self.follower.follow(picture, moment.at_s, must_search or frame.is_last)
        return Observation(
            moment, upright, picture, region[:2], step, None, diagnoser, partial(self._assess, diagnoser)
        )

    def _search(self, observation: Observation) -> Observation:
        framing, width, region = self._framing, observation.upright.width, Box(*observation.corner, *observation.size)
        tiles, limits = framing.grid(width, region, self._tiles), framing.calibration.limits
        with self._forgiving(observation.diagnoser):
            search = observation.diagnoser.search(observation.picture, tiles, limits, framing.width_m(width, region))
        return replace(observation, search=search)

    def _assess(self, diagnoser: Diagnoser, picture: Picture, proposals: Sequence[Proposal]) -> list[Assessment]:
        with self._forgiving(diagnoser):
            return diagnoser.assess(picture, proposals)

    @contextmanager
    def _forgiving(self, diagnoser: Diagnoser) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.forgives(diagnoser, error):
                raise ForgivenError(f"model {diagnoser.bundle.id} failed on a frame: {error}") from error
            raise

    def _is_lasting(self, error: TeascoutError) -> bool:
        """Whether every frame would fail in the same way."""
        return isinstance(error, BackendError) or (isinstance(error, FramingError) and not self._source.is_photos)
