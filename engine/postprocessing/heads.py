"""The linear heads that turn what the networks saw into the answers to a verdict's two questions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from engine.postprocessing.prototypes import products
from engine.results import damage_mask
from engine.runtime.arrays import pack_arrays, unpack_arrays


@dataclass(frozen=True, eq=False)
class Head:
    """It reads a network's features, and then a few scores. A class may have two rows: its own and an estate's."""

    classes: np.ndarray  # of each row, as an index into the labels
    weight: np.ndarray
    bias: np.ndarray
    is_added: np.ndarray  # whether `edge adapt` made the row

    @classmethod
    def unpack(cls, packed: bytes) -> "Head":
        return cls(**unpack_arrays(packed))

    def pack(self) -> bytes:
        return pack_arrays(**asdict(self) | {"weight": self.weight.astype(np.float32)})

    @classmethod
    def of_features(cls, classes: np.ndarray, weight: np.ndarray, bias: np.ndarray, width: int) -> "Head":
        """One that ignores the scores."""
        return cls(classes, np.pad(weight, ((0, 0), (0, width - weight.shape[1]))), bias, np.zeros(len(classes), bool))

    @classmethod
    def of_scores(cls, classes: np.ndarray, weight: np.ndarray, bias: np.ndarray, features: int) -> "Head":
        """One that ignores the features."""
        return cls(classes, np.pad(weight, ((0, 0), (features, 0))), bias, np.zeros(len(classes), bool))

    @classmethod
    def of_logits(cls, features: int, labels: Sequence[str], temperature: float) -> "Head":
        """A classifier's own opinion of its diseases."""
        diseases = np.flatnonzero(damage_mask(labels))
        return cls.of_scores(diseases, np.eye(len(labels))[diseases] / temperature, np.zeros(len(diseases)), features)

    @property
    def width(self) -> int:
        return self.weight.shape[1]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return products(inputs, self.weight) + self.bias

    def times(self, factor: float) -> "Head":
        return replace(self, weight=factor * self.weight, bias=factor * self.bias)

    def rows(self, chosen: np.ndarray) -> "Head":
        return Head(self.classes[chosen], self.weight[chosen], self.bias[chosen], self.is_added[chosen])

    def plus(self, other: "Head", factor: float = 1) -> "Head":
        """`other` has a row for each of these classes."""
        same = other.rows(other.classes.searchsorted(self.classes)).times(factor)
        return replace(self, weight=self.weight + same.weight, bias=self.bias + same.bias)

    def beside(self, added: "Head", gate_weight: np.ndarray, gate_bias: float) -> "Head":
        """With further rows, which win where the gate is high. It reads the features."""
        gate = np.pad(gate_weight, (0, self.width - len(gate_weight)))
        # A softmax leaves each side's level open. Around zero, both compete on the gate alone.
        own = ~self.is_added
        level, offset = (part[own].sum(0) / max(own.sum(), 1) for part in (self.weight, self.bias))
        return Head(
            np.concatenate([self.classes, added.classes]),
            np.concatenate([self.weight - level, added.weight - added.weight.mean(0) + gate]),
            np.concatenate([self.bias - offset, added.bias - added.bias.mean() + gate_bias]),
            np.concatenate([self.is_added, np.ones(len(added.classes), bool)]),
        )
