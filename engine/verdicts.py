"""From a network's logits to what the node says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from engine.tiling import Box

# In order of precedence: a frame takes the first that any of its tiles has.
Status = Literal["diseased", "unknown", "healthy", "not_tea", "unusable"]
STATUSES: tuple[Status, ...] = get_args(Status)
HEALTHY, NOT_TEA = "healthy", "not_tea"


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    min_confidence: float = 0.5
    unchecked_labels: tuple[str, ...] = ()  # too few validation photos to trust, so answered as unknown


@dataclass(frozen=True)
class Tile:
    box: Box
    status: Status
    label: str | None
    confidence: float | None

    @classmethod
    def unusable(cls, box: Box) -> "Tile":
        return cls(box, "unusable", None, None)


@dataclass(frozen=True)
class Diagnosis:
    status: Status
    label: str | None
    confidence: float | None
    tiles: tuple[Tile, ...]

    @classmethod
    def from_tiles(cls, tiles: Sequence[Tile]) -> "Diagnosis":
        surest = min(tiles, key=lambda tile: (STATUSES.index(tile.status), -(tile.confidence or 0)))
        return cls(surest.status, surest.label, surest.confidence, tuple(tiles))


def is_damage(label: str) -> bool:
    return label not in (HEALTHY, NOT_TEA)


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    odds = np.exp((logits - logits.max(-1, keepdims=True)).astype(np.float64) / temperature)
    return odds / odds.sum(-1, keepdims=True)


def judge_tile(box: Box, logits: np.ndarray, labels: Sequence[str], calibration: Calibration) -> Tile:
    if not np.isfinite(logits).all():  # an overflow in half precision must not become a disease
        return Tile.unusable(box)
    chances = probabilities(logits, calibration.temperature).tolist()
    confidence, label = max(zip(chances, labels, strict=True))
    if confidence < calibration.min_confidence or label in calibration.unchecked_labels:
        damaged = sum(chance for chance, name in zip(chances, labels, strict=True) if is_damage(name))
        return Tile(box, "unknown", None, min(float(damaged), 1.0))
    if label == NOT_TEA:
        return Tile(box, "not_tea", None, confidence)
    return Tile(box, "healthy" if label == HEALTHY else "diseased", label, confidence)


def answers(logits: np.ndarray, labels: Sequence[str], calibration: Calibration) -> np.ndarray:
    """For scoring: each view's label, or its status where it has none."""
    tiles = (judge_tile(Box(0, 0, 1, 1), view, labels, calibration) for view in logits)
    return np.array([tile.label or tile.status for tile in tiles])
