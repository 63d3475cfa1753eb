"""Each kind of rule in a target file, and the targets edgetpu and onnxruntime-web, which only the verifier judges."""

import json
import re

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import Job, command, net, normal, residual_net
from npu_nets import assert_refused, classifier, for_any_cpu, one_op, quantized, strides
from tflite_models import Activation, Net

import bitwright

IMAGE = [1, 8, 8, 4]
CONVOLUTION = one_op("CONV_2D", IMAGE, ["x", (4, 3, 5, 4), (4,)], IMAGE, **strides(1))


def target_file(folder, extends, **keys):
    path = folder / "board.json"
    path.write_text(json.dumps({"version": 1, "extends": extends, **keys}))
    return path


@pytest.mark.parametrize(
    ("measure", "enough", "too_little", "rule"),
    [
        ("rank", 4, 3, "its rank is 4, and the target takes at most 3"),
        ("rank", [2, 4], [2, 3], "its rank is 4, and the target takes only 2, 3"),
        ("size", 8, 7, "its longest axis is 8"),
        ("rows", 64, 63, "its number of rows is 64"),
        ("kernel", 5, 3, "its kernel size is 5"),
        ("version", 3, 2, "its op version is 3"),
    ],
)
def test_a_measure_is_held_to_its_bound(tmp_path, measure, enough, too_little, rule):
    model, samples = CONVOLUTION(tmp_path / "net.tflite")
    quantized(model, samples, target_file(tmp_path, "litert-micro", limits={"CONV_*": {measure: enough}}))
    target = target_file(tmp_path, "litert-micro", limits={"CONV_*": {measure: too_little}})
    assert_refused(model, samples, target, f"CONV_2D 'it': {rule}")


def test_a_refusal_comes_before_calibration_and_writes_nothing(tmp_path):
    model, samples = CONVOLUTION(tmp_path / "net.tflite")
    np.save(tmp_path / "x.npy", samples)
    target = target_file(tmp_path, "litert", limits={"*": {"kernel": 3, "advice": "split the kernel"}})
    before = set(tmp_path.iterdir())

    for data in [["--data", tmp_path / "x.npy"], []]:
        said = command("quantize", model, *data, "--target", target, "-o", tmp_path / "out.tflite", code=1).stderr
        assert "cannot meet the rules of the target board: CONV_2D 'it'" in said
        assert "(split the kernel)" in said and "--outputs" in said
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"limits": []}, "'limits' must be an object"),
        ({"limits": {"ADD": {"rnak": 4}}}, "did you mean 'rank'"),
        ({"limits": {"ADD": {"rank": "four"}}}, "'rank' of the limits of 'ADD' cannot be"),
        ({"limits": {"ADD": {"rank": []}}}, "give the highest value"),
        ({"limits": {"ADD:padding": {}}}, "selects no op"),
        ({"limits": {"ADD": {"inputs": {"axes": 1}}}}, "not the index of an input"),
        ({"open_batch": "yes"}, "refused, fixed, accepted"),
        ({"max_bytes": -1}, "cannot be negative"),
        ({"mask_value": 100}, "must be a negative number"),
        ({"ops": {"ADD": {"data_inputs": [-1]}}}, "must be 1 or more"),
        ({"ops": {"ADD": {"bias_input": 2}}}, "needs the data_inputs"),
    ],
)
def test_a_mistake_in_a_target_is_named(tmp_path, keys, said):
    with pytest.raises(bitwright.Error, match=said):
        bitwright.target_json(str(target_file(tmp_path, "litert", **keys)))


def test_the_microcontrollers():
    marked = [
        own.name for own in bitwright.targets() if json.loads(bitwright.target_json(own.name)).get("microcontroller")
    ]
    assert marked == ["ethos-u", "litert-micro"]


def test_an_edgetpu_file_has_fixed_shapes_and_old_ops(tmp_path):
    model, samples = classifier(tmp_path / "net.tflite")
    out = quantized(model, samples, "edgetpu", input_type="uint8", effort="default")

    stored = schema.ModelT.InitFromPackedBuf(out.read_bytes())
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    assert {names[code.builtinCode]: code.version for code in stored.operatorCodes} == {
        **{"QUANTIZE": 1, "CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "ADD": 2},
        **{"MEAN": 2, "RESHAPE": 1, "FULLY_CONNECTED": 4, "SOFTMAX": 2},
    }
    for tensor in stored.subgraphs[0].tensors:
        assert tensor.type != schema.TensorType.FLOAT32
        assert tensor.shapeSignature is None or min(tensor.shapeSignature) > 0
    assert bitwright.compare(model, out, samples, min_snr=20).passed


EDGETPU = {
    "batch": (one_op("TANH", [2, 4, 4, 4], ["x"], [2, 4, 4, 4]), "TANH 'it': its batch is 2"),
    "groups": (one_op("CONV_2D", IMAGE, ["x", (4, 1, 1, 2), (4,)], IMAGE, **strides(1)), "its number of groups is 2"),
    "dilation": (
        one_op("CONV_2D", IMAGE, ["x", (4, 3, 3, 4), (4,)], IMAGE, dilation_w_factor=2, **strides(1)),
        "is 2 and 1, and the target needs them equal",
    ),
    "fused": (
        one_op(
            "MAX_POOL_2D",
            IMAGE,
            ["x"],
            IMAGE,
            filter_height=2,
            filter_width=2,
            fused_activation_function=Activation.RELU,
            **strides(1),
        ),
        "its fused_activation_function is 1, and the target takes only 0",
    ),
    "axes": (one_op("MEAN", [2, 4], ["x", [0]], [4]), "its input 1 .* is 0.*the batch axis cannot be reduced"),
    "op": (one_op("HARD_SWISH", IMAGE, ["x"], IMAGE), "HARD_SWISH 'it': the target does not have this op"),
}


@pytest.mark.parametrize(("build", "rule"), EDGETPU.values(), ids=EDGETPU)
def test_what_the_edgetpu_cannot_run_is_refused(tmp_path, build, rule):
    assert_refused(*build(tmp_path / "net.tflite"), "edgetpu", rule)


def test_an_input_that_must_be_constant(tmp_path):
    model, samples = one_op("MUL", IMAGE, ["x", "x"], IMAGE)(tmp_path / "net.tflite")
    target = target_file(tmp_path, "litert-micro", limits={"MUL": {"inputs": {"1": "constant"}}})
    assert_refused(model, samples, target, r"its input 1 \('x'\) is computed, and the target needs a constant")
    quantized(*one_op("MUL", IMAGE, ["x", (4,)], IMAGE)(model), target)


def test_only_an_open_batch_is_fixed_unasked(tmp_path):
    net = Net()
    x = net.input([None, None, 4], name="x")
    model, samples = net.save(tmp_path / "net.tflite", [net.op("TANH", [x], [None, None, 4])]), normal(8, 1, 5, 4)
    assert_refused(model, samples, "ethos-u", "input 'x': the target needs a fixed shape; give --input-shape")
    quantized(model, samples, "ethos-u", input_shape="1x5x4")

    model, samples = classifier(model)
    with pytest.raises(bitwright.Error, match="needs a fixed shape"):
        quantized(model, samples, target_file(tmp_path, "edgetpu", open_batch="refused"))
    assert "needs a fixed shape" in bitwright.verify(for_any_cpu(model, samples), "edgetpu").violations[0]


def dense_net():
    text = """(float[N,64] x) => (float[N,64] y) {
        a = MatMul(x, w1)  b = Tanh(a)  c = MatMul(b, w2)  d = Tanh(c)  y = Gemm<transB=1>(d, w3, b3)
    }"""
    return net(text, w1=(64, 64), w2=(64, 64), w3=(64, 64), b3=(64,))


@pytest.mark.parametrize(("precision", "least"), {"int8": 25, "dynamic": 25, "w8": 35, "w4": 12, "fp16": 50}.items())
@pytest.mark.parametrize("build", [residual_net, dense_net])
def test_the_web_gets_no_packed_8_bit_weights(tmp_path, build, precision, least):
    job = Job(tmp_path, build()).quantize("--target", "onnxruntime-web", "--precision", precision, "--effort", "fast")

    packed = [onnx.helper.get_node_attr_value(node, "bits") for node in job.graph.node if node.op_type == "MatMulNBits"]
    assert packed == ([4, 4] if (build, precision) == (dense_net, "w4") else [])
    assert job.out.stat().st_size < job.model.stat().st_size
    assert job.snr(exact=True) > least


@pytest.mark.parametrize(
    ("precision", "rule"),
    [("w8", "MatMulNBits .*: its type is u?int8"), ("int16", "its type is uint16"), ("bf16", "bfloat16")],
)
def test_the_web_refuses_what_only_the_native_runtime_has(tmp_path, precision, rule):
    job = Job(tmp_path, dense_net()).quantize("--precision", precision, "--effort", "fast")
    assert re.search(rule, command("verify", job.out, "--target", "onnxruntime-web", code=3).stdout)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("a = Cast<to=11>(x)  [it] b = Sqrt(a)  y = Cast<to=1>(b)", "Sqrt 'it': its type is float64"),
        ("[it] y = ai.onnx.ml.Binarizer(x)", "Binarizer 'it': the target does not have this op"),
    ],
)
def test_the_web_refuses_a_float_model_that_it_cannot_run(text, rule):
    model = net("(float[N,4] x) => (float[N,4] y) {" + text + "}")
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    with pytest.raises(bitwright.Error, match=rule):
        bitwright.quantize(model, target="onnxruntime-web")


def test_a_limit_on_the_size_is_met_by_fewer_bits(tmp_path):
    job = Job(tmp_path, dense_net())
    target = target_file(tmp_path, "onnxruntime-web", max_bytes=10_000)
    with pytest.raises(bitwright.Error, match=r"the constants take 13\.3 kB, and the target holds at most 10\.0 kB"):
        bitwright.quantize(job.model, target=target, precision="w8")
    assert not bitwright.verify(job.model, target).passed
    assert bitwright.quantize(job.model, target=target, precision="w4").report.passed
