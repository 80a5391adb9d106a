"""WaveLiteNet (Yang, Xu, Yang and Lin, 2025, doi:10.1371/journal.pone.0323322).

MobileNetV3-Large with fewer blocks, a wavelet stem, CBAM in place of squeeze-and-excitation, and the Haar bands of
levels 2 to 4 fused into the trunk.
"""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import timm
import torch
from timm.layers import BatchNormAct2d, ConvNormAct, make_divisible
from timm.models._efficientnet_blocks import DepthwiseSeparableConv, InvertedResidual, SqueezeExcite
from torch import Tensor, nn
from torch.nn import functional

from train.networks.attention import Cbam, Eca
from train.networks.base import Classifier
from train.networks.haar import BANDS, haar_bands, stem_on_bands
from train.networks.options import Options

IMAGENET_WEIGHTS = "mobilenetv3_large_100.ra_in1k"
STEM_WIDTH, TAIL_WIDTH, FEATURES = 16, 960, 1280
SE = partial(SqueezeExcite, gate_layer="hard_sigmoid", force_act_layer=nn.ReLU, rd_round_fn=make_divisible)

Attention = Any  # a layer class, or a partial of one


class Bneck(NamedTuple):
    origin: str  # the block of timm's MobileNetV3 that it starts from
    expanded: int
    width: int
    kernel: int
    stride: int
    activation: type[nn.Module]
    attention: bool = False


BNECKS = (
    Bneck("1.0", 64, 24, 3, 2, nn.ReLU),
    Bneck("1.1", 72, 24, 3, 1, nn.ReLU),
    Bneck("2.0", 72, 40, 5, 2, nn.ReLU, attention=True),
    Bneck("2.1", 120, 40, 5, 1, nn.ReLU, attention=True),
    Bneck("2.2", 120, 40, 5, 1, nn.ReLU, attention=True),
    Bneck("3.0", 240, 80, 3, 2, nn.Hardswish),
    Bneck("3.1", 200, 80, 3, 1, nn.Hardswish),
    Bneck("3.2", 184, 80, 3, 1, nn.Hardswish),
    Bneck("3.3", 184, 80, 3, 1, nn.Hardswish),
    Bneck("4.0", 480, 112, 3, 1, nn.Hardswish, attention=True),
    Bneck("4.1", 672, 112, 3, 1, nn.Hardswish, attention=True),
    Bneck("5.0", 672, 160, 5, 2, nn.Hardswish, attention=True),
    Bneck("5.1", 960, 160, 5, 1, nn.Hardswish, attention=True),
    Bneck("5.2", 960, 160, 5, 1, nn.Hardswish, attention=True),
)
# The count of blocks at each input size, from 112 to 7 px, and the blocks of MobileNetV3 that this leaves out.
LAYOUTS = {
    "22341": ("3.3", "4.1", "5.2"),
    "22321": ("3.1", "3.2", "3.3", "4.1", "5.2"),
    "22322": ("3.1", "3.2", "3.3", "4.1"),
    "22342": ("3.3", "4.1"),
    "22362": (),
}


class Block(nn.Module):
    """An inverted residual that may also read one level's bands, convolved to `ratio` times the trunk's width."""

    def __init__(self, in_width: int, spec: Bneck, attention: Attention, fused_level: int, ratio: float) -> None:
        super().__init__()
        self.has_skip = spec.stride == 1 and in_width == spec.width
        self.fusion = None
        if fused_level:
            fused_width = round(ratio * in_width)
            self.fusion = nn.Sequential(haar_bands(fused_level), ConvNormAct(BANDS, fused_width, 1))
            in_width += fused_width
        self.bneck = InvertedResidual(
            in_width,
            spec.width,
            spec.kernel,
            spec.stride,
            noskip=True,
            exp_ratio=spec.expanded / in_width,
            act_layer=spec.activation,
            se_layer=attention if spec.attention else None,
        )

    def forward(self, trunk: Tensor, image: Tensor) -> Tensor:
        out = self.bneck(trunk if self.fusion is None else torch.cat([trunk, self.fusion(image)], 1))
        return out + trunk if self.has_skip else out


class WaveLiteNet(Classifier):
    OPTIONS: ClassVar[Options] = {
        "layout": LAYOUTS,
        "fusions": {"3": 3, "0": 0, "1": 1, "2": 2},
        "ratio": {"1": 1, "0.5": 0.5, "1.5": 1.5, "2": 2},
        "attention": {"cbam": Cbam, "se": SE, "eca": Eca},
    }

    def __init__(self, classes: int, layout: tuple[str, ...], fusions: int, ratio: float, attention: Attention) -> None:
        super().__init__()
        self.bands = haar_bands(1)
        self.conv_stem = nn.Conv2d(BANDS, STEM_WIDTH, 3, padding=1, bias=False)
        self.bn1 = BatchNormAct2d(STEM_WIDTH, act_layer=nn.Hardswish)
        self.first = DepthwiseSeparableConv(STEM_WIDTH, STEM_WIDTH)
        self.specs = [spec for spec in BNECKS if spec.origin not in layout]
        self.blocks, width, level, halved = nn.ModuleList(), STEM_WIDTH, 1, False
        for spec in self.specs:
            self.blocks.append(Block(width, spec, attention, level if halved and level <= fusions + 1 else 0, ratio))
            width, halved = spec.width, spec.stride == 2
            level += halved
        self.conv_tail = nn.Conv2d(width, TAIL_WIDTH, 1, bias=False)
        self.bn_tail = BatchNormAct2d(TAIL_WIDTH, act_layer=nn.Hardswish)
        self.conv_head = nn.Conv2d(TAIL_WIDTH, FEATURES, 1)
        self.add_heads(FEATURES, TAIL_WIDTH, classes)

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x = self.first(self.bn1(self.conv_stem(self.bands(image))))
        for block in self.blocks:
            x = block(x, image)
        x = self.bn_tail(self.conv_tail(x))
        return functional.hardswish(self.conv_head(functional.adaptive_avg_pool2d(x, 1))).flatten(1), x

    @torch.no_grad()
    def load_imagenet(self) -> None:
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
        for index, spec in enumerate(self.specs):
            bneck = self.blocks.get_submodule(f"{index}.bneck")
            own, trained = bneck.state_dict(), base.blocks.get_submodule(spec.origin).state_dict()
            fused_width = own["conv_pw.weight"].shape[1] - trained["conv_pw.weight"].shape[1]
            trained["conv_pw.weight"] = functional.pad(trained["conv_pw.weight"], (0, 0, 0, 0, 0, fused_width))
            bneck.load_state_dict({name: trained.get(name, fresh) for name, fresh in own.items()})
