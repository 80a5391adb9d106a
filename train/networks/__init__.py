"""The architectures that `edge train --arch` takes."""

from engine.errors import TeascoutError
from train.networks.wavelitenet import WaveLiteNet

ARCHITECTURES = {"wavelitenet": WaveLiteNet}


def build_network(name: str, classes: int) -> WaveLiteNet:
    """With random weights."""
    if name.lower() not in ARCHITECTURES:
        raise TeascoutError(f"no architecture is called {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name.lower()](classes)
