"""The detector: MobileNetV4-Conv-Small up to stride 16, and a feature pyramid's top-down step back to stride 8."""

import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional

from train.networks.scout import MobileTrunk

FINE_WIDTH, COARSE_WIDTH, WIDTH = 64, 96, 64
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
        fine = self.stages[1](self.stages[0](self.start(image)))
        coarse = functional.interpolate(self.coarse(self.stages[2](fine)), scale_factor=2.0)
        return (self.head(self.mix((self.fine(fine) + coarse).relu())),)
