"""Samsung ONE's rules of quantization, on small models."""

import json

import numpy as np
import pytest
from circle_files import Circle, save_circle, save_samples
from nets import command, normal
from tflite_models import VALID, Activation, Net

ROW = [1, 8]
INT16 = ["--quantized_dtype", "int16", "--granularity", "channel"]


@pytest.fixture
def net():
    return Net()


@pytest.fixture
def x(net):
    return net.input(ROW, name="x")


@pytest.fixture
def quantize(net, tmp_path):
    """Gives the quantized model, or with `code` the message."""

    def run(outputs, *flags, samples=None, layers=None, code=0):
        model = save_circle(net, tmp_path / "net.circle", outputs)
        data = save_samples(tmp_path / f"data{len(list(tmp_path.iterdir()))}", *(samples or [normal(8, 8)]))
        if layers:
            (tmp_path / "q.json").write_text(json.dumps({"layers": layers}))
            flags = (*flags, "--quant_config", tmp_path / "q.json")
        done = command("one-quantize", "-i", model, "-o", tmp_path / "out", *data, *flags, code=code)
        return done.stderr if code else Circle(tmp_path / "out")

    return run


def dense(net, x, name, **options):
    operands = [x, net.weights(8, 8, name=name + "_w"), net.weights(8, name=name + "_b")]
    return net.op("FULLY_CONNECTED", operands, ROW, name=name, **options)


def wide(**names):
    return {"dtype": "int16", "granularity": "channel", **names}


@pytest.mark.parametrize(
    ("op", "options", "narrow", "scale16"),
    [
        ("LOGISTIC", {}, (1 / 256, 0), 1 / 32768),
        ("TANH", {}, (2 / 256, 128), 1 / 32768),
        ("SOFTMAX", {"beta": 1.0}, (1 / 255, 0), 1 / 32767),
    ],
)
def test_fixed_scales(net, x, quantize, op, options, narrow, scale16):
    y = net.op(op, [x], ROW, name="y", **options)
    assert quantize([y])["y"].grid == ("uint8", [np.float32(narrow[0])], [narrow[1]])
    assert quantize([y], *INT16)["y"].grid == ("int16", [np.float32(scale16)], [0])
    assert quantize([y], layers=[wide(name="y")])["y_Quantize"].grid == ("uint8", [np.float32(narrow[0])], [narrow[1]])


def test_a_fused_tanh_has_tanhs_scale(net, x, quantize):
    y = dense(net, x, "y", fused_activation_function=Activation.TANH)
    assert quantize([y])["y"].grid == ("uint8", [2 / 256], [128])


def test_floor_has_an_integer_scale_and_a_zero_point_to_match(net, x, quantize):
    y = net.op("FLOOR", [x], ROW, name="y")
    assert quantize([y], samples=[np.linspace(-2.5, 4, 8, dtype="f")[None]])["y"].grid == ("uint8", [1], [3])


def test_a_concatenation_hands_its_scale_back_to_inputs_that_only_it_reads(net, x, quantize):
    a, b = dense(net, x, "a"), net.op("RELU", [x], ROW, name="b")
    moved = net.op("RESHAPE", [a, ROW], ROW, name="moved")
    y = net.op("CONCATENATION", [moved, b, net.weights(1, 8, name="c")], [1, 24], name="y", axis=1)
    model = quantize([y, net.op("NEG", [b], ROW)])
    assert model["a"].grid == model["moved"].grid == model["c"].grid == model["y"].grid != model["b"].grid
    assert "QUANTIZE" not in model.ops


def test_a_concatenation_with_an_activation_hands_nothing_back(net, x, quantize):
    y = net.op("CONCATENATION", [x, x], [1, 16], name="y", axis=1, fused_activation_function=Activation.RELU)
    model = quantize([y])
    assert model["x"].zero_point != model["y"].zero_point == [0]


def test_an_input_that_cannot_keep_a_concatenations_scale_is_converted(net, x, quantize):
    moved = net.op("RESHAPE", [net.op("LOGISTIC", [x], ROW), ROW], ROW, name="moved")
    model = quantize([net.op("CONCATENATION", [moved, dense(net, x, "a")], [1, 16], name="y", axis=1)])
    assert model["moved"].scale == [1 / 256]
    assert [tensor.grid for tensor in model.operands("CONCATENATION")] == [model["y"].grid] * 3


def test_a_split_hands_its_scale_on(net, x, quantize):
    parts = [net.tensor([1, 4], name=name) for name in "ab"]
    net.node("SPLIT", [1, x], parts, num_splits=2)
    model = quantize(parts)
    assert model["a"].grid == model["b"].grid == model["x"].grid


def test_a_max_pool_takes_its_inputs_scale_only_in_tf_style(net, quantize):
    window = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2, "padding": VALID}
    y = net.op("MAX_POOL_2D", [net.input([1, 2, 4, 1], name="x")], [1, 1, 2, 1], name="y", **window)
    own, shared = quantize([y]), quantize([y], "--TF-style_maxpool")
    assert own["y"].grid != own["x"].grid == shared["x"].grid == shared["y"].grid


def test_padding_with_the_lowest_float_keeps_the_inputs_scale(net, x, quantize):
    filler = net.constant(np.finfo("f").min, name="filler")
    model = quantize([net.op("PADV2", [x, [[0, 0], [1, 1]], filler], [1, 10], name="y")])
    assert model["y"].grid == model["x"].grid == model["filler"].grid
    assert model["y"].scale[0] < 1 and model["filler"].weights == 0


def test_neighbours_of_one_type_share_their_conversions(net, x, quantize):
    y = dense(net, dense(net, dense(net, dense(net, x, "a"), "b"), "c"), "y")
    model = quantize([y], layers=[wide(names=["b", "c"])])
    assert [out.name for _, _, (out,) in model.nodes] == ["a", "a_Quantize", "b", "c", "c_Quantize", "y"]
    assert [model[name].dtype for name in ["a_w", "a_b", "b_w", "b_b"]] == ["uint8", "int32", "int16", "int64"]
    assert (len(model["a_w"].scale), len(model["b_w"].scale)) == (1, 8)


def test_a_shared_weight_is_quantized_for_each_layer(net, x, quantize):
    weight = net.weights(8, 8)
    a, b = (net.op("FULLY_CONNECTED", [x, weight, None], ROW, name=name) for name in "ab")
    model = quantize([a, b], layers=[wide(name="b")])
    assert [inputs[1].dtype for op, inputs, _ in model.nodes if op == "FULLY_CONNECTED"] == ["uint8", "int16"]


def test_the_alternate_that_fits_replaces_the_layers(net, x, quantize):
    y = dense(net, dense(net, x, "a"), "y")
    model = quantize([y], layers=[wide(name="gone", alternate={"old": ["y", "gone"], "new": ["a"]})])
    assert (model["a"].dtype, model["y"].dtype) == ("int16", "uint8")


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([wide(name="yy")], "no layer 'yy'"),
        ([wide(names=["y", "y"])], "twice"),
        ([wide(name="y", granularity="layer")], "int16 needs the granularity channel"),
        ([{"name": "y", "dtype": "int16"}], "granularity"),
        ([wide(name="y", alternate={"same": ["y"]})], "exactly one"),
    ],
)
def test_a_bad_configuration_is_refused(net, x, quantize, layers, words):
    assert words in quantize([dense(net, x, "y")], layers=layers, code=255)


def test_input_and_output_types(net, x, quantize):
    y = dense(net, x, "y")
    outputs = [y, net.op("ARG_MAX", [y, 1], [1], "int32", output_type=2)]
    model = quantize(outputs, "--input_type", "float32", "--output_type", "FLOAT32")
    assert [tensor.dtype for tensor in model.inputs + model.outputs] == ["float32", "float32", "int32"]
    assert (model.inputs[0].name, model.outputs[0].name, model["y"].dtype) == ("x", "y_Dequantize", "uint8")

    model = quantize(outputs, "--input_type", "int16", "--output_type", "int16,int32", "--save_min_max")
    assert model.ops.count("QUANTIZE") == 2
    for end, name in [(model.inputs[0], "x"), (model.outputs[0], "y")]:
        assert end.scale == pytest.approx([max(-model[name].min[0], model[name].max[0]) / 32767])

    assert "cannot become uint8" in quantize(outputs, "--output_type", "uint8,uint8", code=255)
    assert "cannot become bool" in quantize(outputs, "--input_type", "bool", code=255)
    assert "has 1 input" in quantize(outputs, "--input_type", "uint8,uint8", code=255)


def test_a_computed_filter_fails_the_pre_check(net, x, quantize):
    assert "'x' must be a constant" in quantize([net.op("FULLY_CONNECTED", [x, x, None], [1, 1])], code=255)


def test_an_op_without_a_rule_is_refused(net, x, quantize):
    assert "Mystery" in quantize([net.op("Mystery", [x], ROW)], code=255)


def test_a_bias_that_does_not_fit_saturates_aloud(net, x, quantize, tmp_path):
    y = net.op("FULLY_CONNECTED", [x, net.weights(1, 8), net.constant([1e9], name="b")], [1, 1])
    assert quantize([y])["b"].weights == 2**31 - 1
    assert "'b' does not fit int32" in (tmp_path / "out.log").read_text()


def test_a_loop_is_recorded_in_every_turn_and_keeps_one_scale(net, x, quantize, tmp_path):
    condition, body = net.subgraph(), net.subgraph()
    turn, _ = condition.input([], "int32"), condition.input(ROW)
    condition.returns([condition.op("LESS", [turn, 3], [], "bool")])
    turn, carried = body.input([], "int32"), body.input(ROW)
    body.returns([body.op("ADD", [turn, 1], [], "int32"), body.op("ADD", [carried, carried], ROW, name="twice")])
    results = [net.tensor([], "int32"), net.tensor(ROW, name="y")]
    net.node("WHILE", [0, x], results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)

    model = quantize([results[1]], "--save_min_max", samples=[np.linspace(1, 2, 8, dtype="f")[None]])
    test, step = Circle(tmp_path / "out", 1), Circle(tmp_path / "out", 2)
    assert (step["twice"].min, step["twice"].max) == ([2], [16])
    for tensor in [model["x"], model["y"], test.inputs[1], step.inputs[1], step.outputs[1]]:
        assert tensor.grid == ("uint8", [np.float32(16 / 255)], [0])


def test_a_branch_needs_a_sample_that_takes_it(net, x, quantize, tmp_path):
    branches = [net.subgraph(), net.subgraph()]
    for branch, op in zip(branches, ["RELU", "NEG"], strict=True):
        branch.returns([branch.op("ABS", [branch.op(op, [branch.input(ROW)], ROW, name=op)], ROW)])
    y = net.op("IF", [net.input([1], "bool"), x], ROW, name="y", then_subgraph_index=1, else_subgraph_index=2)
    rows = np.float32([[1] * 8, [5] * 8])

    assert "'NEG' has no recorded range" in quantize([y], samples=[rows, np.bool_([1, 1])], code=255)
    model = quantize([y], "--save_min_max", samples=[rows, np.bool_([1, 0])])
    then, otherwise = Circle(tmp_path / "out", 1), Circle(tmp_path / "out", 2)
    assert (then["RELU"].max, otherwise["NEG"].max) == ([1], [-5])
    assert then.outputs[0].grid == otherwise.outputs[0].grid == model["y"].grid
