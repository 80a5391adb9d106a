"""The tracker: each leaf that the detector proposes is followed, and the classifier sees its few best frames.

Places are in the pixels of the last frame that was searched.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edge.findings.motion import Size, carried, moved, zoom_of
from edge.findings.observations import Evidence, Observation
from engine.images.tiling import Box
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import Proposal
from engine.postprocessing.search import Search
from engine.results import Spot

SAME_LEAF = 0.6  # of its length: how far from where it was expected a leaf may turn up
HISTORY = 12  # searches
MIN_SIGHTED_SHARE = 0.6  # glare and gaps come and go with the angle, and a lesion stays
BEST_FEW, BETTER_BY = 3, 1.1
TOO_FAR = 1.5  # a search from this many times as far says nothing against a spot
REMEMBERED_FRAMES = 3


class Sighting(NamedTuple):
    search: int
    quality: float
    assessment: Assessment


@dataclass(frozen=True)
class Finding:
    id: str
    spot: Spot
    evidence: Evidence
    quality: float  # of that evidence
    looks: int
    views: tuple[str, ...]
    reported_s: float
    revision: int = 0


@dataclass(eq=False)
class Track:
    number: int | None
    centre: np.ndarray
    history: deque[bool] = field(default_factory=lambda: deque(maxlen=HISTORY))  # of the searches that could see it
    looks: int = 0
    zoom: float = 1.0  # since it was first seen
    patch: np.ndarray | None = None  # of the thumbnail, from its last sighting
    best: list[Sighting] = field(default_factory=list)  # the best is last
    verdict: Spot | None = None
    plainest: tuple[Sighting, Evidence] | None = None  # the best sighting that showed damage by itself
    is_reported: bool = False
    finding: Finding | None = None  # for as long as better evidence would revise it

    @property
    def is_consistent(self) -> bool:
        return sum(self.history) >= MIN_SIGHTED_SHARE * len(self.history)

    def is_bettered_by(self, quality: float, search: int) -> bool:
        recent = self._recent(search)
        return len(recent) < BEST_FEW or quality > BETTER_BY * recent[0].quality

    def add(self, sighting: Sighting, observation: Observation) -> None:
        self.best = sorted([*self._recent(sighting.search), sighting], key=lambda one: one.quality)[-BEST_FEW:]
        self.verdict = observation.diagnoser.spot_of([one.assessment for one in self.best])
        held = self.plainest[0] if self.plainest else None
        is_better = not held or sighting.quality > held.quality or sighting.search - held.search >= HISTORY
        if sighting.assessment.logit > 0 and is_better and (self.finding or not self.is_reported):
            self.plainest = sighting, observation.evidence_of(sighting.assessment.proposal)

    def _recent(self, search: int) -> list[Sighting]:
        return [sighting for sighting in self.best if search - sighting.search < HISTORY]


class Searched(NamedTuple):
    """What an earlier search could see."""

    usable: np.ndarray  # tiles, as left, top, right and bottom
    back: np.ndarray  # the motion to the search before it

    def shows(self, points: np.ndarray) -> np.ndarray:
        is_inside = (points[:, None] >= self.usable[:, :2]) & (points[:, None] <= self.usable[:, 2:])
        return np.asarray(np.any(is_inside.all(2), 1))


class Tracker:
    """`numbers` gives each new track its number."""

    def __init__(self, size: Size, numbers: Iterator[int | None]) -> None:
        self._size, self._numbers = size, numbers
        self._searched: deque[Searched] = deque(maxlen=HISTORY)
        self._searches = 0
        self._spots: list[Spot] = []
        self.tracks: list[Track] = []

    def see(self, observation: Observation, search: Search, motion: np.ndarray) -> list[Assessment]:
        """Gives each proposal its track's best look. `motion` is since the last search.

        If the classifier fails, nothing has changed.
        """
        proposals, number, zoom = search.proposals, self._searches, zoom_of(motion)
        thumbnail = observation.step.thumbnail
        expected = carried(np.reshape([track.centre for track in self.tracks], (-1, 2)), motion, self._size)
        centres = np.reshape([proposal.box.centre for proposal in proposals], (-1, 2))
        matched = self._match(observation, proposals, centres, expected)
        qualities, sharpness = {}, thumbnail.sharpness if thumbnail else 1.0
        for index, proposal in enumerate(proposals):
            track = matched.get(index)
            quality = sharpness * self._share_shown(proposal) * (track.zoom * zoom if track else 1)
            if not track or track.is_bettered_by(quality, number):
                qualities[index] = quality
        chosen = [proposals[index] for index in qualities]
        assessments = observation.assess(observation.picture, chosen) if chosen else []

        self._searches += 1
        self._searched.append(Searched(_usable(search), np.linalg.inv(motion)))
        self._carry(expected, zoom, set(matched.values()))
        new = [index for index in range(len(proposals)) if index not in matched]
        matched.update(zip(new, self._begin(centres[new]), strict=True))
        for (index, quality), assessment in zip(qualities.items(), assessments, strict=True):
            matched[index].add(Sighting(number, quality, assessment), observation)
        self._spots = []
        for index, proposal in enumerate(proposals):
            track = matched[index]
            track.centre, track.looks = centres[index], track.looks + 1
            track.patch = thumbnail.patch_at(track.centre) if thumbnail else None
            track.history.append(True)
            if track.verdict:
                self._spots.append(
                    replace(track.verdict, box=proposal.box, area_px=proposal.area_px, track=track.number)
                )
        return [matched[n].best[-1].assessment._replace(proposal=proposal) for n, proposal in enumerate(proposals)]

    def spots(self, motion: np.ndarray) -> list[Spot]:
        """Those of the last search, where they are after `motion`."""
        (a, b, right), (c, d, down) = motion[:2].tolist()
        zoom, spots = zoom_of(motion), []
        for spot in self._spots:
            (x, y), width, height = spot.box.centre, zoom * spot.box.width, zoom * spot.box.height
            x, y = a * x + b * y + right, c * x + d * y + down
            if 0 <= x <= self._size[0] and 0 <= y <= self._size[1]:
                left, top = max(round(x - width / 2), 0), max(round(y - height / 2), 0)
                far = min(round(x + width / 2), self._size[0]), min(round(y + height / 2), self._size[1])
                box = Box(left, top, max(far[0] - left, 1), max(far[1] - top, 1))
                area_px = round(spot.area_px * zoom**2)
                spots.append(Spot(box, spot.status, spot.label, spot.confidence, area_px, spot.candidates, spot.track))
        return spots

    def is_in_view(self, centre: np.ndarray) -> bool:
        x, y = centre.tolist()
        return 0 <= x <= self._size[0] and 0 <= y <= self._size[1]

    def add_reported(self, centres: np.ndarray) -> None:
        self.tracks += (Track(next(self._numbers), centre, is_reported=True) for centre in centres)

    def forget_verdicts(self) -> None:
        """One model's assessments mean nothing to another. What has been reported stays so."""
        self._spots = []
        self._searched.clear()
        self.tracks = [Track(one.number, one.centre, is_reported=True) for one in self.tracks if one.is_reported]

    def _match(
        self, observation: Observation, proposals: Sequence[Proposal], centres: np.ndarray, expected: np.ndarray
    ) -> dict[int, Track]:
        """For each proposal that has one, its track: the nearest pairs first.

        A leaf that sways, or stands out of the bush, does not move quite as the ground does. So it is looked for too.
        """
        found, thumbnail = expected.copy(), observation.step.thumbnail
        for known, (track, place) in enumerate(zip(self.tracks, expected, strict=True)):
            if thumbnail and track.patch is not None and self.is_in_view(place):
                found[known] = thumbnail.find(track.patch, place)
        distances = np.minimum(*(np.linalg.norm(centres[:, None] - places, axis=2) for places in (expected, found)))
        near = np.argwhere(distances < SAME_LEAF * np.reshape([one.leaf_px for one in proposals], (-1, 1)))
        pairs: dict[int, Track] = {}
        for index, known in near[np.argsort(distances[tuple(near.T)], kind="stable")].tolist():
            if index not in pairs and self.tracks[known] not in pairs.values():
                pairs[index] = self.tracks[known]
        return pairs

    def _carry(self, expected: np.ndarray, zoom: float, sighted: set[Track]) -> None:
        is_near = (np.abs(expected / self._size - 0.5) < REMEMBERED_FRAMES + 0.5).all(1).tolist()
        is_shown, kept = self._searched[-1].shows(expected).tolist(), []
        for track, centre, near, shown in zip(self.tracks, expected, is_near, is_shown, strict=True):
            track.centre, track.zoom = centre, track.zoom * zoom
            if shown and track not in sighted:
                track.history.append(False)
            if track in sighted or (near and (track.is_reported or any(track.history))):
                kept.append(track)
        self.tracks = kept

    def _begin(self, centres: np.ndarray) -> list[Track]:
        """The searches that saw nothing at a place count against what turns up there later."""
        misses, places, searched, zoom = np.zeros(len(centres), int), centres, list(self._searched), 1.0
        for later, earlier in zip(searched[::-1], searched[-2::-1] if len(centres) else (), strict=False):
            places, zoom = moved(places, later.back), zoom / zoom_of(later.back)
            misses += earlier.shows(places) & (zoom < TOO_FAR)
        tracks = [
            Track(next(self._numbers), centre, deque([False] * missed, HISTORY))
            for centre, missed in zip(centres, misses.tolist(), strict=True)
        ]
        self.tracks += tracks
        return tracks

    def _share_shown(self, proposal: Proposal) -> float:
        """Of a square of the leaf's length. A leaf that the picture's edge cuts is worth less, however sharp."""
        share, reach = 1.0, proposal.leaf_px / 2
        for centre, side in zip(proposal.box.centre, self._size, strict=True):
            share *= (min(centre + reach, side) - max(centre - reach, 0)) / (2 * reach)
        return share


def _usable(search: Search) -> np.ndarray:
    boxes = np.reshape([tile.box for tile in search.tiles if tile.status != "unusable"], (-1, 4))
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
