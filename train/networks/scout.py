"""Scout, the starter's network: the trunk of MobileNetV4-Conv-Small (Qin et al., 2024, arXiv:2404.10518).

It has only convolutions and ReLUs, which every runtime fuses, and is narrow where the maps are large. Its features
are pooled from every block. The shallow ones describe colour and texture, which the last layer forgets as it learns its
own classes. They are what tells a stranger from a known disease, and what `edge adapt` learns a new one from.
"""

from itertools import chain
from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from train.networks.base import Classifier

IMAGENET_WEIGHTS = "mobilenetv4_conv_small.e2400_r224_in1k"
FEATURES, LAST_WIDTH = 5568, 960


class MobileTrunk(nn.Module):
    """The stem and the first `stages` of MobileNetV4-Conv-Small, on BGR from 0 to 255."""

    def __init__(self, stages: int | None = None) -> None:
        super().__init__()
        base: Any = timm.create_model(IMAGENET_WEIGHTS, exportable=True)
        self.stem, self.stem_norm, self.stages = base.conv_stem, base.bn1, base.blocks[:stages]

    @torch.no_grad()
    def start(self, image: Tensor) -> Tensor:
        """The stem's filters are not trained. Its map is the largest, and its gradients take a quarter of a step."""
        # The stem's norm does the normalising. Until then the values are too large for bfloat16 to keep their detail.
        with torch.autocast("cuda" if image.is_cuda else "cpu", enabled=False):
            return self.stem_norm(self.stem(image))

    @torch.no_grad()
    def load_imagenet(self) -> None:
        base: Any = timm.create_model(IMAGENET_WEIGHTS, pretrained=True)
        self.stages.load_state_dict(base.blocks[: len(self.stages)].state_dict())
        self.stem_norm.load_state_dict(base.bn1.state_dict())
        mean, deviation = (255 * torch.tensor(x).view(3, 1, 1) for x in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
        # The weights stay as large as they were, so that one learning rate suits every layer.
        weight = base.conv_stem.weight * (gain := deviation.mean()) / deviation
        self.stem.weight.copy_(weight.flip(1))
        self.stem_norm.running_mean.mul_(gain).add_((weight * mean).sum((1, 2, 3)))
        self.stem_norm.running_var.add_(self.stem_norm.eps).mul_(gain**2)


class Scout(MobileTrunk, Classifier):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.add_heads(FEATURES, LAST_WIDTH, classes)

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pooled = [trunk := self.start(image)]
        for block in chain.from_iterable(self.stages):
            trunk, widest = _with_widest(block, trunk)
            pooled.append(widest)
        return torch.cat([_mean_of(part, self.training) for part in pooled], 1).flatten(1), trunk


def _mean_of(part: Tensor, is_training: bool) -> Tensor:
    if not is_training:
        return functional.adaptive_avg_pool2d(part, 1)
    # A pool's gradient is a whole map in another memory order, which slows every layer before it. A sum's is a view.
    return part.sum((2, 3), keepdim=True) / (part.shape[2] * part.shape[3])


def _with_widest(block: Any, trunk: Tensor) -> tuple[Tensor, Tensor]:
    """A block's output, and its last map of ReLUs."""
    if not hasattr(block, "pw_proj"):
        return (out := block(trunk)), out
    widest = block.dw_mid(block.pw_exp(block.dw_start(trunk)))
    out = block.pw_proj(widest)
    return out + trunk if block.has_skip else out, widest
