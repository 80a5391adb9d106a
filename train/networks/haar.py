"""The Haar transform as a fixed convolution, so that it runs inside the exported graph."""

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torch.nn import functional

from train.networks.base import FixedFilter

BANDS = 12  # four for each colour
# The sign of each quarter of a block in the mean, and in the horizontal, vertical and diagonal details.
SIGNS = torch.tensor([[[1.0, 1], [1, 1]], [[1, 1], [-1, -1]], [[1, -1], [1, -1]], [[1, -1], [-1, 1]]])


def haar_bands(level: int) -> FixedFilter:
    """One level's bands of a BGR image on the 0 to 255 scale, as R, G, B times (mean, three details).

    ImageNet's normalisation is folded in. The bands are the orthonormal ones over 2**level, which keeps every
    level on the image's own scale.
    """
    block = 2**level
    filters = torch.kron(SIGNS, torch.ones(1, block // 2, block // 2, device=SIGNS.device)) / block**2
    weight, bias = torch.zeros(3, 4, 3, block, block), torch.zeros(3, 4)
    for colour, (mean, deviation) in enumerate(zip(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, strict=True)):
        weight[colour, :, 2 - colour] = filters / (255 * deviation)
        bias[colour, 0] = -mean / deviation
    return FixedFilter(weight.flatten(0, 1), bias.flatten())


def stem_on_bands(rgb_weight: Tensor) -> Tensor:
    """Rewrite a 3x3 stride-2 convolution on RGB as a 3x3 stride-1 one on the level-1 bands, with equal output."""
    # 3x3 blocks span pixels -2 to 3 around an output, of which the RGB kernel reads -1 to 1.
    by_block = functional.pad(rgb_weight, (1, 2, 1, 2)).unflatten(3, (3, 2)).unflatten(2, (3, 2))
    return torch.einsum("ocyixj,bij->ocbyx", by_block, SIGNS).flatten(1, 2)
