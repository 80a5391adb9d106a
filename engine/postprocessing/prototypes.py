"""Where each class lies in a network's feature space: a few centres for each, and one spread around them all.

It tells a stranger from a known disease (Lee et al., 2018, arXiv:1807.03888), and stands in for the training photos
when a bundle is adapted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.runtime.arrays import pack_arrays, unpack_arrays

MEASURES = ("centres", "counts", "scale", "deviations")
EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Prototypes:
    """The spread, in units of `scale`, has the deviation `deviations` along each of `axes`, and 1 across them."""

    centres: np.ndarray  # centres x features
    classes: np.ndarray  # of each centre, as an index into the labels
    counts: np.ndarray  # the views around each centre
    scale: np.ndarray
    axes: np.ndarray  # orthonormal rows
    deviations: np.ndarray
    is_added: np.ndarray  # whether `edge adapt` made the centre

    @classmethod
    def unpack(cls, packed: bytes) -> "Prototypes":
        arrays = unpack_arrays(packed)
        return cls(**arrays | {name: arrays[name].astype(np.float32) for name in (*MEASURES, "axes")})

    def pack(self) -> bytes:
        single = {name: getattr(self, name).astype(np.float32) for name in MEASURES}
        return pack_arrays(classes=self.classes, is_added=self.is_added, axes=self.axes.astype(np.float16), **single)

    def whiten(self, features: np.ndarray, power: float = 1) -> np.ndarray:
        """So that the spread is 1 in every direction; or, for a `power` under 1, part of the way there."""
        scaled = features / self.scale
        return scaled + (scaled @ self.axes.T * (self.deviations**-power - 1)) @ self.axes

    def distances(self, features: np.ndarray, centres: np.ndarray | slice = EVERY) -> np.ndarray:
        """From each view to each centre. A view like the training photos is about 1 from the nearest."""
        scaled, (directions, lengths) = (features - self.centres[0]) / self.scale, self._directions
        along_axes = products(scaled, self.axes)
        own = np.square(scaled).sum(1) + (np.square(along_axes) * (self.deviations**-2 - 1)).sum(1)
        squares = own[:, None] - 2 * products(scaled, directions[centres]) + lengths[centres]
        return np.sqrt(np.maximum(squares, 0) / len(self.scale))

    def draw(self, count: int, rng: np.random.Generator, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Made-up features that stand in for the training photos of the chosen centres, and their classes."""
        weights = np.sqrt(self.counts, dtype=float) * among
        centres = rng.choice(len(weights), count, p=weights / weights.sum())
        return self.around(centres, rng), self.classes[centres]

    def around(self, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((*centres.shape, len(self.scale)), np.float32)
        return self.centres[centres] + self.scale * (noise + (noise @ self.axes.T * (self.deviations - 1)) @ self.axes)

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres whitened twice, so that a view need not be; and the centres' own squares."""
        offsets = self.centres - self.centres[0]
        return self.whiten(offsets, 2), np.square(self.whiten(offsets)).sum(1)


def products(views: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`views @ rows.T`. A frame's few spots go a pair at a time, or BLAS would wake threads that spin on the cores."""
    return views @ rows.T if len(views) > 64 else (rows[:, None, None] @ views[..., None])[..., 0, 0].T


def floored(deviations: np.ndarray) -> np.ndarray:
    """A feature that hardly ever varies must not decide every distance."""
    return np.hypot(deviations, 0.2 * np.median(deviations) + 0.01 * deviations.mean() + 1e-9)
