"""What every architecture has in common."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from train.networks.options import Options

DROPOUT = 0.2


class Classifier(nn.Module):
    """BGR planes on the 0 to 255 scale in; logits, pooled features and a map of damage logits out."""

    OPTIONS: ClassVar[Options] = {}
    classifier: nn.Linear
    conv_damage: nn.Conv2d

    def add_heads(self, feature_width: int, map_width: int, classes: int) -> None:
        self.classifier = nn.Linear(feature_width, classes)
        self.conv_damage = nn.Conv2d(map_width, 1, 1)

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled features, and the last feature map."""
        raise NotImplementedError

    def load_imagenet(self) -> None:
        """Take the base network's weights, with every added part set so that it changes nothing yet."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, last_map = self.encode(image)
        logits = self.classifier(functional.dropout(features, DROPOUT, self.training))
        return logits, features, self.conv_damage(last_map)


class FixedFilter(nn.Module):
    """A convolution over whole blocks of the image that is never trained."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.block = weight.shape[-1]
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        # Fine detail is small differences of large values, which bfloat16 would round away.
        with torch.autocast("cuda" if image.is_cuda else "cpu", enabled=False):
            return functional.conv2d(image, self.weight, self.bias, stride=self.block)


def normalised_rgb(mean: Sequence[float], deviation: Sequence[float]) -> FixedFilter:
    scale = 1 / torch.tensor(deviation)
    return FixedFilter((scale / 255).diag().flip(1)[..., None, None], -torch.tensor(mean) * scale)
