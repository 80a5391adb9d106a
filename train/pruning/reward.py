"""How good a narrowed network is, before any fine-tuning."""

from collections.abc import Sequence

import numpy as np
import torch

from calibrate.photos import batches, spread_over_classes, targets_of
from engine.bundle import Bundle
from engine.datasets import Sample
from engine.graphs.folding import Weights
from engine.graphs.structure import Structure
from engine.results import probabilities
from engine.runners.cpu import CpuRunner
from train.export import rebuild_network, take_weights
from train.fitting.hardware import Hardware

PHOTOS = 160


class Reward:
    """Top-1 accuracy on photos that the network never trained on, averaged with the probability that it gives the
    right class, so that near ties are told apart."""

    def __init__(self, bundle: Bundle, structure: Structure, held_out: Sequence[Sample]) -> None:
        self.structure, self.hardware, self.network = structure, Hardware.best(), rebuild_network(bundle)
        photos = spread_over_classes(held_out, PHOTOS)
        self.batches = list(batches(photos, bundle.preprocessing, self.hardware.inference_batch))
        self.targets = targets_of(photos, bundle.labels)

    def __call__(self, weights: Weights) -> float:
        logits = np.nan_to_num(np.concatenate(self._logits(weights)))
        chances = probabilities(logits, 1)[np.arange(len(logits)), self.targets]
        return round(float(np.mean(logits.argmax(1) == self.targets) + chances.mean()) / 2, 4)

    @torch.no_grad()
    def _logits(self, weights: Weights) -> list[np.ndarray]:
        if self.hardware.device.type == "cpu":  # where ONNX Runtime is faster than torch
            with CpuRunner(self.structure.graph_with(weights)) as runner:
                return [runner.run(batch).logits for batch in self.batches]
        network = self.hardware.place(take_weights(self.network, weights))
        # cuDNN would plan anew for each of these shapes, which takes longer than running them once.
        with torch.backends.cudnn.flags(enabled=False):
            return [network(self.hardware.tensor(batch))[0].cpu().numpy() for batch in self.batches]
