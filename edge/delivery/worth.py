"""How much a picture would tell a reviewer, so that a full outbox gives up the least telling."""

import math

from edge.messages import Message

CROWD_S = 60.0
WHOLE_VIEW_PX = 640 * 640


class Appraiser:
    """A large, sure lesion tells more than a small, doubtful one, and each tells less among many of its kind.

    So a rare disease and a lightly hit row keep their pictures, and a badly hit row keeps its plainest.
    """

    def __init__(self) -> None:
        self._crowds: dict[str | None, tuple[float, float]] = {}  # by label: when, and how many lately

    def worth_of(self, message: Message) -> float:
        """A picture that is not of a spot is the rare sample of a healthy view, in which misses are looked for."""
        label, at_s = message.get("label", "healthy"), message["mono_ms"] / 1000
        then_s, crowd = self._crowds.get(label, (at_s, 0.0))
        crowd = crowd * math.exp(-max(at_s - then_s, 0) / CROWD_S) + 1
        self._crowds[label] = max(at_s, then_s), crowd  # a finding is dated by its evidence, so not in order
        return (message.get("confidence") or 1) * math.sqrt(message.get("area_px", WHOLE_VIEW_PX)) / crowd
