"""A run's saved state, so that a kill costs at most a minute."""

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from engine.atomic import replacing
from engine.datasets import Dataset
from engine.errors import TeascoutError
from train.recipe import Recipe

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # a digest of the photos and settings, so that one run never continues another

    @classmethod
    def beside(cls, bundle: Path, dataset: Dataset, recipe: Recipe) -> "Checkpoint":
        digest = hashlib.sha256(repr(recipe).encode())
        for part in (dataset.train, dataset.val):
            digest.update(
                ascii(
                    [(photo.label, photo.leaves, photo.path.name, photo.path.stat().st_size) for photo in part]
                ).encode()
            )
        return cls(bundle.with_name(f"{bundle.name}.checkpoint"), digest.hexdigest())

    def save(self, state: dict[str, Any]) -> None:
        with replacing(self.path) as file:
            torch.save({"format": FORMAT_VERSION, "run": self.run, "state": state}, file)

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise TeascoutError(f"{self.path}: the checkpoint is damaged; delete it to start again") from error
        if (saved["format"], saved["run"]) != (FORMAT_VERSION, self.run):
            raise TeascoutError(
                f"{self.path}: an unfinished run with other photos or settings; repeat its command to resume it, "
                "or delete the file to start again"
            )
        return saved["state"]
