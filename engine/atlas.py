"""Where each class lies in a network's feature space: a few centres for each, and one spread around them all.

It tells a stranger from a known disease (Lee et al., 2018, arXiv:1807.03888), and stands in for the training photos
when a bundle is adapted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.bundle import pack_arrays, unpack_arrays


@dataclass(frozen=True, eq=False)
class Atlas:
    """The spread, in units of `scale`, has the deviation `deviations` along each of `axes`, and 1 across them."""

    centres: np.ndarray  # centres x features
    classes: np.ndarray  # of each centre, as an index into the labels
    counts: np.ndarray  # the views around each centre
    scale: np.ndarray
    axes: np.ndarray  # orthonormal rows
    deviations: np.ndarray

    @classmethod
    def unpack(cls, packed: bytes) -> "Atlas":
        arrays = {name: values.astype(np.float32) for name, values in unpack_arrays(packed).items()}
        if "centres" in arrays:
            return cls(**arrays | {"classes": arrays["classes"].astype(int)})
        # Format 1 has one mean and one variance for each class.
        mean, count = arrays["mean"], arrays["count"]
        scale = floored(np.sqrt(np.average(arrays["variance"], 0, count)))
        return cls(mean, np.arange(len(mean)), count, scale, mean[:0], count[:0])

    def pack(self) -> bytes:
        single = {name: getattr(self, name).astype(np.float32) for name in ("centres", "counts", "scale", "deviations")}
        return pack_arrays(classes=self.classes, axes=self.axes.astype(np.float16), **single)

    def whiten(self, features: np.ndarray, power: float = 1) -> np.ndarray:
        """So that the spread is 1 in every direction; or, for a `power` under 1, part of the way there."""
        scaled = features / self.scale
        return scaled + _product(_product(scaled, self.axes.T) * (self.deviations**-power - 1), self.axes)

    def distances(self, features: np.ndarray) -> np.ndarray:
        """From each view to each centre. A view like the training photos is about 1 from the nearest."""
        white, (centres, lengths) = self.whiten(features - self.centres[0]), self._white_centres
        squares = np.square(white).sum(1, keepdims=True) - 2 * _product(white, centres.T) + lengths
        return np.sqrt(np.maximum(squares, 0) / len(self.scale))

    def draw(self, count: int, rng: np.random.Generator, but_for: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Made-up features that stand in for the training photos, and their classes."""
        weights = np.sqrt(self.counts, dtype=float)
        weights[list(but_for)] = 0
        centres = rng.choice(len(weights), count, p=weights / weights.sum())
        return self.around(centres, rng), self.classes[centres]

    def around(self, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((*centres.shape, len(self.scale)), np.float32)
        return self.centres[centres] + self.scale * (noise + (noise @ self.axes.T * (self.deviations - 1)) @ self.axes)

    @cached_property
    def _white_centres(self) -> tuple[np.ndarray, np.ndarray]:
        white = self.whiten(self.centres - self.centres[0])
        return white, np.square(white).sum(1)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For a frame's few tiles BLAS would wake threads, which then spin on the network's cores."""
    return left @ right if len(left) > 64 else np.einsum("ij,jk->ik", left, right)


def floored(deviations: np.ndarray) -> np.ndarray:
    """A feature that hardly ever varies must not decide every distance."""
    return np.hypot(deviations, 0.2 * np.median(deviations) + 0.01 * deviations.mean() + 1e-9)
