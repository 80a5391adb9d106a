import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from engine.diagnoser import Diagnoser
from engine.graphs.precision import derive_graph, float_graph
from engine.graphs.rules import broken_rules
from engine.runners.reference import extreme_views
from engine.runtime.precisions import Precision


@pytest.fixture(scope="module", params=["detector", "classifier"])
def network(request, starter):
    return starter.networks[request.param]


@pytest.fixture(scope="module")
def graphs(network):
    return {precision: derive_graph(network, precision).SerializeToString() for precision in Precision}


@pytest.fixture(scope="module")
def quantised(starter):
    return derive_graph(starter.classifier, Precision.INT8).SerializeToString()


def true_half(network):
    """The FP16 graph with every result really rounded to float16.

    On a CPU, ONNX Runtime runs such a graph in float32 from end to end, which would hide an overflow.
    """
    model = onnx.shape_inference.infer_shapes(derive_graph(network, Precision.FP16))
    halves = {value.name for value in model.graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    tensors = [
        *model.graph.initializer,
        *(node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"),
    ]
    for tensor in (tensor for tensor in tensors if tensor.data_type == TensorProto.FLOAT16):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type == "Cast":
            node.attribute[0].i = TensorProto.FLOAT
        if (name := node.output[0]) in halves:
            node.output[0] = f"{name}/exact"
            nodes.append(helper.make_node("Cast", node.output[:1], [f"{name}/half"], to=TensorProto.FLOAT16))
            nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    graph = helper.make_graph(nodes, "half", model.graph.input, model.graph.output, model.graph.initializer)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    rounded = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    session = onnxruntime.InferenceSession(rounded.SerializeToString(), options)
    names = [output.name for output in graph.output]
    return lambda batch, *_: dict(zip(names, session.run(names, {"image": batch}), strict=True))


def test_every_graph_follows_tensorrts_rules(graphs):
    for model in map(onnx.load_from_string, graphs.values()):
        assert list(broken_rules(model)) == []


def test_only_the_calibrated_layers_are_quantised(network, graphs):
    nodes = onnx.load_from_string(graphs[Precision.INT8]).graph.node
    rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    readers = {node.name: len(rounded & set(node.input)) for node in nodes if rounded & set(node.input)}
    assert readers == dict.fromkeys(network.int8_ranges, 2)


def test_half_precision_does_not_overflow_on_extreme_frames(network):
    run, batch = true_half(network), network.preprocessing.batch_of(extreme_views(network.preprocessing))
    assert all(np.isfinite(output).all() for output in run(batch).values())
    assert not all(np.isfinite(output).all() for output in run(batch[-2:] * 1000).values()), "the rounding is not real"


def test_half_precision_gives_the_same_verdicts(starter, diagnoser, data):
    paths = [*sorted(data.glob("bush/val/*/*.jpg"))[::16], *sorted(data.glob("canopy/val/*.jpg"))[::16]]
    with Diagnoser(starter, "cpu") as rounded:
        for role, network in starter.networks.items():
            rounded.runners[role].run = true_half(network)
        exact, half = ([one.diagnose_file(path) for path in paths] for one in (diagnoser, rounded))
    same = [
        (a.status, a.label, len(a.spots)) == (b.status, b.label, len(b.spots)) for a, b in zip(exact, half, strict=True)
    ]
    assert np.mean(same) >= 0.9
    assert len(paths) > 20


def activation(model):
    return next(node for node in model.graph.node if node.op_type in ("Relu", "HardSwish", "Sigmoid"))


def set_constant(model, name, values):
    next(tensor for tensor in model.graph.initializer if tensor.name == name).CopyFrom(
        numpy_helper.from_array(values, name)
    )


def activation_quantiser(model):
    weights = {tensor.name for tensor in model.graph.initializer}
    return next(node for node in model.graph.node if node.op_type == "QuantizeLinear" and node.input[0] not in weights)


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda model: setattr(model.opset_import[0], "version", 16), "opset 16"),
        (lambda model: setattr(activation(model), "op_type", "Softsign"), "not a supported operator"),
        (
            lambda model: activation(model).MergeFrom(onnx.helper.make_node("MaxPool", [], ["i"], kernel_shape=[1, 1])),
            "indices output",
        ),
        (lambda model: setattr(model.graph.input[0].type.tensor_type.shape.dim[1], "dim_param", "c"), "free number"),
        (lambda model: model.graph.initializer.append(numpy_helper.from_array(np.zeros(1), "wide")), "DOUBLE"),
        (lambda model: set_constant(model, activation_quantiser(model).input[2], np.array(3, "i1")), "zero point"),
        (lambda model: set_constant(model, activation_quantiser(model).input[2], np.array(0, "u1")), "UINT8"),
        (lambda model: set_constant(model, activation_quantiser(model).input[1], np.array(0, "f4")), "positive scale"),
        (lambda model: set_constant(model, activation_quantiser(model).input[1], np.ones(3, "f4")), "than one scale"),
        (lambda model: model.graph.node.pop(0), "not valid ONNX"),
    ],
)
def test_each_rule_is_enforced(quantised, spoil, rule):
    model = onnx.load_from_string(quantised)
    spoil(model)
    assert rule in " ".join(broken_rules(model))


def test_the_stored_graph_is_not_given_to_tensorrt_as_it_is(network):
    assert "weights that are computed" in next(broken_rules(onnx.load_from_string(network.graph)))
    model = float_graph(network.graph)
    layers = [node for node in model.graph.node if node.op_type == "Conv"]
    model.graph.node.append(onnx.helper.make_node("Conv", layers[0].input, ["again"]))
    assert "shared by 2 layers" in " ".join(broken_rules(model))
