"""How good a narrowed network is, before any fine-tuning."""

import numpy as np
import torch

from engine.bundle import Network
from engine.graphs.folding import Weights
from engine.graphs.structure import Structure
from engine.runners.cpu import CpuRunner
from train.export import rebuild_network, take_weights
from train.fitting.objectives import Objective, stacked

VIEWS = 160


class Reward:
    """The objective's own, on views that the network never trained on."""

    def __init__(self, network: Network, structure: Structure, objective: Objective) -> None:
        self.structure, self.objective, self.network = structure, objective, rebuild_network(network)
        held_out = list(objective.held_out(VIEWS))
        self.batches = [batch.inputs[objective.recipe.preprocessing].numpy() for batch in held_out]
        self.targets = stacked([batch.targets for batch in held_out])

    def __call__(self, weights: Weights) -> float:
        outputs = np.nan_to_num(np.concatenate(self._first_outputs(weights)))
        return round(self.objective.scores(outputs, self.targets)["reward"], 4)

    @torch.no_grad()
    def _first_outputs(self, weights: Weights) -> list[np.ndarray]:
        if (hardware := self.objective.hardware).device.type == "cpu":  # where ONNX Runtime is faster than torch
            with CpuRunner(self.structure.graph_with(weights)) as runner:
                return [next(iter(runner.run(batch).values())) for batch in self.batches]
        network = hardware.place(take_weights(self.network, weights))
        # cuDNN would plan anew for each of these shapes, which takes longer than running them once.
        with torch.backends.cudnn.flags(enabled=False):
            return [network(hardware.tensor(batch))[0].cpu().numpy() for batch in self.batches]
