"""Thinning frames to a rate."""

import math


class Pace:
    def __init__(self, max_fps: float | None) -> None:
        self._period_s, self._due_s = 1 / max_fps if max_fps else 0.0, -math.inf

    def takes(self, at_s: float) -> bool:
        """Whether a frame at this time is due. A late one shortens the next wait, so that the rate is kept."""
        if self._period_s and at_s < self._due_s - 1e-6:
            return False
        self._due_s = (self._due_s if at_s - self._due_s < self._period_s else at_s) + self._period_s
        return True
