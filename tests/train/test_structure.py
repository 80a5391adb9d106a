"""One contract for the architectures: counted, narrowed and run alike as a graph and in torch."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from engine.errors import TeascoutError
from engine.graphs.structure import Structure
from engine.preprocessing.inputs import Preprocessing
from engine.runners.cpu import CpuRunner
from train.export import export_network, take_weights
from train.networks import build_network
from train.pruning.budget import Budget, Limit
from train.pruning.rankings import cut_lowest

SIZE = 64
ARCHS = ["wavelitenet", "wavelitenet:attention=eca,ratio=1.5,layout=22321", "i-mobilenetv2", "timm:test_resnet"]


@pytest.fixture(scope="module")
def image(canopy):
    return Preprocessing(SIZE).batch_of([canopy[40 * n :, 50 * n :][:SIZE, :SIZE] for n in range(8)])


@pytest.fixture(scope="module", params=ARCHS)
def pair(request):
    return request.param, Structure(export_network(build_network(request.param, 3, SIZE), Preprocessing(SIZE)), SIZE)


def ignoring_the_rest(arch, structure, kept, image):
    """Random weights that read only the kept channels, with real statistics in the norms so that the signal lasts."""
    torch.manual_seed(0)
    network = build_network(arch, 3, SIZE)
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight += 0.05 * torch.randn_like(weight)
            if weight.ndim in (2, 4):
                weight[:, np.setdiff1d(range(weight.shape[1]), structure.kept_along(name, 1, kept))] = 0
            # CBAM's spatial gate and ECA read across the channels, so there a removal is more than a silence.
            weight *= "conv_spatial" not in name and ".se.conv.weight" not in name
        for layer in network.modules():
            layer.momentum = 1.0
        network(torch.from_numpy(image))
    return {name: tensor.numpy() for name, tensor in network.state_dict().items() if name in structure.weights}


def test_a_narrowed_network_equals_one_whose_lost_channels_are_ignored(pair, image):
    arch, structure = pair
    rng = np.random.default_rng(0)
    widths = structure.scaled(rng.uniform(0.3, 1, len(structure.widths)))
    kept = [np.sort(rng.permutation(full)[:width]) for full, width in zip(structure.widths, widths, strict=True)]
    masked = structure.weights = ignoring_the_rest(arch, structure, kept, image)
    narrowed = structure.narrowed(kept)
    expected, found = (CpuRunner(structure.graph_with(side)).run(image) for side in (masked, narrowed))
    assert expected["logits"].std(0).min() > 1e-4
    np.testing.assert_allclose(found["logits"], expected["logits"], atol=2e-3, rtol=2e-3)
    np.testing.assert_allclose(found["damage"], expected["damage"], atol=2e-2, rtol=2e-3)

    network = take_weights(build_network(arch, 3, SIZE), narrowed).eval()
    np.testing.assert_allclose(network(torch.from_numpy(image))[0].detach(), found["logits"], atol=2e-3, rtol=2e-3)
    with FlopCounterMode(display=False) as counter:
        network(torch.from_numpy(image[:1]))
    # ECA's few multiply-adds are counted at the full width.
    assert 0 <= structure.macs(widths) - counter.get_total_flops() // 2 <= 10_000 * ("eca" in arch)
    assert structure.parameters(widths) == sum(weight.numel() for weight in network.parameters())


def test_every_wide_group_but_the_fixed_filters_can_be_narrowed(pair):
    _, structure = pair
    assert set(np.delete(structure.widths, structure.prunable)) <= {1, 3, 8, 12}


@settings(max_examples=10)
@given(keep=st.floats(0.3, 1), keep_parameters=st.floats(0.3, 1), seed=st.integers(0, 99))
def test_a_budget_is_never_exceeded_and_nearly_spent(pair, keep, keep_parameters, seed):
    _, structure = pair
    budget = Budget(
        structure, [Limit("FLOPs", structure.macs, keep), Limit("size", structure.parameters, keep_parameters)]
    )
    rng, chosen = np.random.default_rng(seed), budget.narrowest
    for group in structure.prunable:
        chosen = budget.clipped(chosen, group, structure.scaled(rng.random())[group])
    for widths in (budget.spent(chosen), cut_lowest([rng.random(width) for width in structure.widths], budget)):
        assert not (widths[structure.prunable] % 8).any()
        assert (widths <= structure.widths).all()
        assert 0.8 < max(np.divide(budget.shares(widths), (keep, keep_parameters))) <= 1


def test_a_budget_out_of_reach_is_named(pair):
    with pytest.raises(TeascoutError, match=r"cannot be cut below [\d.]+% of its FLOPs"):
        Budget(pair[1], [Limit("FLOPs", pair[1].macs, 0.001)])
