import numpy as np
import pytest
import pywt
import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from engine.errors import TeascoutError
from engine.preprocessing.inputs import Preprocessing
from train.export import export_network
from train.fitting.losses import damage_loss, distillation_loss, focal_loss
from train.networks import build_network
from train.networks.catalogue import describe, listed_architectures
from train.networks.haar import haar_bands


def normalised_rgb(image):
    mean, deviation = (torch.tensor(values)[:, None, None] for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return (image.flip(1) / 255 - mean) / deviation


@pytest.fixture
def image(canopy):
    return torch.tensor(canopy[:224, :224]).permute(2, 0, 1)[None].float()


@pytest.mark.parametrize(
    ("arch", "classes", "millions", "within"),
    [
        ("wavelitenet", 5, 3.16, 0.1),
        ("i-mobilenetv2", 6, 4.32, 0.05),
        ("I-MobileNetV2:multi_branch=off", 6, 2.27, 0.01),
    ],
)
def test_the_parameter_count_is_the_papers(arch, classes, millions, within):
    assert describe(arch, classes)["parameters"] == pytest.approx(millions * 1e6, within)


def test_each_option_makes_another_network():
    names = [name for name in listed_architectures() if not name.startswith("timm:")]
    shapes = set()
    with torch.device("meta"):
        for name in names:
            shapes.add(tuple((key, weight.shape) for key, weight in build_network(name, 6).named_parameters()))
    assert len(shapes) == len(names) > 15


@pytest.mark.parametrize(
    ("arch", "reason"),
    [
        ("wavelitenet:fusion=2", "choose from layout, fusions"),
        ("i-mobilenetv2:attention=cbam", "choose from last, first"),
        ("timm:resnet_18", "try resnet18"),
        ("timm:resnet18.best", "choose from resnet18.a1_in1k"),
    ],
)
def test_a_wrong_name_is_answered_with_right_ones(arch, reason):
    with pytest.raises(TeascoutError, match=reason):
        build_network(arch, 2)


@pytest.mark.parametrize(("name", "side"), [("test_vit", 4), ("test_convnext", 2)])
def test_other_kinds_of_timm_network_have_a_damage_map_and_export(name, side):
    network = build_network(f"timm:{name}", 3, size=64)
    assert network(torch.rand(2, 3, 64, 64))[2].shape == (2, 1, side, side)
    assert export_network(network, Preprocessing(64))


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_the_bands_are_pywavelets(image, level):
    means, details, *_ = pywt.wavedec2(normalised_rgb(image)[0].numpy(), "haar", level=level)
    expected = np.stack([means, *details], 1).reshape(12, *means.shape[1:]) / 2**level
    np.testing.assert_allclose(haar_bands(level)(image)[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("arch", "base_name", "removed"),
    [
        ("wavelitenet", "mobilenetv3_large_100", [(3, 3), (4, 1), (5, 2)]),
        ("wavelitenet:layout=22362,attention=se,ratio=0.5", "mobilenetv3_large_100", []),
        ("i-mobilenetv2", "mobilenetv2_100", []),
        ("i-mobilenetv2:attention=second", "mobilenetv2_100", []),
    ],
)
def test_it_starts_out_as_its_base_network(arch, base_name, removed, image, monkeypatch):
    torch.manual_seed(0)
    base = timm.create_model(base_name, bn_momentum=1.0)
    with torch.no_grad():  # real statistics in the norms, or the signal dies out and any two networks agree
        base(torch.randn(4, 3, 96, 96))
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: base)
    network = build_network(arch, 5).eval()
    network.load_imagenet()
    for stage, block in removed:
        del base.blocks[stage][block]
    expected = base.eval().forward_head(base.forward_features(normalised_rgb(image)), pre_logits=True)
    assert expected.std() > 0.01
    torch.testing.assert_close(network(image)[1], expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("arch", ["wavelitenet", "wavelitenet:attention=eca", "i-mobilenetv2", "scout"])
def test_every_weight_learns(arch, image):
    torch.manual_seed(0)
    network = build_network(arch, 3)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        logits, _, damage = network(torch.cat([image, image.flip(1)]))
        (focal_loss(logits, torch.eye(2, 3), 2) + damage_loss(damage, torch.arange(2.0).view(2, 1, 1, 1))).backward()
        optimizer.step()
    still = [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()]
    assert still == (["stem.weight", "stem_norm.weight", "stem_norm.bias"] if arch == "scout" else [])


def test_scout_pools_the_same_features_while_it_trains(image):
    network = build_network("scout", 3).eval()
    deployed = network.encode(image)[0]
    network.training = True  # itself alone, so that its norms stay as they are
    torch.testing.assert_close(network.encode(image)[0], deployed, atol=1e-4, rtol=1e-4)


def test_focal_loss_discounts_an_easy_photo():
    logits, target = torch.tensor([[0.9, 0.1]]).log(), torch.eye(1, 2)
    assert focal_loss(logits, target, 0) == pytest.approx(-np.log(0.9), rel=1e-4)
    assert focal_loss(logits, target, 2) == pytest.approx(-0.01 * np.log(0.9), rel=1e-4)


def test_distillation_pulls_towards_the_teacher():
    logits, taught = torch.zeros(1, 2, requires_grad=True), torch.tensor([[3.0, 0]])
    distillation_loss(logits, taught).backward()
    assert logits.grad[0, 0] < 0 < logits.grad[0, 1]
    assert distillation_loss(taught + 5, taught) == pytest.approx(0, abs=1e-6)
