"""`convert` from TFLite to ONNX, with LiteRT as the oracle."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from flatbuffers import flexbuffers
from nets import command
from tflite_models import Activation, Net, run_litert, schema
from to_onnx_cases import CASES, Fed, weights

INSTANCE_NORM, RMS_NORM = -2, -6  # Circle's codes
EPSILON = 0.1

DATA = os.environ.get("BITWRIGHT_DATA")
MODELS = sorted(Path(DATA, "models").rglob("*.tflite")) if DATA else []
CIRCLES = sorted(Path(DATA).rglob("*.circle")) if DATA else []
needs_data = pytest.mark.skipif(not DATA, reason="BITWRIGHT_DATA is not set")


def refusal(path, tmp_path):
    return command("convert", path, "-o", tmp_path / "net.onnx", code=1).stderr


def converted(path, tmp_path):
    command("convert", path, "-o", tmp_path / "net.onnx")
    model = onnx.load(tmp_path / "net.onnx")
    onnx.checker.check_model(model, full_check=True)
    return model


def run_onnx(model, inputs):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # fused int8 kernels saturate on some CPUs
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {feed.name: array for feed, array in zip(model.graph.input, inputs, strict=True)})


def assert_agrees(path, inputs, tmp_path, atol=1e-4):
    model = converted(path, tmp_path)
    for ours, theirs in zip(run_onnx(model, inputs), run_litert(path, inputs), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert theirs.size > 0
        np.testing.assert_allclose(ours.astype("d"), theirs.astype("d"), rtol=1e-4, atol=atol)
    return model


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def computed(model):
    return {name for node in all_nodes(model.graph) for name in node.output}


def save_case(case, path, output_shapes):
    net = Net()
    fed = [operand for operand in case.operands if isinstance(operand, Fed)]
    operands = [
        net.input([None if axis in x.open else size for axis, size in enumerate(x.array.shape)], x.array.dtype)
        if isinstance(x, Fed)
        else x
        for x in case.operands
    ]
    types = case.types or [fed[0].array.dtype]
    outputs = [net.tensor(shape, dtype) for shape, dtype in zip(output_shapes, types, strict=False)]
    net.node(case.op, operands, outputs, **case.options)
    net.save(path, outputs)
    return [x.array for x in fed]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_rule(case, tmp_path):
    path = tmp_path / "net.tflite"
    inputs = save_case(case, path, [[]] * 3)
    save_case(case, path, [[None] * result.ndim for result in run_litert(path, inputs)])
    assert_agrees(path, inputs, tmp_path)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(
    "features", ["", "cifg", "peephole", "projection clip", "norm", "cifg peephole projection norm"]
)
def test_lstm_agrees_and_names_its_inner_values(features, time_major, tmp_path):
    net = Net()
    cells, width = 6, 4 if "projection" in features else 6

    def per_gate(*shape, present=True, count=4):
        gates = [weights(*shape) if present else None for _ in range(count)]
        return [None, *gates[1:]] if "cifg" in features else gates

    shape = [5, 2] if time_major else [2, 5]
    operands = [
        net.input([*shape, 3]),
        *per_gate(cells, 3),
        *per_gate(cells, width),
        *per_gate(cells, present="peephole" in features, count=3),
        *per_gate(cells),
        *([weights(width, cells), weights(width)] if "projection" in features else [None, None]),
        net.tensor([2, width], name="state", variable=True),
        net.tensor([2, cells], name="cell", variable=True),
        *per_gate(cells, present="norm" in features),
    ]
    inner = ["input_gate", "forget_gate", "cell_gate", "output_gate", "hidden"]
    clip = 0.4 if "clip" in features else 0.0
    y = net.tensor([*shape, width])
    net.node(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        [y],
        intermediates=[net.tensor([0], name=name) for name in inner],
        fused_activation_function=Activation.TANH,
        time_major=time_major,
        cell_clip=clip,
        proj_clip=clip,
    )
    model = assert_agrees(net.save(tmp_path / "net.tflite", [y]), [weights(*shape, 3) * 3], tmp_path)
    assert computed(model) >= {"state", "cell", *inner["cifg" in features :]}


def scaling(net, factor, name):
    body = net.subgraph()
    return body.returns([body.op("MUL", [body.input([3]), factor], [3], name=name)])


@pytest.mark.parametrize("count", [0, 3])
def test_two_loops_can_share_their_subgraphs(count, tmp_path):
    net = Net()
    test, step = net.subgraph(), net.subgraph()
    test.returns([test.op("GREATER", [test.input([], "int32"), 0], [], "bool", name="go")])
    test.input([3])
    step.returns(
        [
            step.op("SUB", [step.input([], "int32"), 1], [], "int32"),
            step.op("MUL", [step.input([3]), 2.0], [3], name="twice"),
        ]
    )
    start, y = net.input([], "int32"), net.input([3])
    for _ in range(2):
        state = [net.tensor([], "int32"), net.tensor([3])]
        net.node("WHILE", [start, y], state, cond_subgraph_index=test.index, body_subgraph_index=step.index)
        y = state[1]
    model = assert_agrees(net.save(tmp_path / "net.tflite", [y]), [np.array(count, "int32"), weights(3)], tmp_path)
    assert computed(model) >= {"go", "twice"}


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition, tmp_path):
    net = Net()
    up, down = scaling(net, 2.0, "up"), scaling(net, -0.5, "down")
    inputs = [net.input([1], "bool"), net.input([3])]
    y = net.op("IF", inputs, [3], then_subgraph_index=up.index, else_subgraph_index=down.index)
    model = assert_agrees(net.save(tmp_path / "net.tflite", [y]), [np.array([condition]), weights(3)], tmp_path)
    assert computed(model) >= {"up", "down"}


def test_a_composite_runs_its_decomposition(tmp_path):
    net = Net()
    y = net.tensor([3])
    options = {"name": "test.twice", "composite_attributes": [0, 0, 1, 0, 0, 36, 1]}
    net.node(
        "STABLEHLO_COMPOSITE",
        [net.input([3])],
        [y],
        decomposition_subgraph_index=scaling(net, 2.0, "up").index,
        **options,
    )
    assert_agrees(net.save(tmp_path / "net.tflite", [y]), [weights(3)], tmp_path)


def test_calls_nested_past_the_limit_are_refused(tmp_path):
    net = Net()
    graphs = [net, *(net.subgraph() for _ in range(16))]
    stop = net.subgraph()
    stop.returns([stop.input([1], "bool")])
    for graph, inner in zip(graphs, [*graphs[1:], stop], strict=True):
        x = graph.input([1], "bool")
        graph.returns(
            [graph.op("IF", [x, x], [1], "bool", then_subgraph_index=inner.index, else_subgraph_index=stop.index)]
        )
    assert "nest deeper than 15" in refusal(net.save(tmp_path / "net.tflite", net.graph.outputs), tmp_path)


def test_an_op_without_a_rule_is_named(tmp_path):
    net = Net()
    y = net.op("Mystery", [net.op("RELU", [net.input([3])], [3])], [3])
    message = refusal(net.save(tmp_path / "net.tflite", [y]), tmp_path)
    assert "Mystery" in message


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_weights_behind_dequantize(dtype, tmp_path):
    net = Net()
    stored = net.constant((weights(4, 3, 3, 2) * 40).astype(dtype), scale=0.02 if dtype == "int8" else None)
    operands = [net.input([1, 5, 5, 2]), net.op("DEQUANTIZE", [stored], [4, 3, 3, 2]), weights(4)]
    y = net.op("CONV_2D", operands, [1, 5, 5, 4], stride_h=1, stride_w=1)
    assert_agrees(net.save(tmp_path / "net.tflite", [y]), [weights(1, 5, 5, 2)], tmp_path, atol=1e-3)


@pytest.mark.parametrize(("codes", "bias_codes", "step"), [("int8", "int32", 0.02), ("int16", "int64", 0.001)])
@pytest.mark.parametrize(
    ("op", "shape", "axis"), [("CONV_2D", (4, 3, 3, 4), 0), ("DEPTHWISE_CONV_2D", (1, 3, 3, 4), 3)]
)
def test_quantized_layers_agree_to_one_step(op, shape, axis, codes, bias_codes, step, tmp_path):
    net = Net()
    image = [1, 5, 5, 4]
    scales = np.array([0.001, 0.002, 0.003, 0.004])
    x, y = (net.tensor(image, codes, scale=step, zero_point=-9 if codes == "int8" else 0) for _ in range(2))
    weight = net.constant(net.random.integers(-127, 128, shape).astype("int8"), scale=scales, axis=axis)
    bias = net.constant(net.random.integers(-9000, 9000, 4).astype(bias_codes), scale=scales * step)
    net.node("QUANTIZE", [net.input(image)], [x])
    net.node(op, [x, weight, bias], [y], stride_h=1, stride_w=1, fused_activation_function=Activation.RELU)
    path = net.save(tmp_path / "net.tflite", [net.op("DEQUANTIZE", [y], image)])
    assert_agrees(path, [weights(*image)], tmp_path, atol=step * 1.01)


def random_inputs(model):
    random = np.random.default_rng(0)
    for feed in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(feed.type.tensor_type.elem_type)
        shape = [dim.dim_value or 1 for dim in feed.type.tensor_type.shape.dim]
        yield np.asarray(random.random(shape) * (1 if dtype.kind == "f" else 100), dtype)


@needs_data
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_real_models(path, tmp_path):
    model = converted(path, tmp_path)
    inputs = list(random_inputs(model))
    tensors = schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs[0].tensors
    quantized = any(tensor.type in (schema.TensorType.INT8, schema.TensorType.UINT8) for tensor in tensors)
    for ours, theirs in zip(run_onnx(model, inputs), run_litert(path, inputs), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        span = np.ptp(theirs.astype("d"))
        step = 0 if theirs.dtype.kind == "f" else 1
        # Integer kernels round in their own way, and the differences add up from layer to layer.
        np.testing.assert_allclose(ours.astype("d"), theirs, atol=max(step, span * (0.1 if quantized else 1e-4)))


@needs_data
@pytest.mark.parametrize("path", CIRCLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_real_circle_models_run(path, tmp_path):
    model = converted(path, tmp_path)
    for result, output in zip(run_onnx(model, list(random_inputs(model))), model.graph.output, strict=True):
        assert list(result.shape) == [dim.dim_value for dim in output.type.tensor_type.shape.dim]
        assert np.isfinite(result).all()


def circle_result(code, x, constants, tmp_path):
    """Runs one of Circle's norms, which LiteRT does not have. Their options start with a float, as LEAKY_RELU's do."""
    net = Net()
    y = net.op("LEAKY_RELU", [net.input(x.shape), *constants], x.shape, alpha=EPSILON)
    net.model.operatorCodes[0].builtinCode = net.model.operatorCodes[0].deprecatedBuiltinCode = code
    net.graph.operators[0].builtinOptionsType = 256 + code
    path = net.save(tmp_path / "net.circle", [y])
    path.write_bytes(path.read_bytes().replace(b"TFL3", b"CIR0", 1))
    return run_onnx(converted(path, tmp_path), [x])[0]


@pytest.mark.parametrize(("shape", "axes", "along"), [((2, 4, 5, 3), (1, 2), (3,)), ((2, 3, 5), 2, (3, 1))])
def test_instance_norm(shape, axes, along, tmp_path):
    x, gamma, beta = weights(*shape), weights(3), weights(3)
    normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)
    result = circle_result(INSTANCE_NORM, x, [gamma, beta], tmp_path)
    np.testing.assert_allclose(result, normal * gamma.reshape(along) + beta.reshape(along), atol=1e-5)


def test_rms_norm(tmp_path):
    x, gamma = weights(2, 3, 4), weights(4)
    result = circle_result(RMS_NORM, x, [gamma], tmp_path)
    np.testing.assert_allclose(result, x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gamma, atol=1e-5)


def test_the_custom_batch_matmul(tmp_path):
    net = Net()
    a, b = weights(2, 3), weights(4, 3)
    y = net.op("BatchMatMulV2", [net.input(a.shape), b], [2, 4])
    net.graph.operators[0].customOptions = list(flexbuffers.Dumps({"adj_x": False, "adj_y": True}))
    [result] = run_onnx(converted(net.save(tmp_path / "net.tflite", [y]), tmp_path), [a])
    np.testing.assert_allclose(result, a @ b.T, atol=1e-5)
