"""The architectures that `edge train --arch` takes."""

from engine.errors import TeascoutError
from train.networks.base import Classifier
from train.networks.from_timm import TimmNetwork
from train.networks.imobilenetv2 import IMobileNetV2
from train.networks.options import parse_options
from train.networks.scout import Scout
from train.networks.wavelitenet import WaveLiteNet

ARCHITECTURES: dict[str, type[Classifier]] = {"wavelitenet": WaveLiteNet, "i-mobilenetv2": IMobileNetV2, "scout": Scout}
TIMM = "timm"


def build_network(arch: str, classes: int, size: int = 224) -> Classifier:
    """With random weights. `arch` is NAME, NAME:OPTION=VALUE,... or timm:NAME."""
    family, _, rest = arch.strip().partition(":")
    if (family := family.lower()) == TIMM:
        return TimmNetwork(classes, rest.lower().removeprefix(f"{TIMM}/"), size)
    if family not in ARCHITECTURES:
        raise TeascoutError(f"no architecture is called {arch!r}; choose {', '.join(ARCHITECTURES)} or {TIMM}:NAME")
    return ARCHITECTURES[family](classes, **parse_options(rest, ARCHITECTURES[family].OPTIONS))
