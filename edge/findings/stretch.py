"""Ground that has been followed without a break: its tracks become findings, and its cells views."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from edge.findings.grid import Grid, View
from edge.findings.motion import NO_MOTION
from edge.findings.observations import Observation
from edge.findings.tracks import BETTER_BY, HISTORY, Finding, Track, Tracker
from engine.postprocessing.search import Search
from engine.results import STATUSES, Diagnosis

# A camera that stands gets no other angle by waiting.
REPORT_STILL_S, COUNT_STILL_S, STILL_SEARCHES = 1.0, 5.0, 3
REVISE_S = 30.0


class Harvest(NamedTuple):
    findings: list[Finding]
    views: list[View]


class Stretch:
    """A photo is a stretch of one frame. Nothing is harvested from one that is not yet trusted."""

    def __init__(self, name: str, first: Observation, search: Search, numbers: Iterator[int | None]) -> None:
        self._tiles, self._size = search.tiles, first.size
        self._tracker, self._grid = Tracker(first.size, numbers), Grid(name, first.size, search.tiles)
        self._ids = (record_id(name, "finding", number) for number in count())
        self._since_search = NO_MOTION
        self.at_s, self.is_trusted, self.is_resting = first.at_s, False, False

    def see(self, observation: Observation) -> Diagnosis:
        step, search = observation.step, observation.search
        self.at_s, self.is_trusted, self.is_resting = observation.at_s, step.is_trusted, False
        self._since_search = step.motion @ self._since_search
        if search:
            looks = self._tracker.see(observation, search, self._since_search)
            self._grid.see(observation.moment, search.tiles, self._since_search)
            self._tiles, self._since_search = search.ground(looks), NO_MOTION
        return Diagnosis.of(self._tiles, self._tracker.spots(self._since_search))

    def harvest(self, still_s: float) -> Harvest:
        """A track is judged once it has shown all the angles that it will."""
        if not self.is_trusted:
            return Harvest([], [])
        searches = STILL_SEARCHES if still_s >= REPORT_STILL_S else HISTORY
        tracker = self._tracker
        ripe = [one for one in tracker.tracks if len(one.history) >= searches or not tracker.is_in_view(one.centre)]
        findings, views = self._report(ripe), self._grid.close_passed()
        if still_s >= COUNT_STILL_S:
            views += self._grid.close_seen(self.at_s - COUNT_STILL_S, STILL_SEARCHES)
        return Harvest(findings, views)

    def rest(self) -> Harvest:
        """No more frames are coming for now."""
        self.is_resting = True
        if not self.is_trusted:
            return Harvest([], [])
        return Harvest(self._report(self._tracker.tracks), self._grid.close_seen(math.inf, 0))

    def forget_verdicts(self) -> None:
        self._tracker.forget_verdicts()

    def memory(self) -> dict[str, Any]:
        """What has been reported, for a fixed camera to take over a restart."""
        return {
            "tiles": [list(tile.box) for tile in self._tiles],
            "spots": [track.centre.round().tolist() for track in self._tracker.tracks if track.is_reported],
            "counted": self._grid.counted(),
        }

    def recall(self, memory: dict[str, Any], first: Observation) -> None:
        if memory["tiles"] == [list(tile.box) for tile in self._tiles]:
            self._tracker.add_reported(np.reshape(memory["spots"], (-1, 2)))
            self._grid.recall(memory["counted"], first.moment)

    def _report(self, tracks: list[Track]) -> list[Finding]:
        """The surest first. Each once, and again if much better evidence comes soon after."""
        findings = []
        for track in tracks:
            if not track.plainest:
                continue
            (sighting, evidence), before = track.plainest, track.finding
            if before and self.at_s - before.reported_s > REVISE_S:
                track.finding = track.plainest = None
            elif before and sighting.quality > BETTER_BY * before.quality:
                track.finding = replace(
                    before, evidence=evidence, quality=sighting.quality, revision=before.revision + 1
                )
                findings.append(track.finding)
            elif not track.is_reported and track.verdict and track.is_consistent:
                finding, spot = next(self._ids), replace(track.verdict, area_px=evidence.area_px, track=track.number)
                views = self._grid.place(finding, spot, track.centre)
                track.finding = Finding(finding, spot, evidence, sighting.quality, track.looks, views, self.at_s)
                track.is_reported = True
                findings.append(track.finding)
        return sorted(findings, key=lambda one: (STATUSES.index(one.spot.status), -one.spot.confidence))


def record_id(*parts: object) -> str:
    """The same for the same parts, so that a file that is processed twice is stored once."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(map(str, parts))))
