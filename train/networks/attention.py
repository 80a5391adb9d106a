"""Attention blocks."""

import torch
from timm.layers import make_divisible
from torch import Tensor, nn
from torch.nn import functional


class Cbam(nn.Module):
    """Channel attention, then spatial attention (Woo et al., 2018, arXiv:1807.06521).

    timm's CBAM cannot take over a trained squeeze-and-excitation block. This one has that block's layer names and
    gate, and starts out equal to it: the max-pooled branch has a learned weight that starts at 0, and the spatial
    gate runs from 0 to 2 and starts at 1.
    """

    def __init__(self, channels: int, act_layer: type[nn.Module] | None = None, **_: object) -> None:
        super().__init__()
        reduced = make_divisible(channels / 4)
        self.conv_reduce = nn.Conv2d(channels, reduced, 1)
        self.conv_expand = nn.Conv2d(reduced, channels, 1)
        self.max_weight = nn.Parameter(torch.zeros(reduced, 1, 1))
        self.conv_spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        nn.init.zeros_(self.conv_spatial.weight)

    def forward(self, x: Tensor) -> Tensor:
        from_mean = self.conv_reduce(functional.adaptive_avg_pool2d(x, 1)).relu()
        from_max = self.conv_reduce(functional.adaptive_max_pool2d(x, 1)).relu()
        # The shared last layer is linear, so the branches are summed before it and it runs once.
        x = x * functional.hardsigmoid(self.conv_expand(from_mean + self.max_weight * from_max))
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * (2 * self.conv_spatial(summary).sigmoid())
