import numpy as np
import pytest
import pywt
import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from train.losses import damage_loss, focal_loss
from train.networks import build_network, wavelitenet
from train.networks.haar import HaarBands


def normalised_rgb(image):
    mean, deviation = (torch.tensor(values)[:, None, None] for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return (image.flip(1) / 255 - mean) / deviation


@pytest.fixture
def image(canopy):
    return torch.tensor(canopy[:224, :224]).permute(2, 0, 1)[None].float()


def test_the_parameter_count_is_the_papers():
    assert sum(weight.numel() for weight in build_network("wavelitenet", 5).parameters()) == pytest.approx(3.16e6, 0.1)


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_the_bands_are_pywavelets(image, level):
    means, details, *_ = pywt.wavedec2(normalised_rgb(image)[0].numpy(), "haar", level=level)
    expected = np.stack([means, *details], 1).reshape(12, *means.shape[1:]) / 2**level
    np.testing.assert_allclose(HaarBands(level)(image)[0], expected, atol=1e-4)


def test_it_starts_out_as_mobilenet_without_the_removed_blocks(image, monkeypatch):
    torch.manual_seed(0)
    base = timm.create_model("mobilenetv3_large_100")
    with torch.no_grad():
        for _ in range(40):  # real statistics in the norms, or the signal dies out and any two networks agree
            base(torch.randn(2, 3, 64, 64))
    monkeypatch.setattr(wavelitenet.timm, "create_model", lambda *_, **__: base)
    network = build_network("wavelitenet", 5).eval()
    network.load_imagenet()
    del base.blocks[3][3], base.blocks[4][1], base.blocks[5][2]
    expected = base.eval().forward_head(base.forward_features(normalised_rgb(image)), pre_logits=True)
    assert expected.std() > 0.01
    torch.testing.assert_close(network(image)[1], expected, atol=1e-3, rtol=1e-3)


def test_every_weight_learns(image):
    torch.manual_seed(0)
    network = build_network("wavelitenet", 3)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        logits, _, damage = network(torch.cat([image, image.flip(1)]))
        (focal_loss(logits, torch.tensor([0, 1]), 2) + damage_loss(damage, torch.tensor([0.0, 1]))).backward()
        optimizer.step()
    assert [name for name, weight in network.named_parameters() if not weight.grad.any()] == []


def test_focal_loss_discounts_an_easy_photo():
    logits, target = torch.tensor([[0.9, 0.1]]).log(), torch.tensor([0])
    assert focal_loss(logits, target, 0) == pytest.approx(-np.log(0.9), rel=1e-4)
    assert focal_loss(logits, target, 2) == pytest.approx(-0.01 * np.log(0.9), rel=1e-4)
