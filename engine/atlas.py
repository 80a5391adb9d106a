"""Where each class lies in a network's feature space: a few centres for each, and one spread around them all.

It tells a stranger from a known disease (Lee et al., 2018, arXiv:1807.03888), and stands in for the training photos
when a bundle is adapted.
"""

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
        # For a frame's few tiles BLAS would wake threads that then spin on the network's cores.
        product = np.matmul if len(scaled) > 64 else lambda left, right: np.einsum("ij,jk->ik", left, right)
        return scaled + product(product(scaled, self.axes.T) * (self.deviations**-power - 1), self.axes)

    def distances(self, features: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """From each view to each of the chosen centres. A view like the training photos is about 1 away."""
        white = self.whiten(features)
        squares = [np.square(white - centre).mean(1) for centre in self._white_centres[centres]]
        return np.sqrt(np.reshape(squares, (-1, len(features))).T)

    def draw(self, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Made-up features, one around each of these centres."""
        noise = rng.standard_normal((len(centres), len(self.scale)), np.float32)
        return self.centres[centres] + self.scale * (noise + (noise @ self.axes.T * (self.deviations - 1)) @ self.axes)

    @cached_property
    def _white_centres(self) -> np.ndarray:
        return self.whiten(self.centres)


def floored(deviations: np.ndarray) -> np.ndarray:
    """A feature that hardly ever varies must not decide every distance."""
    return np.hypot(deviations, 0.2 * np.median(deviations) + 0.01 * deviations.mean() + 1e-9)
