"""Attention blocks."""

import math

import torch
from timm.layers import ConvNormAct, make_divisible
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


class Eca(nn.Module):
    """Efficient channel attention (Wang et al., 2020, arXiv:1910.03151): each gate reads its neighbouring channels."""

    def __init__(self, channels: int, **_: object) -> None:
        super().__init__()
        reach = int((math.log2(channels) + 1) / 2) // 2
        self.conv = nn.Conv2d(1, 1, (2 * reach + 1, 1), padding=(reach, 0), bias=False)
        nn.init.zeros_(self.conv.weight)  # a gate of a half, near the middle of the trained ones that it replaces

    def forward(self, x: Tensor) -> Tensor:
        return x * self.conv(functional.adaptive_avg_pool2d(x, 1).transpose(1, 2)).transpose(1, 2).sigmoid()


class CoordinateAttention(nn.Module):
    """A gate for each row and each column (Hou et al., 2021, arXiv:2103.02907).

    The gates run from 0 to 2 and start at 1, so that it can join a trained network.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        reduced = max(8, channels // 32)
        self.reduce = ConvNormAct(channels, reduced, 1, bias=True, act_layer=nn.Hardswish)
        self.conv_rows, self.conv_columns = nn.Conv2d(reduced, channels, 1), nn.Conv2d(reduced, channels, 1)
        for weight in (*self.conv_rows.parameters(), *self.conv_columns.parameters()):
            nn.init.zeros_(weight)

    def forward(self, x: Tensor) -> Tensor:
        strips = torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], 2)
        rows, columns = self.reduce(strips).split([int(side) for side in x.shape[2:]], 2)
        return x * (4 * self.conv_rows(rows).sigmoid()) * self.conv_columns(columns).sigmoid().transpose(2, 3)
