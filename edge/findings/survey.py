"""Observations in; each frame's diagnosis, findings and coverage out."""

import hashlib
from itertools import count, repeat
from typing import Any

from edge.capture.frames import Moment
from edge.clock import Clock
from edge.findings.following import KNOWN_STRETCHES
from edge.findings.grid import View
from edge.findings.observations import Observation
from edge.findings.records import RecordBuilder
from edge.findings.stretch import COUNT_STILL_S, Harvest, Stretch
from edge.messages import Record
from engine.postprocessing.search import Search
from engine.results import Diagnosis

LOST_S = 3.0  # a stretch that has not come back by then reports what it has
BLIND_STEP_M = 5.0  # where there is nothing to follow, a position this far on is new ground


class Survey:
    """`analysis` names all that decides the results. With a file's fingerprint it gives every record its id.

    With `repeat_s` the camera is fixed, and starts afresh after each such period.
    """

    def __init__(self, kind: str, analysis: str, clock: Clock, repeat_s: float | None = None) -> None:
        self._analysis, self._clock, self._repeat_s = analysis, clock, repeat_s
        self._builder, self._track_numbers = RecordBuilder(kind, analysis), count(1)
        self._stretches: dict[int, Stretch] = {}  # the last is in view, and the others may come back
        self._records: list[Record] = []
        self._accounted: Moment | None = None  # the last frame whose ground counts
        self._period_began_s = 0.0
        self._to_recall: dict[str, Any] | None = None

    def see(self, observation: Observation) -> Diagnosis | None:
        """With boxes in the observation's picture. None only if the first search of this stretch has failed."""
        step, stretch = observation.step, self._stretch_of(observation)
        if not stretch:
            return None
        diagnosis = stretch.see(observation)
        if observation.search:
            self._builder.offer_sample(observation, diagnosis)
            self._harvest(stretch, observation, diagnosis)
            if step.is_photo or step.still_s >= COUNT_STILL_S or self._builder.is_due(observation.at_s):
                self._records += self._builder.flush()
        return diagnosis

    def take_records(self) -> list[Record]:
        records, self._records = self._records, []
        return records

    def rest(self) -> list[Record]:
        """All that is pending, because the frames have stopped. They may go on again."""
        for stretch in self._stretches.values():
            self._add(stretch.rest())
        return self.take_records() + self._builder.flush()

    def forget_verdicts(self) -> None:
        """After `rest`, when another model takes over."""
        for stretch in self._stretches.values():
            stretch.forget_verdicts()

    def memory(self) -> dict[str, Any] | None:
        if not self._repeat_s or not self._stretches:
            return None
        began = {"boot": self._clock.boot, "monotonic_s": self._period_began_s}
        time_s = self._period_began_s + self._clock.offset_s if self._clock.ok else None
        return {**began, "time_s": time_s, "stretch": next(reversed(self._stretches.values())).memory()}

    def recall(self, memory: dict[str, Any] | None) -> None:
        self._to_recall = memory if self._repeat_s and memory and "stretch" in memory else None

    def _stretch_of(self, observation: Observation) -> Stretch | None:
        number, search = observation.step.stretch, observation.search
        stretch = self._stretches.pop(number, None)
        if stretch and search and self._repeat_s and observation.at_s - self._period_began_s >= self._repeat_s:
            self._add(stretch.rest())
            self._records += self._builder.flush()
            stretch = None
        if not stretch and search:
            trusted = [pair for pair in self._stretches.items() if pair[1].is_trusted]
            for _, old in trusted[: -KNOWN_STRETCHES - 1]:
                self._add(old.rest())
            self._stretches = dict(trusted[-KNOWN_STRETCHES - 1 :])
            stretch = self._begin(observation, search)
        if stretch and not observation.step.is_photo:
            self._stretches[number] = stretch
        return stretch

    def _begin(self, first: Observation, search: Search) -> Stretch:
        numbers = repeat(None) if first.step.is_photo else self._track_numbers
        stretch, self._period_began_s = Stretch(self._name(first), first, search, numbers), first.at_s
        memory, self._to_recall = self._to_recall, None
        if memory and self._repeat_s:
            if memory["boot"] == self._clock.boot:
                began_s = memory["monotonic_s"]
            else:  # without a clock the period starts again, which reports late rather than twice
                began_s = memory["time_s"] - self._clock.offset_s if memory["time_s"] and self._clock.ok else first.at_s
            if 0 <= first.at_s - began_s < self._repeat_s:
                stretch.recall(memory["stretch"], first)
                self._period_began_s = began_s
        return stretch

    def _harvest(self, stretch: Stretch, observation: Observation, diagnosis: Diagnosis) -> None:
        for other in self._stretches.values():
            if observation.at_s - other.at_s > LOST_S and not other.is_resting:
                self._add(other.rest())
        self._add(stretch.rest() if observation.step.is_photo else stretch.harvest(observation.step.still_s))
        if stretch.is_trusted:
            self._accounted = observation.moment
        elif diagnosis.status == "unusable" and self._has_moved_on(observation.moment):
            self._accounted, name = observation.moment, self._name(observation)
            views = (View(f"{name}.blind.{n}", observation.moment, "unusable", None, 0) for n in count())
            self._add(Harvest([], [next(views) for _ in diagnosis.tiles]))

    def _has_moved_on(self, now: Moment) -> bool:
        if not self._accounted:
            return True
        if not self._accounted.position:
            self._accounted = now
        here, there = now.position, self._accounted.position
        return bool(here and there and here.metres_to(there) > BLIND_STEP_M)

    def _add(self, harvest: Harvest) -> None:
        self._records += self._builder.add(harvest)

    def _name(self, first: Observation) -> str:
        """A photo's number is only its place in a folder."""
        parts = self._analysis, first.moment.recording, 0 if first.step.is_photo else first.moment.index
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
