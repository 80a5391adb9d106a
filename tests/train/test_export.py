import numpy as np
import onnx
import pytest
import torch

from engine.bundle.archive import unpack_arrays
from engine.errors import TeascoutError
from train.export import export_network, rebuild_network


def test_a_bundle_rebuilds_the_network_that_it_came_from(starter):
    network, reference = rebuild_network(starter), unpack_arrays(starter.reference)
    with torch.no_grad():
        logits = network(torch.from_numpy(starter.preprocessing.batch_of(list(reference["views"]))))[0]
    np.testing.assert_allclose(logits, reference["logits"], atol=2e-3)
    again, stored = (
        onnx.load_from_string(graph) for graph in (export_network(network, starter.preprocessing), starter.network)
    )
    assert list(again.graph.initializer) == list(stored.graph.initializer)


def test_weights_are_stored_in_half_precision(starter):
    assert len(starter.network) < 2.4 * sum(weight.numel() for weight in rebuild_network(starter).parameters())


def test_a_graph_that_differs_from_torch_is_refused(starter):
    network = rebuild_network(starter)
    network.classifier.register_forward_hook(lambda _, __, logits: logits if torch.jit.is_tracing() else logits + 1)
    with pytest.raises(TeascoutError, match="logits differ from torch"):
        export_network(network, starter.preprocessing)
