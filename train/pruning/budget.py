"""What a pruned network may cost."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from engine.errors import TeascoutError
from engine.graphs.structure import STEP, Structure

LEAST_SHARE = 0.2  # of a group's channels, as in AMC, unless the budget is too tight for that
BISECTIONS = 24


class Limit(NamedTuple):
    name: str
    cost: Callable[[np.ndarray], float]  # of the groups' widths; it never falls as one grows
    share: float  # of the unpruned network's cost


class Budget:
    """Costs are always taken at whole, allowed widths, so that no rounding comes after a check."""

    def __init__(self, structure: Structure, limits: Sequence[Limit]) -> None:
        self.structure, self.limits = structure, limits
        self._full = [limit.cost(structure.widths) for limit in limits]
        self.widest = structure.scaled(1)
        for limit, least in zip(limits, self.shares(structure.scaled(0)), strict=True):
            if least > limit.share:
                raise TeascoutError(
                    f"this network cannot be cut below {least:.1%} of its {limit.name}, because the rest is in "
                    "layers that cannot be narrowed; keep more, or choose another architecture"
                )
        self.even_share = _largest(lambda share: self.fits(structure.scaled(share)), 0, 1)
        self.narrowest = structure.scaled(min(LEAST_SHARE, self.even_share / 2))

    def shares(self, widths: np.ndarray) -> list[float]:
        return [limit.cost(widths) / full for limit, full in zip(self.limits, self._full, strict=True)]

    def fits(self, widths: np.ndarray) -> bool:
        return all(share <= limit.share for share, limit in zip(self.shares(widths), self.limits, strict=True))

    def clipped(self, widths: np.ndarray, group: int, wanted: int) -> np.ndarray:
        """`widths`, which fit, with one group grown as near to `wanted` as still fits."""
        grown = widths.copy()
        steps = _largest(
            lambda steps: self.fits(_with(widths, group, int(steps) * STEP)), widths[group] // STEP, wanted // STEP
        )
        grown[group] = max(int(steps) * STEP, widths[group])
        return grown

    def spent(self, widths: np.ndarray) -> np.ndarray:
        """`widths`, which fit, grown in proportion until nothing more does. So every method gets the same budget."""
        shares = widths / self.structure.widths
        factor = _largest(lambda factor: self.fits(self.structure.scaled(factor * shares)), 1, 1 / shares.min())
        widths = self.structure.scaled(factor * shares)
        growing = sorted(self.structure.prunable, key=lambda group: widths[group] / self.widest[group])
        while growing:
            group = growing.pop(0)
            if widths[group] < self.widest[group] and self.fits(grown := _with(widths, group, widths[group] + STEP)):
                widths = grown
                growing.append(group)
        return widths


def _with(widths: np.ndarray, group: int, width: int) -> np.ndarray:
    changed = widths.copy()
    changed[group] = width
    return changed


def _largest(allowed: Callable[[float], bool], low: float, high: float) -> float:
    """`low` is allowed."""
    if high <= low or allowed(high):
        return max(low, high)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if allowed(middle) else (low, middle)
    return low
