"""The detector: MobileNetV4-Conv-Small up to stride 16, and a feature pyramid's top-down step back to stride 8."""

import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional

from train.networks.scout import MobileTrunk

FINE_WIDTH, COARSE_WIDTH, WIDTH = 64, 96, 64
MOSAIC = 4  # scenes each way
FIRST_DAMAGE_LOGIT = -4.0  # nearly all cells are sound


class Detector(MobileTrunk):
    """BGR planes of any multiple of 16 px in; the maps that engine/postprocessing/proposals.py reads out."""

    def __init__(self) -> None:
        super().__init__(stages=3)
        self.fine = ConvNormAct(FINE_WIDTH, WIDTH, 1, apply_act=False)
        self.coarse = ConvNormAct(COARSE_WIDTH, WIDTH, 1, apply_act=False)
        self.mix = nn.Sequential(ConvNormAct(WIDTH, WIDTH, 3, groups=WIDTH), ConvNormAct(WIDTH, WIDTH // 2, 1))
        self.head = nn.Conv2d(WIDTH // 2, 3, 1)
        self.head.bias = nn.Parameter(torch.tensor([FIRST_DAMAGE_LOGIT, 0, 0]))

    def forward(self, image: Tensor) -> tuple[Tensor]:
        if not self.training or len(image) % MOSAIC**2:
            return (self._maps(image),)
        # A cell sees further than a scene is wide. Alone in its padding it would learn what no frame is like.
        mosaics = image.unflatten(0, (-1, MOSAIC, MOSAIC)).permute(0, 1, 4, 2, 5, 3).flatten(3, 4).flatten(1, 2)
        maps = self._maps(mosaics.permute(0, 3, 1, 2)).unflatten(3, (MOSAIC, -1)).unflatten(2, (MOSAIC, -1))
        return (maps.permute(0, 2, 4, 1, 3, 5).flatten(0, 2),)

    def _maps(self, image: Tensor) -> Tensor:
        fine = self.stages[1](self.stages[0](self.start(image)))
        coarse = functional.interpolate(self.coarse(self.stages[2](fine)), scale_factor=2.0)
        return self.head(self.mix((self.fine(fine) + coarse).relu()))
