"""Capture, preprocessing and inference, overlapped, with results in the source's order."""

import queue
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass

from edge.capture.frames import Frames, Moment, PendingFrame, Source
from edge.capture.framing import Framing, FramingError
from edge.findings.looks import Look
from engine.diagnoser import Diagnoser
from engine.errors import BackendError, TeascoutError
from engine.images.pictures import Picture
from engine.images.tiling import Tiles, photo_grid
from engine.results import Diagnosis
from engine.runtime.cores import usable_cores

POLL_S, JOIN_S = 0.1, 0.8
MAX_DECODERS = 4  # each may hold a whole photo in memory
FRAMES_AT_ONCE = 2  # one in the network, and the next being made ready


class ForgivenError(TeascoutError):
    """A model on trial has failed."""


@dataclass(frozen=True)
class Result:
    look: Look
    upright: Picture  # the whole frame
    diagnosis: Diagnosis
    latency_ms: float
    diagnoser: Diagnoser


class Pipeline:
    """A feeder thread reads the source, and a pool takes each frame to its verdict while the caller uses the last.

    `diagnoser` may be replaced meanwhile: a frame stays with the one that it began with. Where one fails, `forgives` is
    asked whether that costs only the frame.
    """

    def __init__(
        self,
        source: Source,
        diagnoser: Diagnoser,
        tiles: Tiles,
        framing: Framing | None = None,
        locate: Callable[[Moment], Moment] = lambda moment: moment,
        is_paused: Callable[[], bool] = lambda: False,
    ) -> None:
        self._source, self.diagnoser, self._framing = source, diagnoser, framing or Framing()
        self.forgives: Callable[[Diagnoser, Exception], bool] = lambda *_: False
        self._locate, self._is_paused = locate, is_paused
        self._tiles: Tiles = photo_grid(tiles) if source.is_photos else tiles
        workers = min(usable_cores(), MAX_DECODERS) if source.is_photos else FRAMES_AT_ONCE
        self._pool = ThreadPoolExecutor(workers, "frame")
        # Frames of a file can wait their turn, so that no core does. A camera's would only grow stale.
        self._slots = threading.Semaphore(workers if source.is_live else workers + 1)
        self._begun: queue.SimpleQueue[Future[Result] | None] = queue.SimpleQueue()
        self._done = threading.Event()

    def results(self, stop: threading.Event) -> Generator[Result | TeascoutError | None, None, None]:
        """An error for each file that fails, and None while there is nothing, so that the caller stays responsive."""
        feeder = threading.Thread(target=self._feed, name="feeder", daemon=True)
        feeder.start()
        try:
            while not stop.is_set():
                try:
                    begun = self._begun.get(timeout=POLL_S)
                except queue.Empty:
                    yield None
                    continue
                if begun is None:
                    return
                while not wait([begun], POLL_S).done:
                    if stop.is_set():
                        return
                    yield None
                yield self._outcome(begun)
                self._slots.release()
        finally:
            self._done.set()
            self._slots.release()
            feeder.join(JOIN_S)
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _feed(self) -> None:
        try:
            with closing(self._source.frames(self._done)) as frames:
                # The slot comes first, so that a live frame is taken only when there is room to work on it.
                while self._slots.acquire() and not self._done.is_set() and (pending := self._next(frames)):
                    self._begun.put(self._pool.submit(self._judge, pending, self.diagnoser))
        except Exception as error:  # handed to the caller's thread, in its place in the order
            failed: Future[Result] = Future()
            failed.set_exception(error)
            self._begun.put(failed)
        self._begun.put(None)

    def _next(self, frames: Frames) -> PendingFrame | None:
        """In a pause a camera is still read, so that its health is known. A file waits."""
        for pending in frames:
            while self._is_paused() and not self._source.is_live and not self._done.wait(POLL_S):
                pass
            if not self._is_paused():
                return pending
        return None

    def _judge(self, pending: PendingFrame, diagnoser: Diagnoser) -> Result:
        frame, framing = pending(), self._framing
        moment = self._locate(frame.moment)
        picture = upright = framing.upright(frame.picture)
        region = framing.region(upright, moment.source)
        if framing.roi:
            picture = Picture(upright.crop(region), region.width, region.height)
        try:
            tiles = framing.grid(upright.width, region, self._tiles, diagnoser.bundle.preprocessing.size)
            diagnosis, maps = diagnoser.examine(diagnoser.prepare(picture, tiles, limits=framing.calibration.limits))
        except Exception as error:
            if self.forgives(diagnoser, error):
                raise ForgivenError(f"model {diagnoser.bundle.id} failed on a frame: {error}") from error
            raise
        look = Look(moment, picture, region[:2], diagnosis.tiles, maps)
        return Result(look, upright, diagnosis, (time.monotonic() - moment.monotonic_s) * 1000, diagnoser)

    def _outcome(self, begun: Future[Result]) -> Result | TeascoutError:
        try:
            return begun.result()
        except TeascoutError as error:
            if isinstance(error, BackendError) or (isinstance(error, FramingError) and not self._source.is_photos):
                raise  # every frame would fail in the same way
            return error
