"""What the node says, and the thresholds that it says it by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

import numpy as np

from engine.images.tiling import Box

# In order of precedence: a frame takes the first that any of its tiles has.
Status = Literal["diseased", "unknown", "healthy", "not_tea", "unusable"]
STATUSES: tuple[Status, ...] = get_args(Status)
HEALTHY, NOT_TEA = "healthy", "not_tea"
DOUBT_A_LOGIT, MAX_FAVOUR = 0.07, 7


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    min_confidence: float = 0.5
    unchecked_labels: tuple[str, ...] = ()  # too few validation photos to trust, so answered as unknown
    false_alarms: float | None = None  # the share of healthy frames that the user allowed the alarm
    unfamiliar: float | None = None  # and of known sick photos that may go unnamed
    alarm_logit: float = 0.0  # damage that is likelier than this is flagged, in a frame of one view
    alarm_slope: float = 0.0  # added for each factor of e in the number of views
    wariness: float = 1.0  # the odds of damage count this many times in a view unlike all known healthy ones
    second_look: float = 0.0  # a view that is within this many logits of the alarm gets one
    reaches: tuple[float, ...] = ()  # how far from each of the atlas's centres a view is still familiar
    max_doubt: float | None = None  # for a name; see `doubts`. Without it, being within reach decides

    def alarm_for(self, views: int, shift: float = 0) -> float:
        """As a chance of damage. `shift` is in logits."""
        return (1 + math.tanh((self.alarm_logit + shift + self.alarm_slope * math.log(views)) / 2)) / 2

    def wariness_for(self, views: int) -> float:
        """Tiles are mostly of video, whose smear and compression make strangers of familiar leaves too."""
        return self.wariness if views == 1 else 1.0

    def stored(self) -> dict[str, Any]:
        """Thresholds that were never fitted are left out, so that a bundle of format 1 keeps its form and its id."""
        first = ("temperature", "min_confidence", "unchecked_labels")
        return {
            f.name: getattr(self, f.name) for f in fields(self) if f.name in first or getattr(self, f.name) != f.default
        }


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


def damage_mask(labels: Sequence[str]) -> np.ndarray:
    return np.array([is_damage(label) for label in labels], bool)


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    odds = np.exp((logits - logits.max(-1, keepdims=True)).astype(np.float64) / temperature)
    return odds / odds.sum(-1, keepdims=True)


def doubts(remoteness: np.ndarray, disease_logits: np.ndarray) -> np.ndarray:
    """Reasons not to name a view: it is far from the disease's centres, and the network favours no disease."""
    favour = disease_logits.max(-1) - disease_logits.mean(-1)
    return np.log(remoteness + 1e-9) - DOUBT_A_LOGIT * np.minimum(favour, MAX_FAVOUR)
