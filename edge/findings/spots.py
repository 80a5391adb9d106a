"""Damaged spots: followed while they are in view, confirmed once, and given their best picture."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.capture.frames import Moment
from edge.evidence import sharpness_of
from edge.findings.field import CELLS, DamageField, Peak
from edge.findings.looks import DAMAGED, Look, box_between, heat_of, patch_around
from edge.findings.overlay import damage_over
from engine.images.tiling import Box
from engine.results import Tile

# Distances are in tiles.
SAME_SPOT = 0.6  # nearer peaks are one spot
# A shoot is one tile across where the tiles are at the model's scale. Otherwise it is taken to fill the frame's
# shorter side, up to a limit. Peaks on one shoot are one spot too, unless the heat falls away between them.
MAX_SHOOT, SAME_SHOOT_SHARE, VALLEY_SHARE = 1.8, 0.67, 0.05
# False alarms add up over the tiles on a shoot, so the belief that a spot needs grows with them.
MIN_BELIEF, BELIEF_A_TILE = 0.4, 0.1
RIPE_TRAVEL = 1.2  # by then several tiles have seen the spot, each from another side
RIPE_STILL_S = 1.0
MIN_LOOKS, MIN_LOOKS_IN_PASSING = 3, 2
MOVED_OFF = 0.3
BETTER_BY = 1.1
SETTLE_S = 30.0
FORGET_FRAMES = 3
VOTES_KEPT_A_TILE = 60
PHOTO_BOX_SHARE = 0.6


@dataclass(frozen=True)
class Evidence:
    moment: Moment
    pixels: np.ndarray
    crop: Box  # in the frame
    box: Box
    centre: np.ndarray
    score: float
    damage_map: list[int]


@dataclass(eq=False)
class Spot:
    centre: np.ndarray
    first_offset: np.ndarray = field(default_factory=lambda: np.zeros(2))
    looks: int = 0
    evidence: Evidence | None = None
    verdict: Tile | None = None  # once it is confirmed
    confirmed_at_s: float = math.inf
    reported_score: float = 0.0
    id: str = ""
    views: list[str] = field(default_factory=list)
    revision: int = 0


class Spots:
    """`see` and `rest` give the spots to report: as they are confirmed, and once more if better evidence came."""

    def __init__(self, first: Look, is_to_scale: bool = False) -> None:
        self._frame = first.size / first.tile_size
        shoot = 1 if is_to_scale else min(self._frame.min(), MAX_SHOOT)
        self._reach, self._min_belief = SAME_SHOOT_SHARE * shoot, MIN_BELIEF + BELIEF_A_TILE * (shoot - 1)
        self._field = DamageField(self._frame)
        self._votes: deque[tuple[np.ndarray, Tile, float]] = deque(maxlen=VOTES_KEPT_A_TILE * len(first.tiles))
        self._candidates: list[Spot] = []
        self.confirmed: list[Spot] = []

    def see(self, look: Look, offset: np.ndarray, weight: float, fade: float, still_s: float) -> list[Spot]:
        self._field.add(offset, look.tiles, look.maps, weight, fade)
        damaged = (tile for tile in look.tiles if tile.status in DAMAGED)
        self._votes.extend((offset + tile.box[:2] / look.tile_size + 0.5, tile, weight) for tile in damaged)
        self._candidates = self._match(self._field.peaks(self._min_belief), offset)
        reports = []
        for spot in (*self.confirmed, *self._candidates):
            in_view = bool(((offset <= spot.centre) & (spot.centre < offset + self._frame)).all())
            if spot.verdict and not spot.evidence:
                continue
            if in_view and not look.is_blind:
                self._offer_evidence(spot, look, offset)
            if spot.verdict:
                if not in_view or look.at_s - spot.confirmed_at_s > SETTLE_S:
                    reports += self._settle(spot)
                continue
            is_ripe = still_s >= RIPE_STILL_S or math.dist(offset, spot.first_offset) >= RIPE_TRAVEL
            if (is_ripe and spot.looks >= MIN_LOOKS) if in_view else spot.looks >= MIN_LOOKS_IN_PASSING:
                reports += self._confirm(spot, look.at_s)
        reach = FORGET_FRAMES * self._frame
        self.confirmed = [spot for spot in self.confirmed if (np.abs(spot.centre - offset) < reach).all()]
        return reports

    def rest(self, at_s: float) -> list[Spot]:
        """No more looks are coming for now."""
        reports = [report for spot in self.confirmed for report in self._settle(spot)]
        for spot in self._candidates:
            if not spot.verdict and spot.looks >= MIN_LOOKS_IN_PASSING:
                reports += self._confirm(spot, at_s)
        return reports

    def _match(self, peaks: list[Peak], offset: np.ndarray) -> list[Spot]:
        """A candidate lives only as long as it has a peak."""
        waiting = [spot for spot in self._candidates if not spot.verdict]
        matched: list[Spot] = []
        for peak in peaks:
            if self._is_part_of(peak, (*self.confirmed, *matched)):
                continue
            spot = min(waiting, key=lambda spot: math.dist(spot.centre, peak.centre), default=None)
            if spot and math.dist(spot.centre, peak.centre) < SAME_SPOT:
                waiting.remove(spot)
            else:
                spot = Spot(peak.centre, offset)
            spot.centre, spot.looks = peak.centre, peak.looks
            matched.append(spot)
        return matched

    def _is_part_of(self, peak: Peak, spots: Sequence[Spot]) -> bool:
        here = peak.centre.tolist()
        distances = [math.dist(here, spot.centre.tolist()) for spot in spots]
        near = (spot for spot, distance in zip(spots, distances, strict=True) if distance <= self._reach)
        return min(distances, default=math.inf) < SAME_SPOT or any(
            self._field.lowest_between(peak.centre, spot.centre) >= VALLEY_SHARE * peak.heat for spot in near
        )

    def _offer_evidence(self, spot: Spot, look: Look, offset: np.ndarray) -> None:
        crop = look.tile_around(centre := (spot.centre - offset) * look.tile_size)
        pixels = look.picture.crop(crop)
        # A spot that the frame's edge cuts is worth less, however sharp.
        off_centre = float((np.abs(centre - crop[:2] - look.tile_size / 2) / look.tile_size).sum())
        score = sharpness_of(pixels) * max(1 - off_centre, 0.1)
        best = spot.evidence
        if not best or score > best.score or math.dist(best.centre, spot.centre) > MOVED_OFF:
            low, high = ((corner - offset) * look.tile_size for corner in self._field.extent(spot.centre))
            box = look.in_frame(box_between(low, high, look.size))
            spot.evidence = Evidence(
                look.moment, pixels.copy(), look.in_frame(crop), box, spot.centre, score, damage_over(look, crop)
            )

    def _confirm(self, spot: Spot, at_s: float) -> list[Spot]:
        reach = 0.5 + 1 / CELLS
        votes = [(tile, weight) for centre, tile, weight in self._votes if np.abs(centre - spot.centre).max() <= reach]
        if not spot.evidence or not votes:
            return []
        spot.verdict, spot.confirmed_at_s, spot.reported_score = _agreed(votes), at_s, spot.evidence.score
        self.confirmed.append(spot)
        return [spot]

    def _settle(self, spot: Spot) -> list[Spot]:
        best, spot.evidence = spot.evidence, None
        if not best or best.score <= BETTER_BY * spot.reported_score:
            return []
        return [replace(spot, evidence=best, revision=spot.revision + 1)]


def spots_in_photo(look: Look) -> list[Spot]:
    """A photo has one look. Each damaged tile gives a spot, unless a surer tile has given the same one."""
    spots: list[Spot] = []
    damaged = [pair for pair in zip(look.tiles, look.maps, strict=True) if pair[0].status in DAMAGED]
    for tile, damage in sorted(damaged, key=lambda pair: (DAMAGED.index(pair[0].status), -(pair[0].confidence or 0))):
        heat = heat_of(np.asarray(damage), 2 * CELLS)
        row, column = divmod(int(heat.argmax()), len(heat))
        corners = patch_around(heat, row, column, PHOTO_BOX_SHARE)
        low, high = (tile.box[:2] + corner / len(heat) * look.tile_size for corner in corners)
        centre = (low + high) / 2 / look.tile_size
        if same := [spot for spot in spots if math.dist(spot.centre, centre) < SAME_SPOT]:
            same[0].looks += 1
            continue
        crop, box = look.tile_around(centre * look.tile_size), look.in_frame(box_between(low, high, look.size))
        evidence = Evidence(
            look.moment, look.picture.crop(crop), look.in_frame(crop), box, centre, 0.0, damage_over(look, crop)
        )
        spots.append(Spot(centre, looks=1, evidence=evidence, verdict=tile))
    return spots


def _agreed(votes: list[tuple[Tile, float]]) -> Tile:
    """A name needs most of the weight. Looks that agree only on damage make it unknown."""
    weights: Counter[str | None] = Counter()
    for tile, weight in votes:
        weights[tile.label] += weight  # type: ignore[assignment]
    label, most = weights.most_common(1)[0]
    label = label if most > weights.total() / 2 else None
    counted = [(tile.confidence or 0, weight) for tile, weight in votes if label in (None, tile.label)]
    confidence = sum(sure * weight for sure, weight in counted) / sum(weight for _, weight in counted)
    return Tile(votes[0][0].box, "diseased" if label else "unknown", label, confidence)
