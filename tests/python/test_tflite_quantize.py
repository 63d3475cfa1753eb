"""Quantized TFLite files, judged by LiteRT's three sets of kernels and by tflite-micro."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import command, normal
from tflite_models import SAME, Activation, Net, run_litert

KERNELS = ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF"]
IMAGE = [1, 8, 8, 8]
STRIDES = {"stride_w": 1, "stride_h": 1, "padding": SAME}
POOL = {**STRIDES, "filter_width": 2, "filter_height": 2}
OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def conv(net, x, shape=IMAGE, channels=8, **options):
    weights = [net.weights(channels, 1, 1, shape[3]), net.weights(channels)]
    return net.op("CONV_2D", [x, *weights], [*shape[:3], channels], **STRIDES, **options)


def dense(net, x, width, height, bias=True, **options):
    return net.op(
        "FULLY_CONNECTED",
        [x, net.weights(height, width), net.weights(height) if bias else None],
        [1, height],
        **options,
    )


def small_cnn(path):
    net = Net()
    a = conv(net, net.input(IMAGE, name="x"), fused_activation_function=Activation.RELU6)
    b = net.op("DEPTHWISE_CONV_2D", [a, net.weights(1, 3, 3, 8), net.weights(8)], IMAGE, depth_multiplier=1, **STRIDES)
    c = net.op("RELU", [net.op("ADD", [a, conv(net, b, name="middle")], IMAGE)], IMAGE)
    d = dense(net, net.op("RESHAPE", [c, [1, 512]], [1, 512]), 512, 64)
    return net.save(path, [dense(net, d, 64, 16, bias=False, name="y")])


def quantized(model, *options, data=None, code=0):
    """The result's path and its report."""
    output, report = model.with_name("out.tflite"), model.with_name("report.json")
    if data is not None:
        np.save(model.with_name("data.npy"), data)
        options = (*options, "--data", model.with_name("data.npy"))
    done = command("quantize", model, "-o", output, "--report", report, *options, code=code)
    return (output, json.loads(report.read_text())) if code == 0 else done.stderr


def real_outputs(path, samples, kernels="AUTO"):
    interpreter = Interpreter(str(path))
    feed, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    outputs = []
    for sample in samples[:, None]:
        scale, zero = feed["quantization"]
        if scale:
            limits = np.iinfo(feed["dtype"])
            sample = np.clip(np.rint(sample / scale) + zero, limits.min, limits.max).astype(feed["dtype"])
        outputs.append(run_micro(path, sample) if kernels == "MICRO" else run_litert(path, [sample], kernels)[0])
    scale, zero = result["quantization"]
    return (np.float32(outputs) - zero) * (scale or 1)


def run_micro(path, sample):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_file(str(path), arena_size=1 << 22)
    interpreter.set_input(sample, 0)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


def snr(model, result, samples, kernels):
    expected = real_outputs(model, samples)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - real_outputs(result, samples, kernels)) ** 2))


def ops_of(path, subgraph=0):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    return [OPS[codes[op.opcodeIndex]] for op in model.subgraphs[subgraph].operators]


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(
    ("options", "least_db", "most_size"),
    [
        ("--precision int8", 25, 0.3),
        ("--precision uint8", 25, 0.3),
        ("--precision int16", 35, 0.3),
        ("--precision int16 --layer middle=int8 --output-type uint8", 25, 0.3),
        ("--precision uint8 --layer middle=int16 --input-type int8", 25, 0.3),
        ("--precision dynamic", 25, 0.3),
        ("--precision w8", 35, 0.3),
        ("--precision w4", 12, 0.2),
        ("--precision w4 --granularity channel", 10, 0.17),
        ("--precision fp16-weights", 60, 0.52),
    ],
)
def test_each_precision_runs_on_each_set_of_kernels(tmp_path, options, least_db, most_size, kernels):
    if (options, kernels) == ("--precision w4", "BUILTIN_REF"):
        pytest.skip("LiteRT has no reference kernel for blocks")
    model, data = small_cnn(tmp_path / "net.tflite"), normal(32, *IMAGE[1:])
    result, report = quantized(model, *options.split(), data=data)
    assert "LiteRT" in report["runtime"]
    assert snr(model, result, data[:4], kernels) > least_db
    assert result.stat().st_size < most_size * model.stat().st_size


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_micro_is_integer_throughout(tmp_path, precision):
    model, data = small_cnn(tmp_path / "net.tflite"), normal(32, *IMAGE[1:])
    result, _ = quantized(model, "--target", "litert-micro", "--precision", precision, data=data)
    assert not {"QUANTIZE", "DEQUANTIZE", "RELU"} & set(ops_of(result))
    assert snr(model, result, data[:4], "MICRO") > 25


@pytest.mark.parametrize(("precision", "least_db"), [("int8", 25), ("uint8", 25), ("int16", 55)])
def test_circle_is_simulated_and_runs_on_onert_where_that_is_sound(tmp_path, precision, least_db):
    model, data = small_cnn(tmp_path / "net.tflite"), normal(32, *IMAGE[1:])
    np.save(tmp_path / "data.npy", data)
    circle, result, report = tmp_path / "net.circle", tmp_path / "out.circle", tmp_path / "report.json"
    command("convert", model, "-o", circle)
    options = ["--precision", precision, "--data", tmp_path / "data.npy", "--report", report]
    command("quantize", circle, "-o", result, *options)
    assert "simulated" in json.loads(report.read_text())["runtime"]
    assert json.loads(report.read_text())["outputs"][0]["snr_db"] > least_db
    if precision == "uint8":
        session = pytest.importorskip("onert.infer").session(str(result))
        actual = np.array([session.infer([sample[None]])[0].copy() for sample in data[:4]])
        expected = real_outputs(model, data[:4])
        assert np.sum((actual - expected) ** 2) < np.sum(expected**2) / 300


def between_layers(op):
    """The op's output and its shape, given a net and two images."""
    same = IMAGE
    cases = {
        **{name: lambda n, a, b, name=name: (n.op(name, [a, b], same), same) for name in BINARY},
        **{name: lambda n, a, b, name=name: (n.op(name, [a], same), same) for name in UNARY},
    }
    if op in cases:
        return cases[op]
    inputs, shape, options = SHAPED[op]
    return lambda n, a, b: (
        n.op(op, [{"a": a, "b": b}.get(x, x) if isinstance(x, str) else x for x in inputs], shape, **options),
        shape,
    )


BINARY = ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]
UNARY = ["ABS", "ELU", "GELU", "HARD_SWISH", "L2_NORMALIZATION", "LOGISTIC", "LOG_SOFTMAX", "RELU_0_TO_1", "TANH"]
PADS = [[0, 0], [1, 1], [1, 1], [0, 0]]
SHAPED = {
    "AVERAGE_POOL_2D": (["a"], IMAGE, POOL),
    "BATCH_MATMUL": (["a", "b"], IMAGE, {}),
    "CONCATENATION": (["a", "b"], [1, 8, 8, 16], {"axis": 3}),
    "DEPTH_TO_SPACE": (["a"], [1, 16, 16, 2], {"block_size": 2}),
    "GATHER": (["a", [1, 3, 5]], [1, 3, 8, 8], {"axis": 1}),
    "LEAKY_RELU": (["a"], IMAGE, {"alpha": 0.1}),
    "MAX_POOL_2D": (["a"], IMAGE, POOL),
    "MEAN": (["a", [1, 2]], [1, 1, 1, 8], {"keep_dims": True}),
    "MIRROR_PAD": (["a", PADS], [1, 10, 10, 8], {}),
    "PAD": (["a", PADS], [1, 10, 10, 8], {}),
    "PADV2": (["a", PADS, [0.5]], [1, 10, 10, 8], {}),
    "PRELU": (["a", [[[0.1] * 8]]], IMAGE, {}),
    "REDUCE_MAX": (["a", [1]], [1, 1, 8, 8], {"keep_dims": True}),
    "RESIZE_BILINEAR": (["a", [12, 12]], [1, 12, 12, 8], {}),
    "RESIZE_NEAREST_NEIGHBOR": (["a", [16, 16]], [1, 16, 16, 8], {}),
    "REVERSE_V2": (["a", [1]], IMAGE, {}),
    "SLICE": (["a", [0, 1, 1, 0], [1, 4, 4, 8]], [1, 4, 4, 8], {}),
    "SOFTMAX": (["a"], IMAGE, {"beta": 1.0}),
    "SPACE_TO_DEPTH": (["a"], [1, 4, 4, 32], {"block_size": 2}),
    "SUM": (["a", [1]], [1, 1, 8, 8], {"keep_dims": True}),
    "TILE": (["a", [1, 2, 1, 1]], [1, 16, 8, 8], {}),
    "TRANSPOSE": (["a", [0, 2, 1, 3]], IMAGE, {}),
    "TRANSPOSE_CONV": ([[1, 8, 8, 4], normal(4, 3, 3, 8), "a", normal(4)], [1, 8, 8, 4], STRIDES),
}


@pytest.mark.parametrize("precision", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("op", [*BINARY, *UNARY, *SHAPED])
def test_each_op_that_the_target_lists_has_its_kernel(tmp_path, op, precision):
    net = Net()
    x = net.input(IMAGE)
    inner, shape = between_layers(op)(net, conv(net, x), conv(net, x))
    model, data = net.save(tmp_path / "net.tflite", [conv(net, inner, shape)]), normal(8, *IMAGE[1:])
    result, report = quantized(model, "--precision", precision, "--placement", "full", "--effort", "fast", data=data)
    [node] = [node for node in report["nodes"] if node["op"] == op]
    assert node["precision"] == precision or (precision != "int8" and "kernel" in node["reason"])
    for kernels in KERNELS:
        assert snr(model, result, data[:2], kernels) > 20, kernels


def test_micro_lists_every_op_that_would_stay_float(tmp_path):
    net = Net()
    y = dense(net, dense(net, net.input([1, 5]), 5, 5), 5, 5)
    y = net.op("SIN", [net.op("FLOOR_MOD", [y, [3.0]], [1, 5], name="rest")], [1, 5], name="wave")
    message = quantized(net.save(tmp_path / "net.tflite", [y]), "--target", "litert-micro", data=normal(8, 5), code=1)
    assert "FLOOR_MOD 'rest'" in message
    assert "SIN 'wave'" in message
    assert not (tmp_path / "out.tflite").exists()


def test_an_integer_model_is_refused(tmp_path):
    result, _ = quantized(small_cnn(tmp_path / "net.tflite"), data=normal(8, *IMAGE[1:]))
    again = result.rename(tmp_path / "again.tflite")
    assert "already quantized" in quantized(again, code=1)


def test_sixteen_bit_sums_without_a_bias_do_not_overflow(tmp_path):
    net = Net()
    y = net.op("FULLY_CONNECTED", [net.input([1, 4096]), np.ones((4, 4096), "f"), None], [1, 4])
    model, data = net.save(tmp_path / "net.tflite", [y]), np.ones((2, 4096), "f")
    result, _ = quantized(model, "--precision", "int16", data=data)
    assert all(snr(model, result, data * 0.99, kernels) > 40 for kernels in KERNELS)


def test_tiny_blocks_get_scales_that_float16_holds(tmp_path):
    net = Net()
    weights = normal(64, 64) * np.float32([0, 1e-7, 1e-5, *[1] * 61])[:, None]
    model = net.save(tmp_path / "net.tflite", [net.op("FULLY_CONNECTED", [net.input([1, 64]), weights, None], [1, 64])])
    result, _ = quantized(model, "--precision", "w4")
    assert snr(model, result, normal(4, 64), "AUTO") > 15
    assert "no blocks of 24" in quantized(model, "--precision", "w4", "--block-size", "24", code=1)


def test_float16_storage_shares_constants_and_spares_those_that_it_would_ruin(tmp_path):
    net = Net()
    x, shared = net.input([1, 64]), net.weights(64, 64)
    y = net.op("FULLY_CONNECTED", [net.op("FULLY_CONNECTED", [x, shared, None], [1, 64]), shared, None], [1, 64])
    for name, constant in [("mask", np.full(64, -1e9, "f")), ("epsilon", np.full(64, 1e-12, "f")), ("one", [1.0])]:
        y = net.op("MAXIMUM", [y, constant], [1, 64], name=name)
    result, report = quantized(net.save(tmp_path / "net.tflite", [y]), "--precision", "fp16-weights")
    reasons = {node["name"]: node.get("reason", "") for node in report["nodes"]}
    assert ops_of(result).count("DEQUANTIZE") == 1
    assert "overflow" in reasons["mask"]
    assert "vanish" in reasons["epsilon"]
    assert "too small" in reasons["one"]


@pytest.mark.parametrize("options", ["--precision fp16", "--precision bf16", "--float-type fp16", "--layer *=fp16"])
def test_computing_in_half_precision_is_refused(tmp_path, options):
    model = small_cnn(tmp_path / "net.tflite")
    refusal = command("quantize", model, "-o", tmp_path / "out.tflite", *options.split(), code=1)
    assert "--precision fp16-weights" in refusal.stderr


@pytest.fixture
def shared_data():
    if "BITWRIGHT_DATA" not in os.environ:
        pytest.skip("BITWRIGHT_DATA is not set")
    return Path(os.environ["BITWRIGHT_DATA"])


@pytest.mark.parametrize(
    ("name", "options", "kernels"),
    [
        ("recurrent/mnist_lstm", "--target litert-micro", "MICRO"),
        ("recurrent/mnist_lstm", "--precision int8", "BUILTIN_REF"),
        ("recurrent/mnist_lstm", "--precision dynamic", "AUTO"),
        ("recurrent/mnist_lstm", "--precision w8", "AUTO"),
        ("control_flow/mnist_lstm_while", "--precision int8", "AUTO"),
    ],
)
def test_recurrent_models(tmp_path, shared_data, name, options, kernels):
    model = tmp_path / "net.tflite"
    model.write_bytes((shared_data / "models" / f"{name}.tflite").read_bytes())
    digits = np.float32(np.load(shared_data / "mnist/calib.npz")["images"][:100]) / 255
    result, report = quantized(model, *options.split(), data=digits)
    products = [node for node in report["nodes"] if "LSTM" in node["op"] or node["op"] == "FULLY_CONNECTED"]
    assert len(products) > 1
    assert all(node["precision"] != "float" for node in products)
    assert snr(model, result, digits[:20], kernels) > 25
