import numpy as np
import onnx
import pytest
import torch

from engine.errors import TeascoutError
from engine.runtime.arrays import unpack_arrays
from train.export import export_network, rebuild_network


@pytest.mark.parametrize(("role", "output"), [("detector", "maps"), ("classifier", "logits")])
def test_a_bundle_rebuilds_the_networks_that_it_came_from(starter, role, output):
    stored = starter.networks[role]
    network, reference = rebuild_network(stored), unpack_arrays(stored.reference)
    with torch.no_grad():
        first = network(torch.from_numpy(stored.preprocessing.batch_of(list(reference["views"]))))[0]
    np.testing.assert_allclose(first, reference[output], atol=2e-3)
    again, kept = map(onnx.load_from_string, (export_network(network, stored.preprocessing), stored.graph))
    assert list(again.graph.initializer) == list(kept.graph.initializer)


def test_weights_are_stored_in_half_precision(starter):
    weights = rebuild_network(starter.classifier).parameters()
    assert len(starter.classifier.graph) < 2.5 * sum(weight.numel() for weight in weights)


def test_a_graph_that_differs_from_torch_is_refused(starter):
    network = rebuild_network(starter.classifier)
    network.classifier.register_forward_hook(lambda _, __, logits: logits if torch.jit.is_tracing() else logits + 1)
    with pytest.raises(TeascoutError, match="logits differ from torch"):
        export_network(network, starter.classifier.preprocessing)
