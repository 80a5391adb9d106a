"""From a network's outputs to a verdict on each view: tea? damaged? and only then, which disease?"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from engine.bundle import Bundle
from engine.images.tiling import Box
from engine.postprocessing.heads import Lesson, unpack_lessons
from engine.postprocessing.prototypes import Atlas
from engine.results import HEALTHY, NOT_TEA, Tile, damage_mask, doubts, probabilities
from engine.runners.base import Outputs

WHOLE = Box(0, 0, 1, 1)
# An estate has said which diseases it has, so the likeliest of them is worth telling sooner.
ESTATE_MIN_SHARE = 0.3  # of the chance of damage
STRANGENESS_GAIN, MAX_STRANGENESS, ESTATE_REACH = 25, 4, 1.25


class _Sight:
    """The outputs for some views. Those that overflowed in half precision are zeroed, and must not become a disease."""

    def __init__(self, outputs: Outputs, atlas: Atlas | None, reaches: np.ndarray) -> None:
        self.logits, self.features, self._atlas, self._reaches = outputs.logits, outputs.features, atlas, reaches
        self.is_sound = np.isfinite(self.logits).all(1) & np.isfinite(self.features).all(1)
        if not self.is_sound.all():
            self.logits, self.features = (np.where(self.is_sound[:, None], part, 0) for part in outputs[:2])

    @cached_property
    def remoteness(self) -> np.ndarray:
        """From each view to each centre, as a share of that centre's reach. Healthy frames seldom need it."""
        assert self._atlas
        return self._atlas.distances(self.features) / self._reaches


class Judge:
    def __init__(self, bundle: Bundle) -> None:
        self._labels, self._calibration = bundle.labels, bundle.calibration
        self.damage = damage_mask(bundle.labels)
        self.healthy = np.array(bundle.labels) == HEALTHY
        self._reaches, self._lessons = np.array(bundle.calibration.reaches), unpack_lessons(bundle.lessons)
        self._atlas = Atlas.unpack(bundle.features) if len(self._reaches) else None
        added = sum(len(lesson.centres) for lesson in self._lessons)
        self._home_centres = len(self._reaches) - added  # those of the network's own photos come first

    def tiles(self, outputs: Outputs, boxes: Sequence[Box]) -> list[Tile]:
        """For the views of one frame, which share its allowance of false alarms."""
        return self._judged(outputs, boxes, len(boxes))

    def photos(self, outputs: Outputs) -> list[Tile]:
        """For views that each stand alone."""
        return self._judged(outputs, [WHOLE] * len(outputs.logits), 1)

    def answers(self, outputs: Outputs) -> np.ndarray:
        """For scoring: each photo's label, or its status where it has none."""
        return np.array([tile.label or tile.status for tile in self.photos(outputs)])

    def chances(self, outputs: Outputs) -> np.ndarray:
        """Each view's calibrated probability of each label."""
        return self._with_lessons(self._sight(outputs))[0]

    def wariness(self, outputs: Outputs) -> np.ndarray:
        """How many times each view's odds of damage count against the alarm, if it stands alone."""
        sight = self._sight(outputs)
        views = enumerate(self._with_lessons(sight)[0])
        return np.array([self._calibration.wariness if self._is_stranger(c, sight, view) else 1 for view, c in views])

    def lessons_for(self, outputs: Outputs) -> list[tuple[Lesson, np.ndarray]]:
        """Each lesson, and how far it applies to each view."""
        return self._shares(self._sight(outputs))

    def _sight(self, outputs: Outputs) -> _Sight:
        return _Sight(outputs, self._atlas, self._reaches)

    def _shares(self, sight: _Sight) -> list[tuple[Lesson, np.ndarray]]:
        shares = {lesson: np.ones(len(sight.features)) for lesson in self._lessons}
        if estates := [lesson for lesson in self._lessons if len(lesson.centres)]:
            remoteness = sight.remoteness
            # A view that the network's own photos make familiar needs more to be taken for an estate's.
            at_home = remoteness[:, : self._home_centres].min(1)
            strangeness = (STRANGENESS_GAIN * (at_home - 1)).clip(-MAX_STRANGENESS, MAX_STRANGENESS)
            for lesson in estates:
                logits = lesson.gate_logits(sight.features) + strangeness
                shares[lesson] = (1 + np.tanh(logits / 2)) / 2 * (remoteness[:, lesson.centres].min(1) <= ESTATE_REACH)
        return list(shares.items())

    def _with_lessons(self, sight: _Sight) -> tuple[np.ndarray, np.ndarray]:
        """The chances, and how much of each view's came from an estate's lesson."""
        chances, taught = np.zeros((len(sight.logits), len(self._labels))), np.zeros(len(sight.logits))
        chances[:, : sight.logits.shape[1]] = probabilities(sight.logits, self._calibration.temperature)
        for lesson, share in self._shares(sight):
            chances += share[:, None] * (lesson.chances(sight.features, chances, self.damage, self.healthy) - chances)
            taught += share * (1 - taught) * bool(len(lesson.centres))
        return chances, taught

    def _judged(self, outputs: Outputs, boxes: Sequence[Box], views_a_frame: int) -> list[Tile]:
        chances, taught = self._with_lessons(sight := self._sight(outputs))
        at_estate = ESTATE_MIN_SHARE * chances[:, self.damage].sum(1)
        least = taught * at_estate + (1 - taught) * self._calibration.min_confidence
        return [
            self._tile(box, chances[view], views_a_frame, least[view], sight, view) if sound else Tile.unusable(box)
            for view, (box, sound) in enumerate(zip(boxes, sight.is_sound, strict=True))
        ]

    def _tile(self, box: Box, chances: np.ndarray, among: int, least: float, sight: _Sight, view: int) -> Tile:
        damaged = min(math.fsum(chances[self.damage]), 1.0)
        alarm, wariness = self._calibration.alarm_for(among), self._calibration.wariness_for(among)
        is_doubtful = wariness * damaged * (1 - alarm) > alarm * (1 - damaged)
        is_flagged = damaged > alarm or self.damage.all() or (is_doubtful and self._is_stranger(chances, sight, view))
        best = int(np.where(self.damage == is_flagged, chances, -1).argmax())
        label, confidence = self._labels[best], min(float(chances[best]), 1.0)
        if label in self._calibration.unchecked_labels:
            return Tile(box, "unknown", None, damaged)
        if label == HEALTHY:
            return Tile(box, "healthy", label, confidence)
        if label == NOT_TEA:
            return Tile(box, "not_tea", None, confidence)
        if confidence >= least and self._is_familiar(sight, view, best):
            return Tile(box, "diseased", label, confidence)
        return Tile(box, "unknown", None, damaged)

    def _is_stranger(self, chances: np.ndarray, sight: _Sight, view: int) -> bool:
        """Whether it would pass as healthy, though it is out of reach of every healthy centre."""
        if not self._atlas or not self.healthy[np.where(self.damage, -1, chances).argmax()]:
            return False
        return bool((sight.remoteness[view, self.healthy[self._atlas.classes]] > 1).all())

    def _is_familiar(self, sight: _Sight, view: int, disease: int) -> bool:
        if not self._atlas:
            return True
        remoteness = np.where(self._atlas.classes == disease, sight.remoteness[view], np.inf)
        if (limit := self._calibration.max_doubt) is None:
            return bool(remoteness.min() <= 1)
        # The network knows nothing of an estate's photos, so its own doubts do not count against those.
        at_home, at_estates = remoteness[: self._home_centres], remoteness[self._home_centres :]
        own = sight.logits[view, self.damage[: sight.logits.shape[1]]] / self._calibration.temperature
        return bool(doubts(at_home.min(), own) <= limit or (at_estates <= 1).any())
