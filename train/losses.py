"""What training minimises."""

import math

from torch import Tensor
from torch.nn import functional

DISTILLING_TEMPERATURE = 2.0


def focal_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """Cross-entropy that fades for photos that are already easy (Lin et al., 2017, arXiv:1708.02002)."""
    cross_entropy = functional.cross_entropy(logits, targets, reduction="none")
    return ((1 - (-cross_entropy).exp()) ** gamma * cross_entropy).mean()


def damage_loss(damage: Tensor, damaged: Tensor) -> Tensor:
    """Teach the map from photo labels alone: a sick photo has damage somewhere, any other has it nowhere."""
    cells = damage.flatten(1)
    return functional.binary_cross_entropy_with_logits(cells.logsumexp(1) - math.log(cells.shape[1]), damaged)


def distillation_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """The distance from a teacher's softened answers (Hinton et al., 2015, arXiv:1503.02531)."""
    ours, theirs = (functional.log_softmax(side / DISTILLING_TEMPERATURE, 1) for side in (logits, taught))
    return DISTILLING_TEMPERATURE**2 * functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)
