"""Keeping a sample of plain frames, for people to label."""

import logging
import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np

from edge.capture.frames import SourceError
from edge.capture.pace import Pace
from edge.evidence import jpeg_of
from engine.runtime.atomic import replacing

QUALITY = 95
KEEP_FREE_BYTES = 500_000_000  # for the outbox, which matters more

log = logging.getLogger(__name__)


class Recorder:
    """It never deletes a frame. At its quota, or on a disk that is nearly full, it stops until there is room."""

    def __init__(self, folder: Path, every_s: float, quota_mb: float) -> None:
        self._folder, self._pace, self._quota_bytes = folder.expanduser(), Pace(1 / every_s), quota_mb * 1e6
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._used_bytes = self._measure()
        except OSError as error:
            raise SourceError(f"cannot record to {folder} ({error.strerror}); give another --record") from None
        self._writer = ThreadPoolExecutor(1, "record")
        self._writing: Future[None] | None = None
        self._trouble: str | None = None
        self.recorded = 0

    def is_due(self, at_s: float) -> bool:
        return self._pace.takes(at_s)

    def keep(self, pixels: np.ndarray, when: datetime, tag: str, wait: bool) -> None:
        """Unless `wait`, a slow disk costs this frame and not the node's time."""
        if self._writing and wait:
            self._writing.result()
        if not self._writing or self._writing.done():
            self._writing = self._writer.submit(self._write, pixels, f"{when:%Y%m%dT%H%M%S}Z-{tag}.jpg")

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, pixels: np.ndarray, name: str) -> None:
        trouble = None
        try:
            if self._used_bytes >= self._quota_bytes:
                self._used_bytes = self._measure()  # someone may have taken frames away
            if self._used_bytes >= self._quota_bytes:
                trouble = "it has reached record_quota_mb"
            elif shutil.disk_usage(self._folder).free < KEEP_FREE_BYTES:
                trouble = f"its disk has under {KEEP_FREE_BYTES // 10**6} MB free"
            else:
                with replacing(self._folder / name) as file:
                    self._used_bytes += file.write(jpeg_of(pixels, quality=QUALITY))
                self.recorded += 1
        except OSError as error:
            trouble = error.strerror
        if trouble and trouble != self._trouble:
            log.warning("not recording to %s for now: %s", self._folder, trouble)
        self._trouble = trouble

    def _measure(self) -> int:
        with os.scandir(self._folder) as entries:
            return sum(entry.stat().st_size for entry in entries if entry.is_file())
