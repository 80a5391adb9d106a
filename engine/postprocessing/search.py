"""What a search says of a whole picture: its proposals, and what each tile is where it has no spot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.images.pictures import Picture
from engine.images.tiling import Box
from engine.postprocessing.postprocessor import Assessment
from engine.postprocessing.proposals import Level, Proposal
from engine.results import HEALTHY, Tile, sigmoid

TEA_SHARE = 0.1  # of a tile: one leaf on paper makes it a view of tea
NO_DAMAGE = -10.0  # as a logit


@dataclass(frozen=True)
class Search:
    picture: Picture
    tiles: tuple[Tile, ...]  # healthy, not_tea or unusable
    proposals: Sequence[Proposal]
    levels: Sequence[Level]

    def ground(self, looks: Sequence[Assessment]) -> tuple[Tile, ...]:
        """The tiles, once the proposals have been looked at."""
        return tuple(_less_sure(tile, looks) for tile in self.tiles)

    def damage_over(self, box: Box, side: int) -> np.ndarray:
        """The detector's logits of damage in a part of the picture, as `side` x `side` cells."""
        most = np.full((side, side), NO_DAMAGE, np.float32)
        for level in self.levels:
            across, down = box.width / side, box.height / side
            to_cells = np.array([[across, 0, box.x + across / 2], [0, down, box.y + down / 2]]) / level.cell_px
            to_cells[:, 2] -= 0.5
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            most = np.maximum(
                most, cv2.warpAffine(level.damage, to_cells, (side, side), None, flags, cv2.BORDER_REPLICATE)
            )
        return most


def ground_of(box: Box, levels: Sequence[Level]) -> Tile:
    """By its likeliest part, so that sky or soil around some leaves does not count against them."""
    tea = sigmoid(sum(_highest(level.tea[level.cells_in(box)].ravel()) for level in levels) / len(levels))
    return Tile(box, "healthy", HEALTHY, tea) if tea >= 0.5 else Tile(box, "not_tea", None, 1 - tea)


def _less_sure(tile: Tile, looks: Sequence[Assessment]) -> Tile:
    """A healthy tile is no surer than the closest call in it."""
    if tile.status != "healthy" or tile.confidence is None:
        return tile
    passed = (look.logit for look in looks if look.logit <= 0 and tile.box.holds(*look.proposal.box.centre))
    return replace(tile, confidence=min(tile.confidence, sigmoid(-max(passed, default=-np.inf))))


def _highest(cells: np.ndarray) -> float:
    count = max(round(TEA_SHARE * len(cells)), 1)
    return float(np.partition(cells, -count)[-count:].mean())
