"""Any of timm's classifiers, given our input and our three outputs."""

import difflib
import math
from typing import Any

import timm
import torch
from torch import Tensor

from engine.errors import TeascoutError
from train.networks.base import Classifier, normalised_rgb

# The papers' comparison networks. timm has none of those without a name here.
COMPARISONS = {
    "MobileNetV1": "mobilenetv1_100",
    "MobileNetV2": "mobilenetv2_100.ra_in1k",
    "MobileNetV3": "mobilenetv3_large_100.ra_in1k",
    "EfficientNet-B0": "efficientnet_b0.ra_in1k",
    "FasterNet-T0": "fasternet_t0",
    "GhostNet": "ghostnet_100",
    "RepVGG-A0": "repvgg_a0",
    "ResNet18": "resnet18.a1_in1k",
    "VGG16": "vgg16",
    "GoogLeNet": None,
    "ShuffleNetV2": None,
    "improved AlexNet": None,
    "LeafNet": None,
    "LMA-CNNs": None,
    "MCA-MobileNet": None,
    "SE-DenseNet-FL": None,
}


class TimmNetwork(Classifier):
    def __init__(self, classes: int, name: str, size: int) -> None:
        super().__init__()
        self.name = name
        config = _config(name)
        self.settings: dict[str, Any] = {"num_classes": 0, "exportable": True} | (
            {"img_size": size} if config.fixed_input_size else {}
        )
        self.rgb = normalised_rgb(config.mean, config.std)
        try:
            self.body: Any = timm.create_model(name, **self.settings)
            with torch.no_grad():
                features, last_map = self.eval().encode(torch.zeros(1, 3, size, size))
        except (AssertionError, RuntimeError, TypeError) as error:
            cause = " ".join(str(error).split())
            raise TeascoutError(f"timm's {name} cannot take {size} px views ({cause}); choose another") from error
        self.add_heads(features.shape[1], last_map.shape[1], classes)
        self.train()

    def encode(self, image: Tensor) -> tuple[Tensor, Tensor]:
        last_map = self.body.forward_features(self.rgb(image))
        features = self.body.forward_head(last_map).flatten(1)
        if last_map.ndim == 3:  # a transformer's tokens, of which the last are the patches
            side = math.isqrt(int(last_map.shape[1]) - getattr(self.body, "num_prefix_tokens", 0))
            return features, last_map[:, -side * side :].transpose(1, 2).reshape(-1, int(last_map.shape[2]), side, side)
        channels_last = last_map.shape[1] != self.body.num_features == last_map.shape[3]
        return features, last_map.permute(0, 3, 1, 2) if channels_last else last_map

    def load_imagenet(self) -> None:
        if not _config(self.name).has_weights:
            raise TeascoutError(f"timm has no trained weights for {self.name}; pass --no-pretrained")
        self.body = timm.create_model(self.name, pretrained=True, **self.settings)


def _config(name: str) -> Any:
    known = timm.list_models()
    if name.partition(".")[0] not in known:
        near = difflib.get_close_matches(name, known)
        raise TeascoutError(f"timm has no model called {name!r}" + f"; try {', '.join(near)}" * bool(near))
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise TeascoutError(f"timm has no weights called {name!r}; choose from {', '.join(tagged)}") from None
