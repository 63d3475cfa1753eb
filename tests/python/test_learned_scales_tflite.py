"""Float TFLite models with FAKE_QUANT, or with pairs of QUANTIZE and DEQUANTIZE, judged by LiteRT."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from nets import normal, snr
from test_tflite_quantize import IMAGE, STRIDES, quantized, real_outputs
from tflite_models import Activation, Net

SAMPLES = normal(16, *IMAGE[1:])
GRIDS = [(2**-5, 3), (3 * 2**-8, -128), (5 * 2**-8, -10), (7 * 2**-9, -128)]


def pair(net, x, shape, scale, zero):
    codes = net.tensor(shape, "int8", scale=scale, zero_point=zero)
    net.node("QUANTIZE", [x], [codes])
    return net.op("DEQUANTIZE", [codes], shape)


def fake_quant(net, x, shape, scale, zero, bits=8):
    low = -128 - zero
    return net.op("FAKE_QUANT", [x], shape, min=low * scale, max=(low + 2**bits - 1) * scale, num_bits=bits)


def conv(net, x, fake, **options):
    real = net.random.normal(0, 0.3, (8, 1, 1, 8)).clip(-0.99, 0.99).astype("f")
    weights = fake(net, net.constant(real), real.shape, 2**-7, 0)
    return net.op("CONV_2D", [x, weights, net.weights(8)], IMAGE, **STRIDES, **options)


def residual(path, fake, gap=False):
    net = Net()
    x = fake(net, net.input(IMAGE, name="x"), IMAGE, *GRIDS[0])
    a = fake(net, conv(net, x, fake, fused_activation_function=Activation.RELU6), IMAGE, *GRIDS[1])
    b = conv(net, a, fake)
    b = b if gap else fake(net, b, IMAGE, *GRIDS[2])
    return net.save(path, [fake(net, net.op("RELU", [net.op("ADD", [a, b], IMAGE)], IMAGE), IMAGE, *GRIDS[3])])


def ops_and_grids(path):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    grids = {tensor["quantization"] for tensor in interpreter.get_tensor_details() if tensor["dtype"] == np.int8}
    return [op["op_name"] for op in interpreter._get_ops_details()], grids


def agreement(model, result):
    return snr(np.array(real_outputs(model, SAMPLES, "BUILTIN_REF")), np.array(real_outputs(result, SAMPLES)))


@pytest.mark.parametrize("fake", [pair, fake_quant])
def test_the_model_becomes_integer_with_its_own_scales(tmp_path, fake):
    model = residual(tmp_path / "net.tflite", fake)
    result, report = quantized(model)

    assert ops_and_grids(result) == (["QUANTIZE", "CONV_2D", "CONV_2D", "ADD", "DEQUANTIZE"], {*GRIDS, (2**-7, 0)})
    assert "kept 6 of 6 learned scales" in report["notes"][0]
    assert agreement(model, result) > 38


def test_a_microcontroller_needs_data_only_for_gaps(tmp_path):
    result, _ = quantized(residual(tmp_path / "whole.tflite", pair), "--target", "litert-micro")
    assert ops_and_grids(result) == (["CONV_2D", "CONV_2D", "ADD"], {*GRIDS, (2**-7, 0)})

    model = residual(tmp_path / "net.tflite", pair, gap=True)
    assert "give --data" in quantized(model, "--target", "litert-micro", code=1)
    result, report = quantized(model, "--target", "litert-micro", data=SAMPLES)
    assert "calibrated 1 activation " in " ".join(report["notes"])
    assert report["outputs"][0]["snr_db"] > 30


def test_the_lowest_code_moves_as_litert_does_not_take_it(tmp_path):
    net = Net()
    weights = np.eye(8, dtype="f").reshape(8, 1, 1, 8) * np.float32([-1, -1, *[0.5] * 6])
    inputs = [pair(net, net.input(IMAGE), IMAGE, *GRIDS[0]), pair(net, net.constant(weights), weights.shape, 2**-7, 0)]
    y = pair(net, net.op("CONV_2D", [*inputs, net.weights(8)], IMAGE, **STRIDES), IMAGE, *GRIDS[0])
    result, report = quantized(net.save(tmp_path / "net.tflite", [y]))

    assert "2 learned weight codes moved" in " ".join(report["warnings"])
    assert ops_and_grids(result)[1] == {GRIDS[0], (2**-7, 0)}


def test_narrow_activations_are_clamped(tmp_path):
    net = Net()
    a = conv(net, fake_quant(net, net.input(IMAGE, name="x"), IMAGE, *GRIDS[0]), pair)
    model = net.save(tmp_path / "net.tflite", [fake_quant(net, a, IMAGE, 2**-3, -121, bits=4)])
    result, _ = quantized(model)

    assert ops_and_grids(result)[0] == ["QUANTIZE", "CONV_2D", "MINIMUM", "DEQUANTIZE"]
    assert agreement(model, result) > 30


def test_a_join_converts_inputs_of_other_scales(tmp_path):
    net = Net()
    x = pair(net, net.input(IMAGE, name="x"), IMAGE, *GRIDS[0])
    parts = [pair(net, conv(net, x, pair), IMAGE, *grid) for grid in GRIDS[1:3]]
    joined = net.op("CONCATENATION", parts, [2, 8, 8, 8])
    model = net.save(tmp_path / "net.tflite", [pair(net, joined, [2, 8, 8, 8], 0.025, 0)])
    result, _ = quantized(model)

    assert ops_and_grids(result)[0].count("DEQUANTIZE") == 1
    assert agreement(model, result) > 35


@pytest.mark.parametrize("precision", ["w8", "fp16-weights"])
def test_fake_quant_is_a_float_op_where_its_scales_cannot_be_kept(tmp_path, precision):
    model = residual(tmp_path / "net.tflite", fake_quant)
    result, report = quantized(model, "--precision", precision)
    assert "FAKE_QUANT" in ops_and_grids(result)[0]
    assert f"with the precision {precision}, the ranges of FAKE_QUANT are not kept" in " ".join(report["warnings"])


def test_a_budget_is_refused_for_fake_quant(tmp_path):
    model = residual(tmp_path / "net.tflite", fake_quant)
    assert "leave out --min-snr" in quantized(model, "--min-snr", "20", data=SAMPLES, code=2)
