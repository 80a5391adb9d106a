"""Before and after on held-out photos, and whether that is worse."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.results import HEALTHY, NOT_TEA, damage_mask

MIN_KEPT = 0.9  # of the old answers, on features drawn from the prototypes
CHANCE_SHARE = 0.02  # of the photos, and at least one: so small a change says nothing
MORE_FALSE_ALARMS = 0.15


class Counts(NamedTuple):
    photos: int
    right: int
    wrong: int  # neither right nor unknown


@dataclass(frozen=True)
class Comparison:
    truth: np.ndarray
    before: np.ndarray  # each photo's label, or its status where it has none
    after: np.ndarray
    kept: float

    def counts(self, label: str | None = None) -> tuple[Counts, Counts]:
        own = self.truth == label if label else np.ones(len(self.truth), bool)
        before, after = (
            Counts(
                int(own.sum()),
                int((own & (said == self.truth)).sum()),
                int((own & (said != self.truth) & (said != "unknown")).sum()),
            )
            for said in (self.before, self.after)
        )
        return before, after

    def flagged(self) -> tuple[int, int]:
        """The sick photos in which damage is seen, whatever its name, before and after."""
        is_sick, clear = damage_mask(self.truth.tolist()), (HEALTHY, NOT_TEA, "unusable")
        return int((is_sick & ~np.isin(self.before, clear)).sum()), int((is_sick & ~np.isin(self.after, clear)).sum())

    def fault(self) -> str | None:
        """Why the new bundle is worse, if it is."""
        before, after = self.counts()
        slack = max(CHANCE_SHARE * before.photos, 1)
        if after.right < before.right - slack:
            return f"it gets {after.right} held-out photos right, where the old one gets {before.right}"
        if after.wrong - before.wrong > max(after.right - before.right, 0) + slack:
            return f"it gets {after.wrong} held-out photos wrong, where the old one gets {before.wrong}"
        if after.wrong > after.right + slack:
            return f"it gets more held-out photos wrong ({after.wrong}) than right ({after.right})"
        for label in (HEALTHY, NOT_TEA):
            before, after = self.counts(label)
            if before.right - after.right > max(MORE_FALSE_ALARMS * before.photos, 2):
                return f"it knows {after.right} held-out {label} photos, where the old one knows {before.right}"
        was, now = self.flagged()
        if was - now > max(CHANCE_SHARE * was, 1):
            return f"it sees damage in {now} held-out sick photos, where the old one sees it in {was}"
        if self.kept < MIN_KEPT:
            return f"it would change {1 - self.kept:.0%} of the answers for the classes that the old one knew"
        return None

    def summary(self) -> dict[str, Any]:
        before, after = self.counts()
        return {"before": before._asdict(), "after": after._asdict(), "kept": round(self.kept, 4)}
