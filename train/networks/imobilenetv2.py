"""I-MobileNetV2 (Li et al., 2024, doi:10.32604/cmc.2024.051526).

MobileNetV2 with coordinate attention in its stride-1 blocks, and two dilated branches beside each stride-2 block.
"""

from typing import Any, ClassVar

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional

from train.networks.attention import CoordinateAttention
from train.networks.base import Classifier, normalised_rgb
from train.networks.options import Options

IMAGENET_WEIGHTS = "mobilenetv2_100.ra_in1k"
STEM_WIDTH, FEATURES = 32, 1280
# Expansion, width, blocks, and the first block's stride.
STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))
BRANCHES = ((2, 3), (3, 5))  # the dense convolution's dilation, and the kernel of the depthwise one after it
POSITIONS = ("first", "second", "third", "last")  # before the expansion, then after each of the three convolutions


def _layer(in_width: int, width: int, kernel: int = 1, **settings: Any) -> ConvNormAct:
    return ConvNormAct(in_width, width, kernel, act_layer=nn.ReLU6, **settings)


def _dilated_branch(in_width: int, width: int, dilation: int, kernel: int) -> nn.Sequential:
    projection = _layer(width, width, apply_act=False)
    nn.init.zeros_(projection.bn.weight)  # so that it adds nothing at the start
    dense = _layer(in_width, width, 3, stride=2, dilation=dilation)
    return nn.Sequential(dense, _layer(width, width, kernel, groups=width), projection)


class Block(nn.Module):
    def __init__(
        self, in_width: int, expansion: int, width: int, stride: int, attention: str | None, multi_branch: bool
    ) -> None:
        super().__init__()
        expanded = in_width * expansion
        self.has_skip = stride == 1 and in_width == width
        self.expand = _layer(in_width, expanded) if expansion > 1 else nn.Identity()
        self.depthwise = _layer(expanded, expanded, 3, stride=stride, groups=expanded)
        self.project = _layer(expanded, width, apply_act=False)
        self.gates = nn.ModuleList(
            CoordinateAttention(gated) if stride == 1 and position == attention else nn.Identity()
            for position, gated in zip(POSITIONS, (in_width, expanded, expanded, width), strict=True)
        )
        branches = BRANCHES if stride == 2 and multi_branch else ()
        self.branches = nn.ModuleList(_dilated_branch(expanded, width, *branch) for branch in branches)

    def forward(self, trunk: Tensor) -> Tensor:
        first, second, third, last = self.gates
        expanded = second(self.expand(first(trunk)))
        out = last(self.project(third(self.depthwise(expanded))))
        for branch in self.branches:
            out = out + branch(expanded)
        return out + trunk if self.has_skip else out


class IMobileNetV2(Classifier):
    OPTIONS: ClassVar[Options] = {
        "attention": {"last": "last", "first": "first", "second": "second", "third": "third", "off": None},
        "multi-branch": {"on": True, "off": False},
    }

    def __init__(self, classes: int, attention: str | None, multi_branch: bool) -> None:
        super().__init__()
        self.rgb = normalised_rgb(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.stem = _layer(3, STEM_WIDTH, 3, stride=2)
        self.blocks, in_width = nn.Sequential(), STEM_WIDTH
        for expansion, width, count, first_stride in STAGES:
            for stride in (first_stride, *[1] * (count - 1)):
                self.blocks.append(Block(in_width, expansion, width, stride, attention, multi_branch))
                in_width = width
        self.tail = _layer(in_width, FEATURES)
        self.add_heads(FEATURES, FEATURES, classes)

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        last_map = self.tail(self.blocks(self.stem(self.rgb(image))))
        return functional.adaptive_avg_pool2d(last_map, 1).flatten(1), last_map

    @torch.no_grad()
    def load_imagenet(self) -> None:
        base = timm.create_model(IMAGENET_WEIGHTS, pretrained=True)
        trunk = [self.stem, *(part for block in self.blocks for part in block.children()), self.tail]
        # Both list their convolutions and norms in the order in which they run.
        ours = [layer for part in trunk if isinstance(part, ConvNormAct) for layer in (part.conv, part.bn)]
        theirs = [layer for layer in base.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for layer, source in zip(ours, theirs, strict=True):
            layer.load_state_dict(source.state_dict())
