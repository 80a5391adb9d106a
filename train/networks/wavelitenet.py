"""WaveLiteNet (Yang, Xu, Yang and Lin, 2025, doi:10.1371/journal.pone.0323322).

MobileNetV3-Large cut to (2, 2, 3, 4, 1) blocks by input size, with a wavelet stem, CBAM in place of
squeeze-and-excitation, and the Haar bands of levels 2 to 4 fused into the trunk.
"""

from typing import Any, NamedTuple

import timm
import torch
from timm.layers import BatchNormAct2d, ConvNormAct
from timm.models._efficientnet_blocks import DepthwiseSeparableConv, InvertedResidual
from torch import Tensor, nn
from torch.nn import functional

from train.networks.attention import Cbam
from train.networks.haar import BANDS, HaarBands, stem_on_bands

IMAGENET_WEIGHTS = "mobilenetv3_large_100.ra_in1k"
STEM_WIDTH, TAIL_WIDTH, FEATURES = 16, 960, 1280
DROPOUT = 0.2


class Bneck(NamedTuple):
    origin: str  # the block of timm's MobileNetV3 that it starts from
    expanded: int
    width: int
    kernel: int
    stride: int
    activation: type[nn.Module]
    attention: bool = False
    fused_level: int = 0


BNECKS = (
    Bneck("1.0", 64, 24, 3, 2, nn.ReLU),
    Bneck("1.1", 72, 24, 3, 1, nn.ReLU, fused_level=2),
    Bneck("2.0", 72, 40, 5, 2, nn.ReLU, attention=True),
    Bneck("2.1", 120, 40, 5, 1, nn.ReLU, attention=True, fused_level=3),
    Bneck("2.2", 120, 40, 5, 1, nn.ReLU, attention=True),
    Bneck("3.0", 240, 80, 3, 2, nn.Hardswish),
    Bneck("3.1", 200, 80, 3, 1, nn.Hardswish, fused_level=4),
    Bneck("3.2", 184, 80, 3, 1, nn.Hardswish),
    Bneck("4.0", 480, 112, 3, 1, nn.Hardswish, attention=True),
    Bneck("5.0", 672, 160, 5, 2, nn.Hardswish, attention=True),
    Bneck("5.1", 960, 160, 5, 1, nn.Hardswish, attention=True),
)


class Block(nn.Module):
    """An inverted residual that may also read one level's bands, convolved to the trunk's width."""

    def __init__(self, in_width: int, spec: Bneck) -> None:
        super().__init__()
        self.has_skip = spec.stride == 1 and in_width == spec.width
        self.fusion = None
        if spec.fused_level:
            self.fusion = nn.Sequential(HaarBands(spec.fused_level), ConvNormAct(BANDS, in_width, 1))
            in_width *= 2
        self.bneck = InvertedResidual(
            in_width,
            spec.width,
            spec.kernel,
            spec.stride,
            noskip=True,
            exp_ratio=spec.expanded / in_width,
            act_layer=spec.activation,
            se_layer=Cbam if spec.attention else None,
        )

    def forward(self, trunk: Tensor, image: Tensor) -> Tensor:
        out = self.bneck(trunk if self.fusion is None else torch.cat([trunk, self.fusion(image)], 1))
        return out + trunk if self.has_skip else out


class WaveLiteNet(nn.Module):
    """Denoised BGR planes in; logits, pooled features and a map of damage logits out."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.bands = HaarBands(1)
        self.conv_stem = nn.Conv2d(BANDS, STEM_WIDTH, 3, padding=1, bias=False)
        self.bn1 = BatchNormAct2d(STEM_WIDTH, act_layer=nn.Hardswish)
        self.first = DepthwiseSeparableConv(STEM_WIDTH, STEM_WIDTH)
        widths = [STEM_WIDTH, *(spec.width for spec in BNECKS)]
        self.blocks = nn.ModuleList(Block(width, spec) for width, spec in zip(widths, BNECKS, strict=False))
        self.conv_tail = nn.Conv2d(widths[-1], TAIL_WIDTH, 1, bias=False)
        self.bn_tail = BatchNormAct2d(TAIL_WIDTH, act_layer=nn.Hardswish)
        self.conv_head = nn.Conv2d(TAIL_WIDTH, FEATURES, 1)
        self.classifier = nn.Linear(FEATURES, classes)
        self.conv_damage = nn.Conv2d(TAIL_WIDTH, 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self.first(self.bn1(self.conv_stem(self.bands(image))))
        for block in self.blocks:
            x = block(x, image)
        x = self.bn_tail(self.conv_tail(x))
        features = functional.hardswish(self.conv_head(functional.adaptive_avg_pool2d(x, 1))).flatten(1)
        logits = self.classifier(functional.dropout(features, DROPOUT, self.training))
        return logits, features, self.conv_damage(x)

    @torch.no_grad()
    def load_imagenet(self) -> None:
        """Take MobileNetV3's weights, with every added part set so that it changes nothing yet."""
        base: Any = timm.create_model(IMAGENET_WEIGHTS, pretrained=True)
        self.conv_stem.weight.copy_(stem_on_bands(base.conv_stem.weight))
        tail = base.blocks[6][0]
        for ours, theirs in (
            (self.bn1, base.bn1),
            (self.first, base.blocks[0][0]),
            (self.conv_tail, tail.conv),
            (self.bn_tail, tail.bn1),
            (self.conv_head, base.conv_head),
        ):
            ours.load_state_dict(theirs.state_dict())
        for index, spec in enumerate(BNECKS):
            weights = base.blocks.get_submodule(spec.origin).state_dict()
            if spec.fused_level:
                trunk = weights["conv_pw.weight"]
                weights["conv_pw.weight"] = torch.cat([trunk, torch.zeros_like(trunk)], 1)
            bneck = self.blocks.get_submodule(f"{index}.bneck")
            bneck.load_state_dict(bneck.state_dict() | weights)
