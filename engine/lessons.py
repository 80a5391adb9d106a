"""What `edge adapt` adds to a bundle: an estate's own classes, read off the features, for views like that estate's."""

from dataclasses import dataclass, fields

import numpy as np

from engine.bundle import pack_arrays, unpack_arrays
from engine.verdicts import probabilities

TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Lesson:
    classes: np.ndarray  # as indices into the labels
    weight: np.ndarray  # a row for each class, and a last one for whether a view is like the estate's
    bias: np.ndarray
    trust: np.ndarray  # how much the earlier logit of damage counts
    centres: np.ndarray  # those of the atlas that are the estate's

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.einsum("ij,kj->ik", features, self.weight) + self.bias

    def chances(self, scores: np.ndarray, before: np.ndarray, damage: np.ndarray, healthy: np.ndarray) -> np.ndarray:
        """For views that are the estate's. `damage` and `healthy` pick those classes out of all the labels."""
        damaged, sound = (before[:, kind].sum(1, keepdims=True) + TINY for kind in (damage, healthy))
        sick, after = damage[self.classes], np.zeros_like(before)
        after[:, self.classes] = probabilities(scores + self.trust * np.log(damaged / sound).clip(-8, 8) * sick, 1)
        # A kind of view that the estate brought none of keeps the chance that it had, against the other kind.
        for kind, share in ((healthy, sound), (damage, damaged)):
            if kind.any() and not kind[self.classes].any():
                after = after * (1 - share / (damaged + sound)) + before * kind / (damaged + sound)
        return after


def pack_lessons(lessons: list[Lesson]) -> bytes:
    parts = {f"{n}.{part.name}": getattr(one, part.name) for n, one in enumerate(lessons) for part in fields(Lesson)}
    return pack_arrays(**parts)


def unpack_lessons(packed: bytes) -> list[Lesson]:
    arrays, names = unpack_arrays(packed) if packed else {}, [part.name for part in fields(Lesson)]
    return [Lesson(*(arrays[f"{n}.{name}"] for name in names)) for n in range(len(arrays) // len(names))]
