"""Least-squares repair of a narrowed network: each layer is refitted to give its old output from the inputs that
remain (He et al., 2017, arXiv:1707.06168)."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.graphs.folding import Weights
from engine.graphs.structure import Kept, Layer, Structure
from train.fitting.hardware import Hardware

PLACES = 32  # sampled from each view
RIDGE = 1e-3  # of each input's variance; it pulls towards the old weights where the photos say little
MAX_INPUTS = 10_000  # of one output; a wider layer's covariance would take gigabytes, so it is only sliced


class _Moments:
    """A layer is linear, so the mean and covariance of its input patches are all that the fit needs."""

    def __init__(self) -> None:
        self.rows = 0

    def add(self, rows: Tensor) -> None:
        if not self.rows:  # sums about a near centre lose no precision
            self.centre, self.total = rows.mean(0), torch.zeros_like(rows[0])
            self.products = rows.new_zeros(rows.shape[1], rows.shape[1])
        rows = rows - self.centre
        self.rows += len(rows)
        self.total += rows.sum(0)
        self.products.addmm_(rows.T, rows)

    def finish(self) -> tuple[Tensor, Tensor]:
        offset = self.total / self.rows
        return self.centre + offset, self.products.div_(self.rows).addr_(offset, offset, alpha=-1)


class Reconstruction:
    def __init__(self, network: nn.Module, structure: Structure, batches: Iterable[np.ndarray]) -> None:
        """Records the inputs of the unpruned network's layers, once."""
        self.structure, self.hardware = structure, Hardware.best()
        self.layers = {layer.weight: layer for layer in structure.layers if self._can_lose_inputs(layer)}
        moments = {name: _Moments() for name in self.layers}
        network, generator = self.hardware.place(network).eval(), torch.Generator().manual_seed(0)
        hooks = [
            network.get_submodule(name.rpartition(".")[0]).register_forward_pre_hook(partial(_record, into, generator))
            for name, into in moments.items()
        ]
        with torch.no_grad():
            for batch in batches:
                network(self.hardware.tensor(batch))
        for hook in hooks:
            hook.remove()
        self.moments = {name: recorded.finish() for name, recorded in moments.items()}

    def channel_scores(self) -> list[np.ndarray]:
        """How much of its readers' output each channel makes: its weights' size, times how much it varies."""
        scores = [np.zeros(width) for width in self.structure.widths]
        for name, (_, covariance) in self.moments.items():
            weight = self._weight(name)
            made = weight.flatten(1).square() * covariance.diag()
            made /= made.sum(1, keepdim=True) + 1e-20  # as the norm that follows will scale it
            if scale := self.layers[name].norm_scale:
                made *= self._weight(scale).square()[:, None]
            by_channel = made.sum(0).reshape(weight.shape[1], -1).sum(1).cpu().numpy()
            for group, span in self.structure.spans(name, 1):
                scores[group] += by_channel[span]
        return scores

    def weights_for(self, kept: Kept) -> Weights:
        weights = self.structure.narrowed(kept)
        for name, (mean, covariance) in self.moments.items():
            outputs, inputs = (self.structure.kept_along(name, axis, kept) for axis in (0, 1))
            weight, layer = self._weight(name)[outputs], self.layers[name]
            if len(inputs) == weight.shape[1]:
                continue
            stays = torch.zeros_like(weight[0], dtype=torch.bool)
            stays[inputs] = True
            stays = stays.flatten()
            lost = (weight.flatten(1) * ~stays).T  # the part of the output that the remaining inputs have to make up
            known = covariance[stays]
            system = known[:, stays]
            system.diagonal().mul_(1 + RIDGE).add_(RIDGE**2 * covariance.diag().mean() + 1e-12)
            factor, failed = torch.linalg.cholesky_ex(system)
            if failed:
                continue
            change = torch.cholesky_solve(known @ lost, factor)
            weights[name] = weights[name] + change.T.reshape(weights[name].shape).cpu().numpy()
            if layer.offset:  # the fit leaves biases out, so they are counted once
                shift = (mean @ lost - mean[stays] @ change).cpu().numpy()
                weights[layer.offset] = weights[layer.offset] + (-shift if layer.norm_scale else shift)
        return weights

    def _can_lose_inputs(self, layer: Layer) -> bool:
        groups = {group for group, _ in self.structure.spans(layer.weight, 1)}
        return (
            bool(groups & set(self.structure.prunable))
            and math.prod(self.structure.shapes[layer.weight][1:]) <= MAX_INPUTS
        )

    def _weight(self, name: str) -> Tensor:
        return torch.tensor(self.structure.weights[name], device=self.hardware.device)


def _record(into: _Moments, generator: torch.Generator, layer: nn.Module, inputs: tuple[Tensor]) -> None:
    (rows,) = inputs
    if isinstance(layer, nn.Conv2d):
        assert not isinstance(layer.padding, str)
        patches = functional.unfold(rows, layer.kernel_size, layer.dilation, layer.padding, layer.stride)
        places = torch.randperm(patches.shape[2], generator=generator)[:PLACES].to(rows.device)
        rows = patches[:, :, places].transpose(1, 2).flatten(0, 1)
    into.add(rows)
