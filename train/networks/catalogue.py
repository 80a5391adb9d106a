"""What `edge models` lists."""

from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from engine.preprocessing.inputs import Preprocessing
from train.networks import ARCHITECTURES, TIMM, build_network
from train.networks.from_timm import COMPARISONS


def listed_architectures() -> list[str]:
    """Each of ours, then its variants with one option changed, then the papers' comparison networks."""
    names = []
    for family, network in ARCHITECTURES.items():
        changes = (f"{option}={value}" for option, values in network.OPTIONS.items() for value in list(values)[1:])
        names += [family, *(f"{family}:{change}" for change in changes)]
    return names + [f"{TIMM}:{name}" for name in COMPARISONS.values() if name]


def missing_comparisons() -> list[str]:
    return [paper_name for paper_name, name in COMPARISONS.items() if name is None]


def describe(arch: str, classes: int) -> dict[str, Any]:
    """Counted on shapes alone, so that no weight is allocated."""
    with torch.device("meta"):
        network = build_network(arch, classes).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(Preprocessing().new_batch(1).shape))
    parameters = sum(weight.numel() for weight in network.parameters())
    return {"name": arch, "parameters": parameters, "macs": counter.get_total_flops() // 2}
