"""Capture, preprocessing and inference, overlapped, with results in the source's order."""

import queue
import threading
import time
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass

from edge.capture.frames import Frame, PendingFrame, Source
from engine.cores import usable_cores
from engine.diagnoser import Diagnoser, Views
from engine.errors import TeascoutError
from engine.tiling import Tiles, photo_grid
from engine.verdicts import Diagnosis

POLL_S, JOIN_S = 0.1, 0.8
MAX_DECODERS = 4  # each may hold a whole photo in memory

Prepared = Future[tuple[Frame, Views]]


@dataclass(frozen=True)
class Result:
    frame: Frame
    diagnosis: Diagnosis
    latency_ms: float


class Pipeline:
    """A feeder thread reads the source, a pool decodes and preprocesses, and the caller's thread runs the network."""

    def __init__(self, source: Source, diagnoser: Diagnoser, tiles: Tiles) -> None:
        self._source, self._diagnoser = source, diagnoser
        self._tiles: Tiles = photo_grid(tiles) if source.is_photos else tiles
        decoders = min(usable_cores(), MAX_DECODERS) if source.is_photos else 1
        self._pool = ThreadPoolExecutor(decoders, "prepare")
        # One frame in the network and one being made ready for each decoder. More would only grow stale.
        self._slots = threading.Semaphore(1 + decoders)
        self._prepared: queue.SimpleQueue[Prepared | None] = queue.SimpleQueue()
        self._done = threading.Event()

    def results(self, stop: threading.Event) -> Generator[Result | TeascoutError | None, None, None]:
        """An error for each file that fails, and None while there is nothing, so that the caller stays responsive."""
        feeder = threading.Thread(target=self._feed, name="feeder", daemon=True)
        feeder.start()
        try:
            while not stop.is_set():
                try:
                    prepared = self._prepared.get(timeout=POLL_S)
                except queue.Empty:
                    yield None
                    continue
                if prepared is None:
                    return
                while not wait([prepared], POLL_S).done:
                    if stop.is_set():
                        return
                    yield None
                yield self._judge(prepared)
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
                while self._slots.acquire() and not self._done.is_set() and (pending := next(frames, None)):
                    self._prepared.put(self._pool.submit(self._prepare, pending))
        except Exception as error:  # handed to the caller's thread, in its place in the order
            failed: Prepared = Future()
            failed.set_exception(error)
            self._prepared.put(failed)
        self._prepared.put(None)

    def _prepare(self, pending: PendingFrame) -> tuple[Frame, Views]:
        frame = pending()
        return frame, self._diagnoser.prepare(frame.picture, self._tiles)

    def _judge(self, prepared: Prepared) -> Result | TeascoutError:
        try:
            frame, views = prepared.result()
        except TeascoutError as error:
            return error
        return Result(frame, self._diagnoser.judge(views), (time.monotonic() - frame.monotonic_s) * 1000)
