"""What the node says of a picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from engine.images.marking import Mark, marked
from engine.images.tiling import Box

# In order of precedence: a frame takes the first that any of its tiles has, and a tile the first of its spots'.
Status = Literal["diseased", "unknown", "healthy", "not_tea", "unusable"]
STATUSES: tuple[Status, ...] = get_args(Status)
HEALTHY, NOT_TEA = "healthy", "not_tea"
UNNAMED = "damage"  # the class of boxes that name no disease. It is never given as a name


class Candidate(NamedTuple):
    """A guess, and never a diagnosis."""

    label: str
    probability: float


@dataclass(frozen=True)
class Spot:
    """The damage on one leaf, in the picture's pixels."""

    box: Box
    status: Status
    label: str | None
    confidence: float
    area_px: int
    candidates: tuple[Candidate, ...] = ()
    track: int | None = None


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
    spots: tuple[Spot, ...] = ()  # the surest first

    @classmethod
    def of(cls, ground: Sequence[Tile], spots: Sequence[Spot]) -> "Diagnosis":
        """`ground` has what each tile is without a spot. A spot lies in each tile that holds its centre."""
        ranked, tiles = sorted(spots, key=_precedence), []
        for tile in ground:
            spot = next((spot for spot in ranked if tile.box.holds(*spot.box.centre)), None)
            tiles.append(Tile(tile.box, spot.status, spot.label, spot.confidence) if spot else tile)
        first, surest = min(tiles, key=_precedence), sorted(spots, key=lambda spot: -spot.confidence)
        return cls(first.status, first.label, first.confidence, tuple(tiles), tuple(surest))

    def draw(self, frame: np.ndarray) -> np.ndarray:
        """A copy of the picture, at its own size or another, with the spots and their names on it."""
        width = max(tile.box.x + tile.box.width for tile in self.tiles)
        marks = [Mark(s.box, f"{s.label or s.status} {s.confidence:.2f}", bool(s.label)) for s in self.spots]
        return marked(frame, marks, frame.shape[1] / width)


def _precedence(verdict: Spot | Tile) -> tuple[int, float]:
    return STATUSES.index(verdict.status), -(verdict.confidence or 0)


def is_damage(label: str) -> bool:
    return label not in (HEALTHY, NOT_TEA)


def damage_mask(labels: Sequence[str]) -> np.ndarray:
    return np.array([is_damage(label) for label in labels], bool)


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    odds = np.exp((logits - logits.max(-1, keepdims=True)).astype(np.float64) / temperature)
    return odds / odds.sum(-1, keepdims=True)
