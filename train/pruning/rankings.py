"""The methods that rank all of a network's channels together, and remove the lowest."""

from collections.abc import Iterable

import numpy as np
from torch import nn

from engine.graphs.structure import STEP, Kept, Structure
from train.fitting.loading import Batch
from train.fitting.objectives import Objective
from train.pruning.budget import Budget

Scores = list[np.ndarray]  # for each group, how much each of its channels matters


def best_channels(scores: Scores, widths: np.ndarray) -> Kept:
    return [np.sort(np.argsort(-own, kind="stable")[:width]) for own, width in zip(scores, widths, strict=True)]


def cut_lowest(scores: Scores, budget: Budget) -> np.ndarray:
    """The widths after the lowest channels have gone, a step's worth at a time, until the budget is met."""
    steps = [
        (np.sort(scores[group])[::-1][width : width + STEP].mean(), -width, group)
        for group in budget.structure.prunable
        for width in range(budget.narrowest[group], budget.widest[group], STEP)
    ]
    widths = budget.widest.copy()
    for *_, group in sorted(steps):
        if budget.fits(widths):
            break
        widths[group] -= STEP
    return budget.spent(widths)


def taylor_scores(network: nn.Module, structure: Structure, objective: Objective, batches: Iterable[Batch]) -> Scores:
    """The squared first-order change in the loss if a channel were zero (Molchanov et al., 2019, arXiv:1906.10771)."""
    hardware = objective.hardware
    weights = dict(hardware.place(network).eval().named_parameters())
    readers = {layer.weight for layer in structure.layers if structure.spans(layer.weight, 1)} & set(weights)
    scores = [np.zeros(width) for width in structure.widths]
    for batch in batches:
        network.zero_grad()
        objective.loss(network(hardware.tensor(batch.inputs[objective.recipe.preprocessing])), batch).backward()
        changes = [np.zeros(width) for width in structure.widths]
        for name in sorted(readers):
            if (gradient := weights[name].grad) is not None:
                by_channel = (weights[name].detach() * gradient).transpose(0, 1).flatten(1).sum(1).cpu().numpy()
                for group, span in structure.spans(name, 1):
                    changes[group] += by_channel[span]
        scores = [total + change**2 for total, change in zip(scores, changes, strict=True)]
    return scores


def slimming_scores(structure: Structure, fallback: Scores) -> Scores:
    """The size of each channel's batch norm scales (Liu et al., 2017, arXiv:1708.06519).

    A group without a norm is ordered by `fallback`, and spread over the others' range so that it loses its share.
    """
    scales: dict[int, list[np.ndarray]] = {}
    for name in filter(None, (layer.norm_scale for layer in structure.layers)):
        for group, span in structure.spans(name, 0):
            scales.setdefault(group, []).append(np.abs(structure.weights[name][span]))
    normed = {group: np.mean(own, 0) for group, own in scales.items()}
    everything = np.concatenate([*normed.values(), [0, 1]])
    return [
        normed[group] if group in normed else np.quantile(everything, own.argsort().argsort() / len(own))
        for group, own in enumerate(fallback)
    ]
