"""Files that a target would not load, or would run wrongly."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import Job, net, normal
from sketches import FORMATS, KERNELS, LITE, Sketch, lite_trial, onnx_trial, uniform, weights
from test_hard_cases_ranges import spelled_out_norm
from tflite_models import VALID, Net

import bitwright


@pytest.mark.parametrize("format", FORMATS)
def test_a_convolution_loads_under_dynamic(tmp_path, format):
    sketch = Sketch(format, [1, 3, 16, 16])
    trial = sketch.trial(tmp_path, sketch.conv("x", weights(8, 3, 3, 3), normal(8)))
    assert trial.quantize(precision="dynamic", data=False).snr() > 30


@pytest.mark.parametrize("options", [{}, {"target": "onnx", "precision": "uint8"}, {"precision": "w8"}])
@pytest.mark.parametrize(("inputs", "width", "groups"), [(3, 64, 1), (3, 4, 3), (8, 8, 1)])
def test_a_transposed_convolution_with_unequal_channels(tmp_path, options, inputs, width, groups):
    text = f"(float[1,{inputs},4,4] x) => (float[1,C,6,6] y) {{ y = ConvTranspose<group={groups}>(x, w, b) }}"
    weight = normal(inputs, width, 3, 3) * np.geomspace(1, 4, width, dtype="f")[:, None, None]
    trial = onnx_trial(net(text, w=weight, b=(groups * width,)), tmp_path, normal(16, inputs, 4, 4))
    assert trial.quantize(**options).snr() > 28


@pytest.mark.parametrize(("inputs", "width"), [(3, 64), (8, 8)])
@pytest.mark.parametrize("format", LITE)
def test_a_transposed_convolution_has_scales_along_its_outputs_in_tflite(tmp_path, format, inputs, width):
    built, shape, sizes = Net(), [1, 6, 6, width], np.geomspace(1, 30, width, dtype="f")
    operands = [shape, uniform(-1, 1, width, 3, 3, inputs) * sizes[:, None, None, None], built.input([1, 4, 4, inputs])]
    y = built.op("TRANSPOSE_CONV", [*operands, normal(width)], shape, stride_w=1, stride_h=1, padding=VALID)
    trial = lite_trial(built, [y], tmp_path, format, normal(16, inputs, 4, 4)).quantize()
    [(operands, _, _)] = trial.operators("TRANSPOSE_CONV")
    np.testing.assert_allclose(operands[1].quantization.scale * 127, sizes, rtol=0.3)
    assert all(trial.snr(kernels=own) > 25 for own in KERNELS)


@pytest.mark.parametrize("target", ["onnxruntime", "onnx"])
@pytest.mark.parametrize(("depth", "block"), [(2048, 256), (100, 32), (96, 32), (160, 32)])
def test_four_bits_with_long_ragged_or_odd_blocks(tmp_path, target, depth, block):
    sketch = Sketch("onnx", [1, depth])
    trial = sketch.trial(tmp_path, sketch.dense("x", weights(4, depth), "layer"))
    assert trial.quantize(precision="w4", block_size=block, target=target, data=False).snr() > 14
    assert trial.nodes["layer"].precision == "w4"


@pytest.mark.parametrize("format", LITE)
def test_four_bits_with_a_width_that_blocks_do_not_divide(tmp_path, format):
    sketch = Sketch(format, [1, 100])
    trial = sketch.trial(tmp_path, sketch.dense("x", weights(4, 100), "layer"))
    assert trial.quantize(precision="w4", data=False).snr() > 14
    assert trial.nodes["layer"].precision == "w4"


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_a_block_size_without_a_kernel_is_refused(tmp_path, format):
    sketch = Sketch(format, [1, 2048])
    with pytest.raises(bitwright.Error, match=r"no blocks of 512.*256"):
        sketch.trial(tmp_path, sketch.dense("x", weights(4, 2048))).quantize(precision="w4", block_size=512)


@pytest.mark.parametrize(
    ("op", "name", "precision", "scale", "zero_point"),
    [
        ("Tanh", "TANH", "int8", 1 / 128, 0),
        ("Sigmoid", "LOGISTIC", "int8", 1 / 256, -128),
        ("Softmax", "SOFTMAX", "int8", 1 / 256, -128),
        ("Tanh", "TANH", "int16", 1 / 32768, 0),
        ("Sigmoid", "LOGISTIC", "int16", 1 / 32768, 0),
        ("Softmax", "SOFTMAX", "int16", 1 / 32768, 0),
    ],
)
@pytest.mark.parametrize("target", ["litert", "litert-micro"])
def test_a_kernel_gets_the_scale_that_it_demands(tmp_path, target, op, name, precision, scale, zero_point):
    sketch = Sketch("tflite", [1, 16])
    trial = sketch.trial(tmp_path, sketch.unary(op, sketch.dense("x", weights(8, 16) / 4)))
    [(_, [output], _)] = trial.quantize(target=target, precision=precision, placement="full").operators(name)
    assert (output.quantization.scale, output.quantization.zeroPoint) == (scale, zero_point)
    assert all(trial.snr(trial.samples[:4], own) > 25 for own in KERNELS)


def test_the_target_fixes_the_scales_and_the_version_of_a_dense_layer(tmp_path):
    sketch = Sketch("tflite", [1, 32])
    y = sketch.dense("x", weights(8, 32) * np.geomspace(0.01, 1, 8)[:, None])
    sketch.lite.graph.operators[0].inputs[2] = sketch.lite.weights(8)
    trial = sketch.trial(tmp_path, y)
    [(operands, _, _)] = trial.quantize(target="litert-micro").operators("FULLY_CONNECTED")
    assert len(operands[1].quantization.scale) == 1
    assert [code.version for code in schema.ModelT.InitFromPackedBuf(trial.out.read_bytes(), 0).operatorCodes] == [4]
    assert trial.snr(kernels="BUILTIN_REF") > 25
    [(operands, _, _)] = trial.quantize(target="litert").operators("FULLY_CONNECTED")
    assert len(operands[1].quantization.scale) == 8


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("options", [{}, {"placement": "full"}, {"target": "litert-micro"}])
def test_a_constant_row_passes_a_spelled_out_norm(tmp_path, precision, options):
    built, shape = Net(), [1, 8, 64]

    def dense(x):
        return built.op("FULLY_CONNECTED", [x, np.eye(64, dtype="f"), None], shape, keep_num_dims=True)

    y = dense(spelled_out_norm(built, dense(built.input(shape)), shape))
    samples = normal(16, 8, 64) * np.linspace(3, 10, 8, dtype="f")[:, None]
    trial = lite_trial(built, [y], tmp_path, "tflite", samples).quantize(precision=precision, **options)
    rows = samples[:1].copy()
    rows[0, 0] = 0
    for kernels in KERNELS:
        assert trial.snr(rows, kernels) > 20
        assert np.abs(trial.outputs(samples=rows, kernels=kernels)[0, 0]).max() < 0.1


@pytest.mark.parametrize(("format", "target", "op"), [("tflite", "edgetpu", "FLOOR_MOD"), ("onnx", "qnn", "Mod")])
def test_an_integer_target_lists_each_op_that_would_stay_float(tmp_path, format, target, op):
    sketch = Sketch(format, [1, 5])
    y = sketch.dense(sketch.dense("x", weights(5, 5)), weights(5, 5))
    for name in ("first", "second"):
        forms = ("Mod", {"fmod": 1}), ("FLOOR_MOD", {}), ("broadcast_mod", {})
        y = sketch.node(name, [1, 5], [y, sketch.constant(3)], *forms)
    with pytest.raises(bitwright.Error, match=f"{op} 'first'.*{op} 'second'"):
        sketch.trial(tmp_path, y).quantize(target=target)


@pytest.mark.parametrize("options", ["--target tensorrt", "--precision w8"])
@pytest.mark.parametrize(("groups", "width", "scales"), [(1, 32, 32), (1, 16, 16), (2, 8, 1)])
def test_a_transposed_convolution_has_scales_along_its_outputs(tmp_path, options, groups, width, scales):
    text = f"(float[1,16,4,4] x) => (float[1,C,6,6] y) {{ [up] y = ConvTranspose<group={groups}>(x, w, b) }}"
    weight = normal(16, width, 3, 3) * np.geomspace(1, 30, width, dtype="f")[:, None, None]
    job = Job(tmp_path, net(text, w=weight, b=(groups * width,))).quantize("--effort", "fast", *options.split())
    codes, scale, _ = job.operand("up", 1)
    # No axis counts a grouped layer's outputs. Weights that are only stored can have a scale per input.
    by_input = groups > 1 and "w8" in options
    assert scale.size == (16 if by_input else scales)
    assert (np.abs(codes).max(axis=(1 if by_input else 0, 2, 3)) == 127).sum() == scale.size
    assert job.snr(exact=True) > 25


def test_tensorrt_gets_float_biases_and_zero_points_of_zero(tmp_path):
    text = "(float[1,16,5,5] x) => (float[1,16,5,5] y) { [c] a = Conv(x, w, b) r = Relu(a) y = Softmax<axis=1>(r) }"
    job = Job(tmp_path, net(text, w=(16, 16, 1, 1), b=(16,))).quantize("--target", "tensorrt")
    assert job.node("c").input[2] == "b"
    for zero in (job.operand("c", 0)[2], job.operand("c", 1)[2]):
        assert zero.dtype == np.int8 and not zero.any()


@pytest.mark.parametrize(
    ("layer", "shape", "weight", "result"),
    [
        ("MatMul", (256,), (256, 16), "1,16"),
        ("Gemm<transB=1>", (256,), (16, 256), "1,16"),
        ("Conv", (3, 5, 5), (16, 3, 3, 3), "1,16,3,3"),
        ("Conv<group=2>", (6, 5, 5), (16, 3, 3, 3), "1,16,3,3"),
        ("Conv<group=4>", (4, 5, 5), (8, 1, 3, 3), "1,8,3,3"),
        ("Conv<group=16>", (16, 5, 5), (16, 1, 3, 3), "1,16,3,3"),
        ("Conv", (1, 5, 5), (1, 1, 3, 3), "1,1,3,3"),
        ("MatMul", (2, 4, 33), (2, 33, 16), "1,2,4,16"),
    ],
)
def test_the_largest_products_do_not_saturate(tmp_path, layer, shape, weight, result):
    text = f"(float[1,{','.join(map(str, shape))}] x) => (float[{result}] y) {{ y = {layer}(x, w) }}"
    job = Job(tmp_path, net(text, w=np.ones(weight, "f")), uniform(0.9, 1, 16, *shape))
    assert job.quantize().snr() > 35


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_opset_is_raised(tmp_path, opset):
    clip = "Clip<min=0.0, max=6.0>(a)" if opset < 11 else "Clip(a, zero, six)"
    text = f"""(float[1,8,5,5] x) => (float[8,3,3] y) {{
        [depthwise] a = Conv<group=8>(x, w) b = {clip} c = Softmax<axis=1>(b) y = Squeeze<axes=[0]>(c) }}"""
    job = Job(tmp_path, net(text, opset, w=(8, 1, 3, 3), zero=0.0, six=6.0)).quantize()
    assert job.operand("depthwise", 1)[1].size == 8
    assert any("opset" in note for note in job.report["notes"])
    assert job.snr() > 25


def test_an_integer_target_offers_the_precision_that_has_the_kernel(tmp_path):
    built = Net()
    x = built.input([1, 8])
    y = built.op("SQUARED_DIFFERENCE", [x, built.op("FULLY_CONNECTED", [x, weights(8, 8), None], [1, 8])], [1, 8])
    trial = lite_trial(built, [y], tmp_path, "tflite", normal(16, 8))
    with pytest.raises(bitwright.Error, match=r"SQUARED_DIFFERENCE.*try --precision int8"):
        trial.quantize(target="litert-micro", precision="int16")
    assert trial.quantize(target="litert-micro").snr() > 20


@pytest.mark.parametrize(
    ("format", "options", "idle"),
    [
        ("onnx", {"precision": "w8", "ranges": "percentile", "placement": "full"}, ["--ranges", "--placement"]),
        ("onnx", {"precision": "w8", "ranges": "minmax", "block_size": 16, "input_type": "uint8"}, []),
        ("onnx", {"precision": "fp16", "granularity": "tensor", "effort": "max"}, ["--granularity", "--effort"]),
        ("onnx", {"precision": "w8", "effort": "max", "data": False}, ["--effort"]),
        ("onnx", {"ranges": "minmax", "placement": "full", "granularity": "tensor"}, []),
        ("tflite", {"precision": "w8", "block_size": 32}, ["--block-size"]),
        ("circle", {"precision": "w4", "block_size": 512}, ["--block-size"]),
    ],
)
def test_an_option_that_the_precision_has_no_use_for_is_named(tmp_path, format, options, idle):
    sketch = Sketch(format, [1, 64])
    trial = sketch.trial(tmp_path, sketch.dense("x", weights(8, 64))).quantize(**options)
    assert [line.split()[0] for line in trial.report.warnings if line.startswith("--")] == idle
