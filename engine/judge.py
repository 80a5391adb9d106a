"""From a network's outputs to a verdict on each view: tea? damaged? and only then, which disease?"""

import math
from collections.abc import Sequence

import numpy as np

from engine.atlas import Atlas
from engine.bundle import Bundle
from engine.runners.base import Outputs
from engine.tiling import Box
from engine.verdicts import HEALTHY, NOT_TEA, Tile, is_damage, probabilities

WHOLE = Box(0, 0, 1, 1)


class Judge:
    def __init__(self, bundle: Bundle) -> None:
        self._labels, self._calibration = bundle.labels, bundle.calibration
        self._damage = np.array([is_damage(label) for label in bundle.labels])
        self._reaches = np.array(bundle.calibration.reaches)
        self._atlas = Atlas.unpack(bundle.features) if len(self._reaches) else None

    def tiles(self, outputs: Outputs, boxes: Sequence[Box]) -> list[Tile]:
        """For the views of one frame, which share its allowance of false alarms."""
        alarm = self._calibration.alarm_for(len(boxes))
        return [self._tile(*view, alarm) for view in zip(boxes, outputs.logits, outputs.features, strict=True)]

    def photos(self, outputs: Outputs) -> list[Tile]:
        """For views that each stand alone."""
        alarm = self._calibration.alarm_for(1)
        return [self._tile(WHOLE, *view, alarm) for view in zip(outputs.logits, outputs.features, strict=True)]

    def answers(self, outputs: Outputs) -> np.ndarray:
        """For scoring: each photo's label, or its status where it has none."""
        return np.array([tile.label or tile.status for tile in self.photos(outputs)])

    def _tile(self, box: Box, logits: np.ndarray, features: np.ndarray, alarm: float) -> Tile:
        if not np.isfinite(logits).all():  # an overflow in half precision must not become a disease
            return Tile.unusable(box)
        chances = probabilities(logits, self._calibration.temperature)
        damaged = min(math.fsum(chances[self._damage]), 1.0)
        is_flagged = damaged > alarm or self._damage.all()
        best = int(np.where(self._damage == is_flagged, chances, -1).argmax())
        label, confidence = self._labels[best], float(chances[best])
        if label in self._calibration.unchecked_labels:
            return Tile(box, "unknown", None, damaged)
        if label == HEALTHY:
            return Tile(box, "healthy", label, confidence)
        if label == NOT_TEA:
            return Tile(box, "not_tea", None, confidence)
        if confidence >= self._calibration.min_confidence and self._is_familiar(features, best):
            return Tile(box, "diseased", label, confidence)
        return Tile(box, "unknown", None, damaged)

    def _is_familiar(self, features: np.ndarray, disease: int) -> bool:
        if not self._atlas:
            return True
        own = np.flatnonzero(self._atlas.classes == disease)
        return bool((self._atlas.distances(features[None], own) <= self._reaches[own]).any())
