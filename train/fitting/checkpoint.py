"""A run's saved state, so that a kill costs at most a minute."""

import hashlib
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from engine.datasets import Dataset
from engine.errors import TeascoutError
from engine.runtime.atomic import replacing

FORMAT_VERSION = 2
SAVE_EVERY_S = 60


class Checkpoint:
    """A file beside the bundle to be, with the state of each stage of the run under the stage's name."""

    def __init__(self, bundle: Path, dataset: Dataset, *settings: object, role: str = "") -> None:
        """The classifier's has no `role` in its name."""
        self.path = bundle.with_name(".".join(filter(None, (bundle.name, role, "checkpoint"))))
        photos = [[(s.label, s.digest, s.leaves, s.crop) for s in part] for part in (dataset.train, dataset.val)]
        # So that one run never continues another.
        self._run = hashlib.sha256(ascii([photos, settings]).encode()).hexdigest()
        self.stages: dict[str, Any] = self._load() if self.path.exists() else {}
        self._saved_at = time.monotonic()

    def save(self, stage: str, state: Any) -> None:
        self.stages[stage] = state
        with replacing(self.path) as file:
            torch.save({"format": FORMAT_VERSION, "run": self._run, "stages": self.stages}, file)
        self._saved_at = time.monotonic()

    def save_if_due(self, stage: str, state: Callable[[], Any], every_s: float = SAVE_EVERY_S) -> None:
        if time.monotonic() - self._saved_at > every_s:
            self.save(stage, state())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _load(self) -> dict[str, Any]:
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise TeascoutError(f"{self.path}: the checkpoint is damaged; delete it to start again") from error
        if saved["format"] != FORMAT_VERSION:
            raise TeascoutError(f"{self.path}: another release began this run; finish it with that, or delete the file")
        if saved["run"] != self._run:
            raise TeascoutError(
                f"{self.path}: an unfinished run with other photos or settings; repeat its command to resume it, "
                "or delete the file to start again"
            )
        return saved["stages"]
