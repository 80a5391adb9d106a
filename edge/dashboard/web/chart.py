"""Where the marks of a weekly chart go. Across is in percent, so that it fits any screen with its text unscaled."""

import math
from dataclasses import dataclass
from datetime import date

from edge.dashboard.figures.scope import Figure
from edge.dashboard.figures.trends import Trend

TOPS = (0.02, 0.04, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0)
MOST_DATES = 5


@dataclass(frozen=True)
class Chart:
    trend: Trend
    figures: list[Figure]
    top: float  # the share at the upper edge

    @classmethod
    def of(cls, trend: Trend, label: str, *on_one_scale: str) -> "Chart":
        """A poorly seen week's interval is cut at the edge, or it would flatten the rest."""
        figures = [figure for one in (label, *on_one_scale) for figure in trend.series[one]]
        shares = [(share, figure.seen) for figure in figures for share in (figure.raw, figure.reviewed) if share]
        highest = max((share.high if seen == "seen" else share.incidence for share, seen in shares), default=0.1)
        return cls(trend, trend.series[label], next(top for top in TOPS if top >= highest))

    def x(self, week: float) -> str:
        return f"{100 * (week + 0.5) / len(self.figures):.2f}%"

    def x_of(self, day: date) -> str:
        return self.x(((day - self.trend.weeks[0]).days - 3) / 7)

    def y(self, share: float) -> str:
        return f"{100 * (1 - min(share / self.top, 1)):.2f}%"

    @property
    def dated_weeks(self) -> range:
        step = math.ceil(len(self.figures) / MOST_DATES)
        return range(len(self.figures) - 1 - step // 2, -1, -step)
