"""What a scene teaches each cell of the detector's maps, and the loss for missing that."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.postprocessing.proposals import USUAL_LEAF_PX
from engine.preprocessing.pyramid import CELL_PX
from train.augmentation.scene import MAYBE_TEA, PRESUMED_SOUND, TEA, UNKNOWN, Scene
from train.fitting.losses import NEVER

MAX_REGIONS = 4
PRESUMED_WEIGHT = 0.3
HIDDEN_DAMAGE = 0.04  # of the regions show none. A network that had to fire on those would fire on anything
FIRING_SHARE, LEAST_FIRING = 0.04, 2  # of a region's cells, which have to find its damage
WORST_CELLS = 3
WORST_WEIGHT, ALL_SOUND_WEIGHT, EXACT_WEIGHT, TEA_WEIGHT, LEAF_WEIGHT = 1.5, 8, 0.4, 0.3, 0.5


class Cells(NamedTuple):
    """Planes of a batch of scenes."""

    sound: Tensor  # how much it costs to see damage here
    exact: Tensor  # 1 where the cell is damage
    tea: Tensor  # 1, 0, or NaN
    leaf: Tensor  # the log of the leaf's length over the usual one, or NaN
    regions: Tensor  # a plane for each


def cells_of(scene: Scene) -> list[np.ndarray]:
    """The planes of `Cells`."""
    side = len(scene.damage) // CELL_PX

    def cover(mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask.view(np.uint8) * np.uint8(255), (side, side), interpolation=cv2.INTER_AREA) / 255

    centres = np.s_[CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]
    near_damage = cv2.dilate(scene.damage, np.ones((2 * CELL_PX + 1,) * 2, np.uint8))[centres]
    sound = np.where(near_damage == PRESUMED_SOUND, PRESUMED_WEIGHT, near_damage < UNKNOWN)
    exact, regions = np.zeros((side, side)), np.zeros((MAX_REGIONS, side, side))
    for plane, (region, mask) in zip(regions, scene.shown_regions()[::-1], strict=False):
        plane[:] = (share := cover(mask)) > 0.25 * share.max()
        exact += (share > 0.5) * region.is_exact
    tea, leaf_px = scene.tea[centres], scene.leaf_px[centres]
    leaf = np.log(np.where(leaf_px > 0, leaf_px, np.nan) / USUAL_LEAF_PX)
    return [sound, exact, np.where(tea == MAYBE_TEA, np.nan, tea == TEA), leaf, regions]


def detector_loss(maps: Tensor, cells: Cells) -> Tensor:
    """A region needs only its best cells to fire, so boxes around leaves and around lesions can be mixed."""
    damage, tea, leaf = maps.unbind(1)
    alarms = (functional.softplus(damage) * cells.sound).flatten(1)
    false = WORST_WEIGHT * alarms.topk(WORST_CELLS).values.mean() + ALL_SOUND_WEIGHT * alarms.mean()

    inside = cells.regions.flatten(2) > 0
    ranked = damage.flatten(1)[:, None].masked_fill(~inside, NEVER).sort(2, descending=True).values
    sizes = inside.sum(2, keepdim=True)
    firing = (FIRING_SHARE * sizes).clamp(min=LEAST_FIRING).minimum(sizes).round()
    counted = torch.arange(ranked.shape[2], device=maps.device) < firing
    missed = (
        -(HIDDEN_DAMAGE + (1 - HIDDEN_DAMAGE) * ranked.sigmoid()).log() * counted / firing.clamp(min=1)
    ).sum() / len(maps)

    exact = (functional.softplus(-damage) * cells.exact).sum((1, 2)) / cells.exact.sum((1, 2)).clamp(min=1)
    tea_loss = functional.binary_cross_entropy_with_logits(tea, cells.tea.nan_to_num(), reduction="none")
    leaf_loss = functional.smooth_l1_loss(leaf, cells.leaf.nan_to_num(), reduction="none", beta=0.2)
    known = [
        (loss * ~wanted.isnan()).sum() / (~wanted.isnan()).sum().clamp(min=1)
        for loss, wanted in ((tea_loss, cells.tea), (leaf_loss, cells.leaf))
    ]
    return false + missed + EXACT_WEIGHT * exact.mean() + TEA_WEIGHT * known[0] + LEAF_WEIGHT * known[1]
