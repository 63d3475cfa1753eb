"""w2a8 to w7a8, on ONNX Runtime, LiteRT and tflite-micro."""

import json

import numpy as np
import onnx
import pytest
import test_tflite_quantize as lite
from ai_edge_litert import schema_py_generated as schema
from nets import Job, command, net, normal, outputs, residual_net, snr
from tflite_models import SAME, Net


def precisions(nodes, *names):
    found = {node["name"]: node["precision"] for node in nodes}
    return [found[name] for name in names]


@pytest.mark.parametrize(("bits", "least_db"), [(2, 0), (3, 8), (4, 14), (5, 20), (6, 24), (7, 26)])
def test_each_width_runs_on_integer_kernels(tmp_path, bits, least_db):
    job = Job(tmp_path, residual_net()).quantize("--precision", name := f"w{bits}a8")
    assert precisions(job.report["nodes"], "stem", "middle", "skip", "last", "head") == [
        "int8",
        name,
        "int8",
        name,
        "int8",
    ]
    [weight] = [tensor for tensor in job.graph.initializer if list(tensor.dims) == [16, 16, 3, 3]]
    assert weight.data_type == (onnx.TensorProto.INT4 if bits <= 4 else onnx.TensorProto.INT8)
    assert 2 ** (bits - 1) - 1 <= np.abs(onnx.numpy_helper.to_array(weight).astype(int)).max() <= 2 ** (bits - 1)
    kernels = job.kernels()
    assert (kernels["QLinearConv"], kernels["Conv"], kernels["Cast"]) == (3, 0, 0)
    assert job.snr() > least_db


@pytest.mark.parametrize("target", ["onnx", "onnxruntime-arm", "onnxruntime-avx2", "onnxruntime-vnni"])
def test_the_file_says_w4a8_and_keeps_its_targets_rules(tmp_path, target):
    job = Job(tmp_path, residual_net()).quantize("--precision", "w4a8", "--target", target)
    command("verify", job.out, "--target", target)
    nodes = json.loads(command("inspect", job.out, "--json").stdout)["nodes"]
    assert precisions(nodes, "stem", "middle") == ["int8", "w4a8"]
    if target != "onnxruntime-arm":  # x86 builds fuse only some signed layers
        assert job.kernels()["QLinearConv"] == 3
    assert job.snr(exact=True) > 14


def test_a_named_layer_gets_its_width_even_at_an_end(tmp_path):
    job = Job(tmp_path, residual_net()).quantize("--precision", "w4a8", "--layer", "head=w4a8")
    assert precisions(job.report["nodes"], "stem", "head") == ["int8", "w4a8"]
    assert job.kernels()["QGemm"] == 1


@pytest.mark.parametrize(
    "move", ["Transpose<perm=[0,1,3,2]>(c)", "Reshape(c, shape)", "MaxPool<kernel_shape=[1,1]>(c)"]
)
@pytest.mark.parametrize("options", ["--precision w4a8", "--layer middle=int16"])
def test_signed_codes_load_before_a_float_move(tmp_path, move, options):
    text = f"""(float[1,8,4,4] x) => (float[1,8,4,4] y, float[1,8,4,4] z) {{
        a = Conv(x, w1) [middle] b = Conv(a, w2) c = Conv(b, w3) y = {move} d = {move} z = Tanh(d) }}"""
    model = net(text, w1=(8, 8, 1, 1), w2=(8, 8, 1, 1), w3=(8, 8, 1, 1), shape=[1, 8, 4, 4])
    assert Job(tmp_path, model).quantize("--target", "onnxruntime-arm", *options.split()).snr(exact=True) > 14


@pytest.mark.parametrize("target", ["onnxruntime", "onnxruntime-arm"])
@pytest.mark.parametrize("between", ["Tanh", "Relu", "Identity"])
def test_a_dense_layer_with_a_bias_is_not_merged_into_a_float_gemm(tmp_path, target, between):
    text = f"""(float[1,5,32] x) => (float[1,5,32] y) {{
        [first] a = MatMul(x, w1) b = Add(bias, a) c = {between}(b) y = MatMul(c, w2) }}"""
    model = net(text, w1=(32, 32), bias=(32,), w2=(32, 32))
    job = Job(tmp_path, model).quantize("--target", target, "--layer", "first=w4a8")
    assert job.kernels()["Gemm"] == 0
    assert job.snr(exact=True) > 14


def test_the_check_does_not_saturate_where_the_device_does_not(tmp_path):
    text = "(float[1,64,4,4] x) => (float[1,16,4,4] y) { y = Conv(x, w) }"
    model = net(text, w=np.repeat(np.sign(normal(16, 32, 1, 1)), 2, axis=1))
    for target in ["onnxruntime-arm", "onnxruntime-vnni", "tensorrt"]:
        assert Job(tmp_path, model).quantize("--target", target).report["outputs"][0]["snr_db"] > 30


def int4_count(path):
    tensors = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0).subgraphs[0].tensors
    return sum(tensor.type == schema.TensorType.INT4 for tensor in tensors)


def odd_cnn(path):
    """No count of channels or of weights is even."""
    model = Net()
    shape = [1, 3, 3, 9]
    a = lite.conv(model, lite.conv(model, model.input(shape, name="x"), shape, 9), shape, 9)
    b = model.op(
        "DEPTHWISE_CONV_2D", [a, model.weights(1, 3, 3, 9), model.weights(9)], shape, depth_multiplier=1, **lite.STRIDES
    )
    c = model.op("TRANSPOSE_CONV", [shape, model.weights(9, 1, 1, 9), b], shape, stride_w=1, stride_h=1, padding=SAME)
    d = lite.dense(model, model.op("RESHAPE", [c, [1, 81]], [1, 81]), 81, 33)
    return model.save(path, [lite.dense(model, d, 33, 15)])


@pytest.mark.parametrize("kernels", [*lite.KERNELS, "MICRO"])
@pytest.mark.parametrize(
    ("options", "packed"),
    [("", 2), ("--granularity tensor", 2), ("--layer op:*CONV_2D=w4a8 --layer y=w4a8", 5)],
)
def test_litert_runs_4_bit_layers(tmp_path, kernels, options, packed):
    model, data = lite.small_cnn(tmp_path / "net.tflite"), normal(32, *lite.IMAGE[1:])
    target = "litert-micro" if kernels == "MICRO" else "litert"
    result, _ = lite.quantized(model, "--precision", "w4a8", "--target", target, *options.split(), data=data)
    assert int4_count(result) == packed
    assert lite.snr(model, result, data[:4], kernels) > 10


@pytest.mark.parametrize("kernels", [*lite.KERNELS, "MICRO"])
def test_litert_runs_odd_sizes(tmp_path, kernels):
    model, data = odd_cnn(tmp_path / "net.tflite"), normal(32, 3, 3, 9)
    target = "litert-micro" if kernels == "MICRO" else "litert"
    result, report = lite.quantized(model, "--precision", "w4a8", "--target", target, data=data)
    assert [node["precision"] for node in report["nodes"][:4]] == ["int8", "w4a8", "int8", "int8"]
    assert lite.snr(model, result, data[:4], kernels) > 12


def test_a_4_bit_tflite_model_converts_to_onnx(tmp_path):
    model, data = lite.small_cnn(tmp_path / "net.tflite"), normal(32, *lite.IMAGE[1:])
    result, _ = lite.quantized(model, "--precision", "w4a8", data=data)
    command("convert", result, "-o", out := tmp_path / "out.onnx")
    assert snr(lite.real_outputs(result, data)[:, 0], outputs(out, data, exact=True)) > 30


def test_circle_holds_4_bit_layers(tmp_path):
    command("convert", lite.small_cnn(tmp_path / "net.tflite"), "-o", model := tmp_path / "net.circle")
    np.save(data := tmp_path / "x.npy", normal(32, *lite.IMAGE[1:]))
    command("quantize", model, "--data", data, "--precision", "w4a8", "-o", out := tmp_path / "out.circle")
    assert precisions(json.loads(command("inspect", out, "--json").stdout)["nodes"], "middle") == ["w4a8"]
