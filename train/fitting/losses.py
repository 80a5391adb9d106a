"""What training minimises."""

import math

import torch
from torch import Tensor
from torch.nn import functional

DISTILLING_TEMPERATURE, LIKENESS_TEMPERATURE = 2.0, 0.15
HIDDEN_DAMAGE = 0.06  # of the scenes that look healthy
FALSE_ALARM_COST = 4  # against a miss
NEVER = -1e4  # a logit that counts for nothing


def focal_loss(logits: Tensor, answers: Tensor, gamma: float) -> Tensor:
    """Cross-entropy that fades for photos that are already easy (Lin et al., 2017, arXiv:1708.02002)."""
    miss = functional.kl_div(functional.log_softmax(logits, 1), answers, reduction="none").sum(1)
    return ((1 - (-miss).exp()).clamp(min=1e-12) ** gamma * miss).mean()


def scene_loss(logits: Tensor, answers: Tensor, is_damage: Tensor, is_healthy: Tensor, gamma: float) -> Tensor:
    """The class and the status, with most effort spent on the healthy views that look worst."""
    # The cost alone would also tilt every chance towards healthy. This takes that up, so the alarm does the tilting.
    tilted = logits + is_healthy * math.log((1 + FALSE_ALARM_COST) / 2)
    labelled = with_hidden_damage(tilted, is_damage, is_healthy, HIDDEN_DAMAGE)
    costs = 1 + (FALSE_ALARM_COST - 1) * answers @ is_healthy
    return focal_loss(labelled, answers, gamma) + (costs * status_loss(labelled, answers, is_damage)).mean()


def status_loss(logits: Tensor, answers: Tensor, is_damage: Tensor) -> Tensor:
    """Each view's cross-entropy with all diseases as one. Damage holds on other farms, where its name does not."""
    damaged = (answers @ is_damage)[:, None]
    right = torch.where(damaged > 0.5, is_damage, answers) > 0
    return logits.logsumexp(1) - logits.masked_fill(~right, NEVER).logsumexp(1)


def with_hidden_damage(logits: Tensor, is_damage: Tensor, is_healthy: Tensor, hidden: float) -> Tensor:
    """The logits of a view's label, where a share of those that look healthy are of sick leaves (arXiv:1609.03683).

    Framing, blur and denoising hide some damage. A network that had to flag those views would flag clutter and shade.
    """
    damaged, healthy = (logits.masked_fill(mask == 0, NEVER).logsumexp(1, True) for mask in (is_damage, is_healthy))
    gain = torch.logaddexp(damaged, healthy + math.log(hidden)) - damaged
    return logits + is_damage * gain + is_healthy * math.log1p(-hidden)


def damage_loss(damage: Tensor, regions: Tensor) -> Tensor:
    """Teach the map that there is damage somewhere inside each region, and nowhere outside it."""
    cover = functional.adaptive_avg_pool2d(regions, (damage.shape[2], damage.shape[3])).flatten(1)
    cells, total = damage.flatten(1), torch.zeros((), device=damage.device)
    for sign, weights in ((-1, cover), (1, (cover == 0).float())):
        mass = weights.sum(1)
        level = (cells + weights.log().clamp(min=NEVER)).logsumexp(1) - mass.clamp(min=1e-6).log()
        total = total + (functional.softplus(sign * level) * (mass > 0)).mean()
    return total


def distillation_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """The distance from a teacher's softened answers (Hinton et al., 2015, arXiv:1503.02531)."""
    ours, theirs = (functional.log_softmax(side / DISTILLING_TEMPERATURE, 1) for side in (logits, taught))
    return DISTILLING_TEMPERATURE**2 * functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)


def likeness_loss(features: Tensor, taught: Tensor) -> Tensor:
    """Which views of a batch look alike, as the teacher sees it (Passalis and Tefas, 2018, arXiv:1803.10837)."""

    def likeness(pooled: Tensor) -> Tensor:
        unit = functional.normalize(pooled - pooled.mean(0), dim=1)
        return functional.log_softmax(unit @ unit.T / LIKENESS_TEMPERATURE + NEVER * torch.eye(len(unit)).to(unit), 1)

    return functional.kl_div(likeness(features), likeness(taught), reduction="batchmean", log_target=True)
