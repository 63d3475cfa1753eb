"""convert and edit, on all three formats."""

import numpy as np
import onnx
import pytest
from nets import command, net, normal
from test_tflite_quantize import quantized, small_cnn
from tflite_models import Net, run_litert

import bitwright

X = np.random.default_rng(2).uniform(-1, 1, (16, 4)).astype("f")
WEIGHTS = np.array([[-128, 5, 9, 100], [3, -70, 127, 0], [20, 30, -40, 50]], "int8")
BIAS = np.array([1000, -2000, 300], "int32")
STEP = 0.05


def two_layers(path, weights=WEIGHTS):
    """int8 throughout. The layers share their weights and bias, and read the input as it is and after a reshape."""
    model = Net()
    x = model.input([1, 4], "int8", name="x", scale=0.01, zero_point=-3)
    w = model.constant(weights, name="w", scale=0.01)
    b = model.constant(BIAS, name="b", scale=0.0001)
    moved = model.tensor([1, 4], "int8", "moved", scale=0.01, zero_point=-3)
    model.node("RESHAPE", [x, [1, 4]], [moved], new_shape=[1, 4])
    ends = [model.tensor([1, 3], "int8", name, scale=STEP, zero_point=4) for name in "yz"]
    model.node("FULLY_CONNECTED", [x, w, b], ends[:1])
    model.node("FULLY_CONNECTED", [moved, w, b], ends[1:])
    return model.save(path, ends)


def expected(input_scale=0.01):
    real = np.round(X / input_scale) * input_scale @ (WEIGHTS.T * 0.01) + BIAS * 0.0001
    return np.round(real / STEP) * STEP


def assert_close(actual, wanted):
    """A tie may round either way."""
    np.testing.assert_allclose(actual, wanted, atol=STEP * 1.01)
    assert np.mean(np.abs(actual - wanted) > STEP / 10) < 0.1


@pytest.fixture(params=[".tflite", ".circle", ".onnx"])
def model(request, tmp_path):
    path = tmp_path / f"model{request.param}"
    bitwright.convert(two_layers(tmp_path / "source.tflite"), path)
    return path


@pytest.fixture
def out(model):
    return model.with_stem("out")


def scales(path):
    return {t.name: (t.type, list(t.scale), list(t.zero_point)) for t in bitwright.inspect(path).quantized}


def port_types(path):
    inspection = bitwright.inspect(path)
    return {port.name: port.type for port in [*inspection.inputs, *inspection.outputs]}


def test_each_format_computes_the_same(model):
    assert bitwright.inspect(model).format == model.suffix[1:]
    assert port_types(model) == dict.fromkeys("xyz", "int8")
    assert_close(bitwright.run(model, X)["z"], expected())


def test_circle_converts_back_without_loss(tmp_path):
    source = two_layers(tmp_path / "a.tflite")
    command("convert", source, "-o", tmp_path / "same.tflite")
    command("convert", source, "-o", tmp_path / "a.circle")
    command("convert", tmp_path / "a.circle", "-o", tmp_path / "back.tflite")
    assert (tmp_path / "a.circle").read_bytes()[4:8] == b"CIR0"
    codes = [np.array([[-128, 0, 50, 127]], "int8")]
    np.testing.assert_array_equal(run_litert(tmp_path / "back.tflite", codes), run_litert(source, codes))


@pytest.mark.parametrize("fake_quantize", [False, True])
def test_an_int8_convolution_loads_as_onnx(tmp_path, fake_quantize):
    source = Net()
    x = source.input([1, 2, 2, 4], "int8", scale=0.01)
    w = source.constant((WEIGHTS // 2).reshape(3, 1, 1, 4), scale=0.02)
    y = source.tensor([1, 2, 2, 3], "int8", "y", scale=STEP)
    source.node("CONV_2D", [x, w, source.constant(BIAS, scale=0.0002)], [y], stride_w=1, stride_h=1)
    model = source.save(tmp_path / "a.tflite", [y])
    bitwright.convert(model, out := tmp_path / "a.onnx", fake_quantize=fake_quantize)
    onnx.checker.check_model(out, full_check=True)
    images = X.reshape(4, 2, 2, 4)
    assert_close(bitwright.run(out, images)["y"], bitwright.run(model, images)["y"])


def test_convert_fixes_shapes_and_cuts(tmp_path):
    source = Net()
    hidden = source.op("TANH", [source.input([None, 4], name="x")], [None, 4], name="hidden")
    path = source.save(tmp_path / "a.tflite", [source.op("NEG", [hidden], [None, 4])])
    for out in [tmp_path / "b.tflite", tmp_path / "b.onnx"]:
        bitwright.convert(path, out, input_shape="2x4", outputs="hidden")
        assert [(port.name, port.shape) for port in bitwright.inspect(out).outputs] == [("hidden", "[2,4]")]
        np.testing.assert_allclose(bitwright.run(out, X)["hidden"].reshape(X.shape), np.tanh(X), atol=1e-5)
    with pytest.raises(bitwright.Error, match="only sizes that are not fixed"):
        bitwright.convert(path, tmp_path / "c.tflite", input_shape="2x5")


def test_convert_writes_external_data(proto, tmp_path):
    bitwright.convert(proto, tmp_path / "a.onnx", external_data="a.bin")
    assert (tmp_path / "a.bin").stat().st_size > (tmp_path / "a.onnx").stat().st_size
    assert onnx.load(tmp_path / "a.onnx").graph.initializer[1].raw_data == proto.graph.initializer[1].raw_data


def test_convert_refuses_what_it_cannot_do(proto, tmp_path):
    source = Net()
    y = source.op("Second", [source.op("First", [source.input([4])], [4])], [4])
    custom = source.save(tmp_path / "custom.tflite", [y])
    for model, name, options, message in [
        (custom, "a.onnx", {}, "no ONNX form of First .* Second "),
        (custom, "a.pb", {}, "its suffix chooses the format"),
        (custom, "a.circle", {"external_data": "w"}, "only ONNX has external data"),
        (custom, "custom.tflite", {}, "would replace an input"),
        (proto, "a.tflite", {}, "ONNX cannot be converted to tflite"),
    ]:
        with pytest.raises(bitwright.Error, match=message):
            bitwright.convert(model, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [custom]


def test_fake_quantization_keeps_the_rounding(model, out):
    command("convert", model, "-o", out, "--fake-quantize")
    assert port_types(out) == dict.fromkeys("xyz", "float32")
    assert not any(tensor.constant for tensor in bitwright.inspect(out).quantized)
    assert "x_FQ_Quantize" in scales(out)
    for result in bitwright.run(out, X).values():
        assert_close(result, expected())


def test_fake_quantization_rounds_after_a_move_that_rescales(tmp_path):
    source = Net()
    x = source.input([1, 4], "uint8", scale=0.01, zero_point=128)
    y = source.tensor([1, 8], "uint8", "y", scale=0.25, zero_point=128)
    source.node("CONCATENATION", [x, x], [y], axis=1)
    bitwright.convert(source.save(tmp_path / "a.tflite", [y]), tmp_path / "b.tflite", fake_quantize=True)
    [result] = run_litert(tmp_path / "b.tflite", [np.array([[0.1, 0.2, -0.7, 1.0]], "f")])
    assert result.tolist() == [[0, 0.25, -0.75, 1] * 2]


def test_requantizing_changes_no_value(model, out):
    bitwright.edit(model, out, requantize="uint8")
    before, after = scales(model), scales(out)
    assert after["w"] == ("uint8", before["w"][1], [128]) and after["b"] == before["b"]
    assert after["x"] == ("uint8", before["x"][1], [125])
    assert_close(bitwright.run(out, X)["y"], expected())


def test_requantizing_back_restores_the_scales(tmp_path):
    model = two_layers(tmp_path / "a.tflite", WEIGHTS.clip(-127, 127))
    bitwright.edit(model, out := tmp_path / "b.tflite", requantize="uint8")
    bitwright.edit(out, back := tmp_path / "c.tflite", requantize="int8")
    assert scales(back) == scales(model)


def test_a_forced_scale_gives_a_shared_bias_a_copy(model, out):
    moved = "moved_q" if model.suffix == ".onnx" else "moved"
    command("edit", model, "-o", out, "--force-qparam", "x", "0.02", "-5", "--copy-qparam", "x", moved)
    assert scales(out)["x"] == scales(out)[moved] == ("int8", [np.float32(0.02)], [-5])
    for result in bitwright.run(out, X).values():
        assert_close(result, expected(input_scale=0.02))


def test_a_newly_broken_rule_is_an_error_and_an_old_one_a_warning(tmp_path):
    model = two_layers(tmp_path / "a.tflite", WEIGHTS.clip(-127, 127))
    assert bitwright.edit(model, tmp_path / "b.tflite", force_qparam=[("y", 0.1, 0)]) == []
    out = tmp_path / "c.tflite"
    assert "bias" in command("edit", model, "-o", out, "--force-qparam", "b", "0.5", "0", code=3).stderr
    assert "RESHAPE" in command("edit", model, "-o", out, "--copy-qparam", "y", "x", code=3).stderr
    assert not out.exists()
    flawed = two_layers(tmp_path / "flawed.tflite")
    assert "Warning: FULLY_CONNECTED" in command("edit", flawed, "-o", out, "--force-qparam", "y", "0.1", "0").stdout


@pytest.mark.parametrize("precision", ["int8", "dynamic", "w8", "w4a8"])
def test_weights_that_litert_cannot_take_as_uint8_are_refused(tmp_path, precision):
    source = small_cnn(tmp_path / "net.tflite")
    model, _ = quantized(source, "--precision", precision, data=normal(16, 8, 8, 8))
    done = command("edit", model, "-o", out := tmp_path / "b.tflite", "--requantize", "uint8", code=3)
    assert "weights must" in done.stderr and not out.exists()


@pytest.mark.parametrize("type", ["float32", "uint8"])
def test_the_types_of_inputs_and_outputs_change_and_change_back(model, out, type):
    bitwright.edit(model, out, input_type=type, output_type={"y": type})
    assert port_types(out) == {"x": type, "y": type, "z": "int8"}
    assert_close(bitwright.run(out, X)["y"], expected())
    bitwright.edit(out, back := out.with_stem("back"), input_type="int8", output_type="int8")
    assert scales(back) == scales(model)


def test_a_quantized_onnx_model_gets_16_bit_ends(proto, samples, tmp_path):
    bitwright.quantize(proto, samples).save(model := tmp_path / "a.onnx")
    bitwright.edit(model, out := tmp_path / "b.onnx", input_type="int16")
    assert port_types(out)["x"] == "int16"
    assert bitwright.compare(model, out, samples).outputs[0].snr_db > 40


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("", 2, "nothing to edit"),
        ("--requantize int16", 2, "choose uint8 or int8"),
        ("--requantize int8", 1, "no tensor is quantized to uint8"),
        ("--force-qparam x 0,5 0", 2, "--force-qparam x 0,5 0"),
        ("--force-qparam x 0.5 1.5", 2, "whole zero point"),
        ("--force-qparam x 0.5", 2, "--force-qparam"),
        ("--force-qparam x 0 0", 2, "give a positive number"),
        ("--force-qparam x 0.5 128", 1, "give -128 to 127"),
        ("--force-qparam x 1e-12 0", 1, "the bias 'b' would not fit int32"),
        ("--copy-qparam x movd", 1, "did you mean 'moved'"),
        ("--input-type q=uint8", 1, "no such input"),
    ],
)
def test_a_bad_edit_writes_nothing(tmp_path, words, code, message):
    model, out = two_layers(tmp_path / "a.tflite"), tmp_path / "b.tflite"
    [line] = command("edit", model, "-o", out, *words.split(), code=code).stderr.splitlines()
    assert message in line and not out.exists()


def test_a_float_model_has_no_range_for_an_integer_input(proto, tmp_path):
    with pytest.raises(bitwright.Error, match="the range of 'x' is not known"):
        bitwright.edit(proto, tmp_path / "a.onnx", input_type="uint8")


def test_ops_with_their_own_scales_are_refused(tmp_path):
    model = net("(float[2] x) => (uint8[2] y) { y, s, z = DynamicQuantizeLinear(x) }")
    with pytest.raises(bitwright.Error, match=r"DynamicQuantizeLinear .* handles its own scales"):
        bitwright.convert(model, tmp_path / "a.onnx", fake_quantize=True)
