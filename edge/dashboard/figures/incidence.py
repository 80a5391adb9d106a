"""Incidence and its 95% interval.

Disease comes in patches, so neighbouring views are not independent. Each stretch is taken as a cluster: the variance of
the ratio between stretches gives an effective number of views, which goes into Wilson's interval.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Share:
    damaged: int
    views: int
    incidence: float
    low: float
    high: float


@dataclass(frozen=True)
class Change:
    difference: float
    low: float
    high: float


def share_of(stretches: int, views: int, views_sq: int, damaged: int, damaged_sq: int, products: int) -> Share | None:
    """From sums over the stretches: of their views and damaged views, of the squares, and of the two's product."""
    if not views:
        return None
    share, effective = damaged / views, float(views if stretches > 1 else 1)
    # In whole numbers, so that nothing is lost where the terms nearly cancel.
    scatter = damaged_sq * views**2 - 2 * damaged * views * products + damaged**2 * views_sq
    if stretches > 1 and scatter > 0:
        variance = stretches / (stretches - 1) * scatter / views**4
        effective = min(effective, share * (1 - share) / variance)
    weight = Z * Z / effective
    middle = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Share(damaged, views, share, min(max(middle - reach, 0), share), max(min(middle + reach, 1), share))


def change_between(before: Share, now: Share) -> Change:
    """Newcombe's interval for a difference."""
    difference = now.incidence - before.incidence
    down = math.hypot(now.incidence - now.low, before.high - before.incidence)
    up = math.hypot(now.high - now.incidence, before.incidence - before.low)
    return Change(difference, difference - down, difference + up)
