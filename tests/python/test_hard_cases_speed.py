"""Models that quantizing could make slower. Kernels and conversions are counted, as times would not repeat."""

import numpy as np
import pytest
from nets import Job, net, normal
from sketches import FORMATS, LITE, Sketch, weights
from test_tflite_quantize import ops_of
from tflite_models import Activation


def test_a_vocoder_keeps_float_convolutions_under_dynamic(tmp_path):
    layers = " ".join(f"c{i} = Conv<pads=[3,3]>(x{i or ''}, w{i}) x{i + 1} = LeakyRelu(c{i})" for i in range(6))
    model = net(f"(float[1,64,T] x) => (float[1,64,T] x6) {{ {layers} }}", **{f"w{i}": (64, 64, 7) for i in range(6)})
    job = Job(tmp_path, model, normal(2, 64, 200)).quantize("--precision", "dynamic")
    assert job.kernels() == {"Conv": 6}
    assert min(job.report["speed"].values()) > 0
    assert job.snr() > 30


def test_self_attention_converts_only_for_its_dense_layers(tmp_path):
    heads = " ".join(
        f"{name} = MatMul(x, w{name}) {name}r = Reshape({name}, split) {name}t = Transpose<perm={order}>({name}r)"
        for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]
    )
    text = f"""(float[1,16,192] x) => (float[1,16,192] y) {{ {heads}
        s = MatMul(qt, kt) d = Div(s, eight) p = Softmax(d) c = MatMul(p, vt)
        t = Transpose<perm=[0,2,1,3]>(c) r = Reshape(t, whole) y = MatMul(r, wo) }}"""
    matrices = dict.fromkeys(["wq", "wk", "wv", "wo"], (192, 192))
    job = Job(tmp_path, net(text, **matrices, split=[1, 16, 12, 16], whole=[1, 16, 192], eight=8.0)).quantize()
    kernels = job.kernels()
    assert kernels["MatMulIntegerToFloat"] == 4 and kernels["QuantizeLinear"] == 2
    assert not {"Div", "DequantizeLinear"} & set(kernels)
    assert job.snr() > 28


@pytest.mark.parametrize("format", FORMATS)
def test_affine_ops_between_layers_leave_no_float_islands(tmp_path, format):
    sketch, y = Sketch(format, [1, 8, 6, 6]), "x"
    for block in range(5):
        y = sketch.binary("Mul", sketch.conv(y, weights(8, 8, 3, 3, seed=block)), normal(1, 8, 1, 1, seed=block) + 1)
        y = sketch.unary("Relu", sketch.binary("Add", y, normal(1, 8, 1, 1) / 4))
    trial = sketch.trial(tmp_path, y).quantize()
    if format in LITE:
        assert ops_of(trial.runnable(trial.out)) == ["QUANTIZE", *["CONV_2D"] * 5, "DEQUANTIZE"]
    else:
        assert [node.op for node in trial.report.nodes if "Conv" not in node.op and "elu" not in node.op] == []
    assert trial.snr() > 22


@pytest.mark.parametrize("case", ["depthwise", "scalar", "after a clamp", "by position", "read twice"])
def test_folding_into_a_tflite_convolution_keeps_the_outputs(tmp_path, case):
    sketch = Sketch("tflite", [1, 8, 8, 8])
    a = sketch.conv("x", weights(8, 1 if case == "depthwise" else 8, 3, 3), normal(8))
    if case == "after a clamp":
        sketch.lite.graph.operators[-1].builtinOptions.fusedActivationFunction = Activation.RELU
    factors = {"scalar": -3, "by position": normal(1, 1, 8, 1)}.get(case, normal(1, 8, 1, 1))
    y = sketch.binary("Add", sketch.binary("Mul", a, factors), a if case == "read twice" else normal(1, 8, 1, 1))
    sketch.lite.graph.operators[-1].builtinOptions.fusedActivationFunction = Activation.RELU6
    trial = sketch.trial(tmp_path, y).quantize(precision="fp16-weights", data=False)
    assert ("MUL" in ops_of(trial.out)) == (case not in ("depthwise", "scalar"))
    assert trial.snr() > 55


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_dynamic_says_that_a_batch_matters_and_w8_keeps_rows_apart(tmp_path, format):
    sketch = Sketch(format, [1, 2, 64])
    trial = sketch.trial(tmp_path, sketch.dense("x", weights(64, 64)))
    row, other = normal(2, 64)
    batches = np.float32([[row, row], [row, 100 * other]])
    assert trial.quantize(precision="dynamic", data=False).said("batch", "w8")
    alone, beside = trial.quantize(precision="w8", data=False).outputs(samples=batches)[:, 0]
    assert np.array_equal(alone, beside)
    assert not trial.said("batch")
