"""Ordinary graphs that trip quantizers up."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import Job, net, normal, snr
from sketches import FORMATS, LITE, Sketch, lite_trial, onnx_trial, weights
from tflite_models import SAME, Net

import bitwright

IMAGE = [1, 5, 5, 8]
STRIDES = {"stride_w": 1, "stride_h": 1, "padding": SAME}


def conv(built, x, name, *parameters):
    parameters = parameters or [weights(8, 1, 1, 8, seed=len(name)), normal(8) / 4]
    return built.op("CONV_2D", [x, *parameters], IMAGE, name=name, **STRIDES)


def two_signatures(folder):
    """Both have a convolution with the same weights, and the second also a dense layer."""
    first = Net()
    second = first.subgraph()
    first.model.signatureDefs = []
    for built, key in [(first, "look"), (second, "decide")]:
        x = built.input(IMAGE, name=f"{key}_image")
        y = conv(built, x, f"{key}_conv", weights(8, 3, 3, 8), normal(8))
        if built is second:
            y = built.op("FULLY_CONNECTED", [y, weights(4, 200), None], [1, 4], name="decide_dense")
        built.returns([y]).graph.name = key
        ends = {"inputs": [schema.TensorMapT("image", x)], "outputs": [schema.TensorMapT("result", y)]}
        first.model.signatureDefs.append(schema.SignatureDefT(**ends, signatureKey=key, subgraphIndex=built.index))
    return lite_trial(first, first.graph.outputs, folder, "tflite", normal(16, 8, 5, 5))


@pytest.mark.parametrize(
    ("options", "dense"), [({}, "dynamic"), ({"precision": "int16"}, "w8"), ({"placement": "full"}, "w8")]
)
def test_a_further_signature_has_its_weights_quantized_and_one_warning(tmp_path, options, dense):
    trial = two_signatures(tmp_path).quantize(**options)
    precisions = [trial.nodes[name].precision for name in ("look_conv", "decide_conv", "decide_dense")]
    assert precisions == [options.get("precision", "int8"), "w8", dense]
    [warning] = [line for line in trial.report.warnings if "reached" in line]
    assert "the signature 'decide'" in warning and "a model of its own" in warning
    assert trial.said("only the first ('look')")
    image = trial.stored(trial.samples[:1])
    for key in ("look", "decide"):
        runners = (Interpreter(str(path)).get_signature_runner(key) for path in (trial.model, trial.out))
        assert snr(*(runner(image=image)["result"] for runner in runners)) > 28


def test_an_integer_target_says_what_to_do_about_a_further_signature(tmp_path):
    with pytest.raises(bitwright.Error, match=r"the signature 'decide'.*a model of its own"):
        two_signatures(tmp_path).quantize(target="litert-micro")


@pytest.mark.parametrize("format", LITE)
def test_weights_behind_a_reshape_and_a_transpose_are_found(tmp_path, format):
    built = Net()
    reshaped = built.op("RESHAPE", [weights(24, 24), [3, 3, 8, 8]], [3, 3, 8, 8])
    y = conv(built, built.input(IMAGE), "y", built.op("TRANSPOSE", [reshaped, [3, 0, 1, 2]], [8, 3, 3, 8]), normal(8))
    trial = lite_trial(built, [y], tmp_path, format, normal(16, 8, 5, 5)).quantize()
    assert [(node.name, node.precision) for node in trial.report.nodes] == [("y", "int8")]
    assert trial.snr() > 30


@pytest.mark.parametrize("format", LITE)
def test_weights_behind_dequantize_are_found(tmp_path, format):
    built = Net()
    halves = [built.op("DEQUANTIZE", [own.astype("e")], own.shape) for own in (weights(8, 1, 1, 8), normal(8))]
    trial = lite_trial(built, [conv(built, built.input(IMAGE), "y", *halves)], tmp_path, format, normal(16, 8, 5, 5))
    [(operands, _, _)] = trial.quantize().operators("CONV_2D")
    assert [own.type for own in operands] == [schema.TensorType.INT8] * 2 + [schema.TensorType.INT32]
    assert trial.snr() > 30


@pytest.mark.parametrize("precision", ["int8", "w8"])
@pytest.mark.parametrize("format", ["onnx", *LITE])
def test_weights_that_depend_on_the_input_are_left_alone(tmp_path, format, precision):
    sketch = Sketch(format, [1, 8, 3, 3])
    a = sketch.conv("x", weights(8, 8, 1, 1), name="fixed")
    trial = sketch.trial(tmp_path, sketch.conv(a, sketch.unary("Tanh", "x"), name="computed"))
    trial.quantize(precision=precision)
    assert (trial.nodes["fixed"].precision, trial.nodes["computed"].precision) == (precision, "float")
    assert "weight" in trial.nodes["computed"].reason
    assert trial.snr() > 25


@pytest.mark.parametrize("format", FORMATS)
def test_layers_with_and_without_a_bias_shrink_the_file(tmp_path, format):
    sketch = Sketch(format, [1, 32, 5, 5])
    both = sketch.join("x", sketch.unary("Tanh", "x"))
    a, b = sketch.conv(both, weights(32, 64, 3, 3), normal(32)), sketch.conv(both, weights(32, 64, 3, 3, seed=2))
    if format in LITE:
        b = sketch.binary("Add", sketch.binary("Mul", b, 1 + normal(1, 32, 1, 1) / 9), normal(1, 32, 1, 1))
    else:
        inputs = [b, *map(sketch.constant, [1 + normal(32) / 9, normal(32), normal(32), np.ones(32)])]
        b = sketch.node("norm", [1, 32, 5, 5], inputs, ("BatchNormalization", {}), ("ADD_N", {}), ("BatchNorm", {}))
    trial = sketch.trial(tmp_path, sketch.binary("Add", a, b)).quantize()
    assert trial.report.size_after == trial.out.stat().st_size < 0.3 * trial.report.size_before
    assert trial.snr() > 28


@pytest.mark.parametrize("at_the_end", [True, False])
@pytest.mark.parametrize("format", LITE)
def test_a_custom_op_is_copied_and_what_precedes_it_is_quantized(tmp_path, format, at_the_end):
    built = Net()
    y = built.op("Strange", [conv(built, built.input(IMAGE), "before")], IMAGE, name="strange")
    built.graph.operators[-1].customOptions = list(b"\x00opaque\xff")
    trial = lite_trial(built, [y if at_the_end else conv(built, y, "after")], tmp_path, format, normal(16, 8, 5, 5))
    [([source], _, custom)] = trial.quantize().operators("CUSTOM")
    assert bytes(custom.customOptions) == b"\x00opaque\xff" and source.type == schema.TensorType.FLOAT32
    assert trial.nodes["before"].precision == "int8"
    assert at_the_end or trial.nodes["after"].reason
    assert trial.said("Strange")


def test_a_state_is_carried_through_28_steps_in_onnx(tmp_path):
    text = """(float[1,5] x) => (float[1,5] y) {
        y = Loop(steps, , x) <body = step (int64 i, bool go, float[1,5] h) => (bool more, float[1,5] next) {
            more = Identity(go) [inner] a = MatMul(h, w) b = Add(a, x) next = Tanh(b) }> }"""
    trial = onnx_trial(net(text, w=weights(5, 5) / 2, steps=np.int64(28)), tmp_path, normal(16, 5)).quantize()
    assert trial.nodes["inner"].precision == "int8"
    assert trial.snr() > 30


@pytest.mark.parametrize("options", [{}, {"precision": "int16"}, {"placement": "full"}])
@pytest.mark.parametrize("format", LITE)
def test_a_state_is_carried_through_28_steps_in_tflite(tmp_path, format, options):
    main = Net()
    condition, body = main.subgraph(), main.subgraph()
    count, _ = condition.input([], "int32"), condition.input([1, 5])
    condition.returns([condition.op("LESS", [count, 28], [], "bool")])
    count, state = body.input([], "int32"), body.input([1, 5])
    mixed = body.op("FULLY_CONNECTED", [state, weights(5, 5) / 2, normal(5)], [1, 5], name="inner")
    body.returns([body.op("ADD", [count, 1], [], "int32"), body.op("TANH", [mixed], [1, 5])])
    ends = [main.tensor([], "int32"), main.tensor([1, 5])]
    subgraphs = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    main.node("WHILE", [0, main.input([1, 5])], ends, **subgraphs)
    trial = lite_trial(main, ends[1:], tmp_path, format, normal(16, 5)).quantize(**options)
    assert trial.nodes["inner"].precision == options.get("precision", "int8")
    assert trial.report.outputs[0].snr_db > 25


def test_weights_behind_constant_expressions_are_found(tmp_path):
    text = """(float[1,2,3,3] x) => (float[1,2,3,3] y) {
        w = Cast<to=1>(half) c = Constant<value=float[2] {0.5, -1}>() b = Identity(c) [conv] y = Conv(x, w, b) }"""
    job = Job(tmp_path, net(text, half=normal(2, 2, 1, 1).astype("e"))).quantize()
    assert [job.operand("conv", index)[0].dtype for index in (1, 2)] == [np.int8, np.int32]
    assert job.snr() > 30


def test_an_unknown_op_is_copied_and_what_precedes_it_is_quantized(tmp_path):
    text = """(float[1,8,5,5] x) => (float[1,8,5,5] y) {
        [before] a = Conv(x, w1) [strange] b = custom.Strange<options="opaque">(a) [after] y = Conv(b, w2) }"""
    model = net(text, w1=(8, 8, 1, 1), w2=(8, 8, 1, 1))
    job = Job(tmp_path, model).quantize()
    assert job.node("strange").attribute == model.graph.node[1].attribute
    assert [job.nodes[name]["precision"] for name in ("before", "strange", "after")] == ["int8", "float", "float"]
    assert job.nodes["after"]["reason"] and job.report["warnings"]


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_is_written_where_the_inputs_lie(tmp_path, format, monkeypatch):
    sketch, folder = Sketch(format, [1, 256]), tmp_path / "inputs"
    folder.mkdir()
    trial = sketch.trial(folder, sketch.dense("x", weights(256, 256)))
    monkeypatch.chdir(folder)

    def state():
        return folder.stat().st_mtime_ns, {path: path.read_bytes() for path in folder.iterdir()}

    before, results = state(), []
    for _ in range(2):
        bitwright.quantize(trial.model, trial.samples).save(tmp_path / trial.out.name)
        results.append((tmp_path / trial.out.name).read_bytes())
    assert state() == before
    assert results[0] == results[1]
