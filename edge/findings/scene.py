"""An unbroken stretch of ground: all that the camera has passed over since it last lost its place."""

import math
import uuid
from typing import Any, NamedTuple

import numpy as np

from edge.findings.looks import Look
from edge.findings.motion import Motion, Sketch
from edge.findings.spots import RIPE_STILL_S, Spot, Spots
from edge.findings.views import CLOSE_STILL_S, Lattice, View
from engine.results import Tile

# A look counts in full once the camera has moved this far, in tiles. The same look again says little that is new.
FRESH_LOOK = 0.15
STILL_WEIGHT_A_SECOND, LEAST_WEIGHT = 0.5, 0.01
STILL_WITHIN = 0.08
STILL_MEMORY_S = 4.0  # so that a camera that stands sees a change


class Harvest(NamedTuple):
    spots: list[Spot]
    views: list[View]


class Scene:
    def __init__(self, name: str, first: Look, sketch: Sketch, is_to_scale: bool) -> None:
        self.name, self.motion = name, Motion(sketch)
        self.began, self.is_blind, self.looks = first.moment, first.is_blind, 0
        self._boxes, self._frame = [tile.box for tile in first.tiles], first.size / first.tile_size
        self._spots, self._lattice = Spots(first, is_to_scale), Lattice(name, first)
        self._offset, self._at_s = np.zeros(2), first.at_s
        self._still_at, self._still_since_s = self._offset, first.at_s
        self._found = 0

    @property
    def still_s(self) -> float:
        return self._at_s - self._still_since_s

    def fits(self, look: Look) -> bool:
        return self._boxes == [tile.box for tile in look.tiles]

    def see(self, look: Look) -> Harvest:
        """After `motion` has followed this look."""
        offset, passed_s = self.motion.offset * self._frame, min(max(look.at_s - self._at_s, 0), 1)
        weight = min(
            max(math.dist(offset, self._offset) / FRESH_LOOK, passed_s * STILL_WEIGHT_A_SECOND, LEAST_WEIGHT), 1
        )
        self._offset, self._at_s, self.looks = offset, look.at_s, self.looks + 1
        if math.dist(offset, self._still_at) > STILL_WITHIN:
            self._still_at, self._still_since_s = offset, look.at_s
        fade = math.exp(-passed_s / STILL_MEMORY_S) if self.still_s >= RIPE_STILL_S else 1.0
        self._lattice.see(look, offset, weight)
        spots = self._named(self._spots.see(look, offset, weight, fade, self.still_s))
        if self.still_s >= CLOSE_STILL_S:
            return Harvest(spots, self._lattice.close(self._spots.confirmed, offset, after_s=look.at_s - CLOSE_STILL_S))
        return Harvest(spots, self._lattice.close(self._spots.confirmed, offset))

    def rest(self) -> Harvest:
        spots = self._named(self._spots.rest(self._at_s))
        return Harvest(spots, self._lattice.close(self._spots.confirmed))

    def memory(self) -> dict[str, Any]:
        """What has been reported, for a fixed camera to take over a restart."""
        return {
            "boxes": [list(box) for box in self._boxes],
            "offset": self.motion.offset.tolist(),
            "spots": [spot.centre.tolist() for spot in self._spots.confirmed],
            "counted": [[*cell, *view] for cell, view in self._lattice.counted.items()],
        }

    def recall(self, memory: dict[str, Any], sketch: Sketch) -> None:
        if memory["boxes"] != [list(box) for box in self._boxes]:
            return
        self.motion.offset = np.array(memory["offset"])
        self.motion.hold(sketch)
        reported = Tile(self._boxes[0], "unknown", None, None)
        self._spots.confirmed = [Spot(np.array(centre), verdict=reported) for centre in memory["spots"]]
        self._lattice.counted = {(x, y): (status, view) for x, y, status, view in memory["counted"]}

    def _named(self, spots: list[Spot]) -> list[Spot]:
        for spot in spots:
            if not spot.id:
                self._found += 1
                spot.id, spot.views = record_id(self.name, "finding", self._found), self._lattice.view_at(spot.centre)
        return spots


def record_id(*parts: object) -> str:
    """The same for the same parts, so that a file that is processed twice is stored once."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(map(str, parts))))
