"""Decoding at the end of a detector stays float."""

import numpy as np
import pytest
import test_tflite_quantize as lite
from nets import Job, net, normal, outputs, snr
from tflite_models import Net

BINS = np.arange(16, dtype="f")
ANCHORS = np.tile(np.arange(64, dtype="f") % 8 + 0.5, (1, 4, 1))


def onnx_head():
    text = """(float[1,16,8,8] x) => (float[1,12,64] y) {
        a = Conv(x, w1) [box] b = Conv(a, w2) [class] c = Conv(a, w3)
        d = Concat<axis=1>(b, c) e = Reshape(d, flat) f, g = Split<axis=1>(e, parts)
        h = Reshape(f, sides) i = Softmax<axis=2>(h) j = Transpose<perm=[0,2,1,3]>(i)
        [bins] k = Conv(j, bin_values) l = Reshape(k, flat) [anchor] m = Add(l, anchors) boxes = Mul(m, stride)
        scores = Sigmoid(g) [join] y = Concat<axis=1>(boxes, scores) }"""
    shapes = {"flat": [1, -1, 64], "parts": [64, 8], "sides": [1, 4, 16, 64]}
    weights = {"w1": (16, 16, 1, 1), "w2": (64, 16, 1, 1), "w3": (8, 16, 1, 1)}
    return net(text, **shapes, **weights, bin_values=BINS.reshape(1, 16, 1, 1), anchors=ANCHORS, stride=32.0)


def tflite_head(path):
    model = Net()
    a = lite.conv(model, model.input(lite.IMAGE, name="x"))
    b = lite.conv(model, a, channels=64, name="box")
    c = model.op("SOFTMAX", [model.op("RESHAPE", [b, [1, 64, 4, 16]], [1, 64, 4, 16])], [1, 64, 4, 16], beta=1.0)
    weights = [BINS.reshape(1, 1, 1, 16), np.zeros(1, "f")]
    d = model.op("CONV_2D", [c, *weights], [1, 64, 4, 1], name="bins", **lite.STRIDES)
    shape = [1, 8, 8, 4]
    e = model.op("ADD", [model.op("RESHAPE", [d, shape], shape), ANCHORS.reshape(shape)], shape, name="anchor")
    boxes = model.op("MUL", [e, np.float32([32])], shape)
    scores = model.op("LOGISTIC", [lite.conv(model, a)], lite.IMAGE)
    return model.save(path, [model.op("CONCATENATION", [boxes, scores], [1, 8, 8, 12], name="join", axis=3)])


def assert_float_tail(report, precision):
    nodes = {node["name"]: node for node in report["nodes"]}
    assert [nodes[name]["precision"] for name in ("box", "bins", "anchor", "join")] == [precision, *["float"] * 3]
    assert "tiny layer" in nodes["bins"]["reason"]


@pytest.mark.parametrize("precision", ["int8", "w4a8"])
def test_an_onnx_head_decodes_in_float(tmp_path, precision):
    job = Job(tmp_path, onnx_head()).quantize("--precision", precision)
    assert_float_tail(job.report, "int8")
    assert job.kernels()["QLinearConv"] == 3
    expected, actual = outputs(job.model, job.samples), outputs(job.out, job.samples)
    assert snr(expected[:, :4], actual[:, :4]) > 45 and snr(expected[:, 4:], actual[:, 4:]) > 35
    assert job.quantize("--placement", "full", "--keep-failed").nodes["bins"]["precision"] == "int8"


def test_a_tflite_head_decodes_in_float(tmp_path):
    model, data = tflite_head(tmp_path / "net.tflite"), normal(32, *lite.IMAGE[1:])
    result, report = lite.quantized(model, data=data)
    assert_float_tail(report, "int8")
    expected, actual = lite.real_outputs(model, data), lite.real_outputs(result, data)
    assert snr(expected[..., :4], actual[..., :4]) > 40 and snr(expected[..., 4:], actual[..., 4:]) > 30


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Conv(x, wide) b = Tanh(a) [tiny] c = Conv(b, narrow) y = Conv(c, last)",
        "a = Conv(x, wide) [tiny] y = Conv(a, narrow)",
        "a = Tanh(x) [tiny] y = Conv(a, narrow)",
    ],
)
def test_a_tiny_layer_elsewhere_is_integer(tmp_path, nodes):
    text = f"(float[1,16,4,4] x) => (float[1,C,4,4] y) {{ {nodes} }}"
    job = Job(tmp_path, net(text, wide=(16, 16, 1, 1), narrow=(2, 16, 1, 1), last=(32, 2, 1, 1))).quantize()
    assert job.nodes["tiny"]["precision"] == "int8"


@pytest.mark.parametrize(("size", "precision"), [(640.0, "float"), (8.0, "int8")])
def test_an_onnx_join_of_boxes_and_scores_is_float_even_before_a_layer(tmp_path, size, precision):
    text = """(float[1,16,8,8] x) => (float[1,12,8,8] y, float[1,1,8,8] z) {
        a = Conv(x, w1) b = Sigmoid(a) boxes = Mul(b, size) c = Conv(x, w2) scores = Sigmoid(c)
        [join] d = Concat<axis=1>(boxes, scores) y = Transpose<perm=[0,1,3,2]>(d) z = Conv(d, w3) }"""
    job = Job(tmp_path, net(text, w1=(4, 16, 1, 1), w2=(8, 16, 1, 1), w3=(1, 12, 1, 1), size=size)).quantize()
    assert job.nodes["join"]["precision"] == precision
    assert snr(outputs(job.model, job.samples)[:, 4:], outputs(job.out, job.samples)[:, 4:]) > 30


@pytest.mark.parametrize(("options", "precision"), [("", "float"), ("--placement full --keep-failed", "int8")])
def test_a_tflite_join_of_boxes_and_scores_is_float_before_integer_outputs(tmp_path, options, precision):
    source = Net()
    x = source.input(lite.IMAGE, name="x")
    a, scores = (source.op("LOGISTIC", [lite.conv(source, x)], lite.IMAGE) for _ in range(2))
    boxes = source.op("MUL", [a, np.float32([640])], lite.IMAGE)
    joined = source.op("CONCATENATION", [scores, boxes], [1, 8, 8, 16], name="join", axis=3)
    parts = [source.op("SLICE", [joined, [0, 0, 0, first], lite.IMAGE], lite.IMAGE) for first in (0, 8)]
    model, data = source.save(tmp_path / "net.tflite", parts), normal(32, *lite.IMAGE[1:])
    result, report = lite.quantized(model, "--output-type", "int8", *options.split(), data=data)
    assert next(node["precision"] for node in report["nodes"] if node["name"] == "join") == precision
    assert (lite.snr(model, result, data, "AUTO") > 30) == (precision == "float")
