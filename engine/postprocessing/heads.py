"""Classes that are read off the features after training: a second opinion on names, or an estate's own diseases."""

from collections import defaultdict
from dataclasses import dataclass, field, fields, replace

import numpy as np

from engine.bundle.archive import pack_arrays, unpack_arrays
from engine.postprocessing.prototypes import products
from engine.results import probabilities

TINY = 1e-12


def _zero() -> np.ndarray:
    return np.zeros(())


@dataclass(frozen=True, eq=False)
class Lesson:
    classes: np.ndarray  # as indices into the labels
    weight: np.ndarray
    bias: np.ndarray
    trust: np.ndarray = field(default_factory=_zero)  # how much the earlier logit of damage counts
    habit: np.ndarray = field(default_factory=_zero)  # and each class's earlier log chance
    # An estate's lesson is only for views like its photos: those near its centres in the atlas, for which the gate,
    # weights and then a bias, gives a high logit.
    centres: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    gate: np.ndarray = field(default_factory=_zero)
    vigilance: np.ndarray = field(default_factory=_zero)  # added to the logit of damage, where it has no healthy class

    def sharpened(self, factor: float) -> "Lesson":
        return replace(self, weight=(factor * self.weight).astype(np.float32), bias=factor * self.bias)

    def gate_logits(self, features: np.ndarray) -> np.ndarray:
        return products(features, self.gate[None, :-1])[:, 0] + self.gate[-1]

    def scores(self, features: np.ndarray) -> np.ndarray:
        return products(features, self.weight) + self.bias

    def chances(self, features: np.ndarray, before: np.ndarray, damage: np.ndarray, healthy: np.ndarray) -> np.ndarray:
        """For views that it applies to. `damage` and `healthy` pick those classes out of all the labels."""
        damaged, sound = (before[:, kind].sum(1, keepdims=True) + TINY for kind in (damage, healthy))
        earlier = self.trust * np.log(damaged / sound).clip(-8, 8) * damage[self.classes]
        earlier = earlier + self.habit * np.log(before[:, self.classes] + TINY)
        after = np.zeros_like(before)
        after[:, self.classes] = probabilities(self.scores(features) + earlier, 1)
        if not len(self.centres):
            return after * damaged + before * ~damage
        # A kind of view that the estate brought none of keeps the chance that it had, against the other kind.
        easing = np.exp(-self.vigilance)
        total = damaged + easing * sound
        for kind, share, weight in ((healthy, sound, easing), (damage, damaged, 1)):
            if kind.any() and not kind[self.classes].any():
                after = after * (1 - weight * share / total) + weight * before * kind / total
        return after


def pack_lessons(lessons: list[Lesson]) -> bytes:
    parts = {f"{n}.{part.name}": getattr(one, part.name) for n, one in enumerate(lessons) for part in fields(Lesson)}
    return pack_arrays(**parts) if parts else b""


def unpack_lessons(packed: bytes) -> list[Lesson]:
    lessons: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in unpack_arrays(packed).items() if packed else ():
        n, name = key.split(".")
        lessons[int(n)][name] = array
    return [Lesson(**lessons[n]) for n in sorted(lessons)]
