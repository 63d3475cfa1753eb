"""ONNX models that already hold QuantizeLinear and DequantizeLinear, judged by what their nodes say."""

import numpy as np
import onnx
import pytest
from learned_models import (
    FLOAT_KERNELS,
    PADS,
    Trained,
    activation_scales,
    agreement,
    as_written,
    assert_no_float_islands,
    assert_weights_kept,
    floats,
    residual,
    said,
)
from nets import Job, command, normal, residual_net, snr
from onnxruntime import quantization


@pytest.mark.parametrize("per_channel", [True, False])
@pytest.mark.parametrize(("dtype", "top"), [("uint8", None), ("int8", None), ("uint8", 127)])
def test_scales_and_codes_are_kept_without_data(tmp_path, dtype, top, per_channel):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, dtype, top, per_channel=per_channel)).quantize(data=False)

    assert activation_scales(job.out) == floats(0.021, 0.011, 0.012, 0.013, 0.014)
    assert_weights_kept(job, trained, "stem", "middle", "last")
    assert "kept 8 of 8 learned scales" in said(job)
    assert agreement(job) > 38
    assert_no_float_islands(job)
    assert {tensor.name for tensor in job.graph.initializer} <= {name for n in job.graph.node for name in n.input}
    command("verify", job.out)


@pytest.mark.parametrize("target", ["onnxruntime-arm", "onnx", "tensorrt"])
def test_other_targets_keep_them_too(tmp_path, target):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, "int8")).quantize("--target", target)

    assert activation_scales(job.out) == floats(0.021, 0.011, 0.012, 0.013, 0.014)
    assert_weights_kept(job, trained, "stem", "middle", "last")
    assert job.report["calibration_samples"] == 0
    assert agreement(job, exact=True) > 38


def test_steps_that_the_target_lacks_are_reported_and_still_clamp(tmp_path):
    trained = Trained()
    a = trained.fake(trained.conv(trained.fake("x", 0.03, 128), "stem"), 0.01)  # The only ReLU is this range.
    job = trained.job(tmp_path, trained.conv(a, "last")).quantize("--target", "tensorrt")

    assert "kept 3 of 4" in said(job)
    assert "1 learned scale not kept, as symmetric int8 activations cannot hold" in said(job, "warnings")
    assert agreement(job, exact=True) > 35


def test_codes_past_the_pair_limit_are_stored_unsigned(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, most=127.5))
    assert trained.stem_codes.min() == -128

    job.quantize()
    assert job.operand("stem", 1)[0].dtype == np.uint8
    assert "stored exactly as uint8" in said(job)
    assert_weights_kept(job, trained, "stem", "middle", "last")
    assert_no_float_islands(job)
    assert agreement(job) > 38

    job.quantize("--target", "onnxruntime-vnni")
    assert job.operand("stem", 1)[0].dtype == np.int8
    assert_weights_kept(job, trained, "stem", "middle", "last")


def test_seven_bit_activations_leave_room_for_any_signed_codes(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, top=127, most=127.5)).quantize()

    assert job.operand("stem", 1)[0].dtype == np.int8
    assert_weights_kept(job, trained, "stem", "middle", "last")
    assert agreement(job) > 38

    model = onnx.load(job.out)
    for tensor in model.graph.initializer:
        if tensor.name.startswith("limit") and onnx.numpy_helper.to_array(tensor) == 127:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(128, "uint8"), tensor.name))
    onnx.save(model, tmp_path / "wider.onnx")
    assert "neighbouring weights" in command("verify", tmp_path / "wider.onnx", code=3).stdout


def test_codes_stay_with_a_warning_where_the_target_has_no_other_form(tmp_path):
    (tmp_path / "signed.json").write_text('{"version": 1, "extends": "onnxruntime", "precisions": {"uint8": null}}')
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, most=127))
    job.quantize("--target", tmp_path / "signed.json", "--keep-failed")  # This CPU may be one that saturates.

    assert_weights_kept(job, trained, "stem", "middle", "last")
    assert "3 layers may saturate" in said(job, "warnings")


@pytest.mark.parametrize("between", [False, True])
def test_affine_ops_are_folded_and_leave_no_float_islands(tmp_path, between):
    trained = Trained()
    x = trained.fake("x", 0.03, 128)
    gains = np.float32([1, -0.5, 0.8, 1.2, -1, 0.7, 0.9, 1.1])
    for i in range(5):
        x = trained.conv(x, f"conv{i}")
        x = trained.fake(x, 0.04, 128) if between else x
        x = trained.op("Mul", x, trained.constant(gains.reshape(8, 1, 1)))
        x = trained.fake(
            trained.op("Relu", trained.op("Add", x, trained.constant(normal(8, 1, 1) / 4))), 0.01 + i / 999
        )
    job = trained.job(tmp_path, x).quantize(data=False)

    assert_no_float_islands(job)
    assert activation_scales(job.out) == floats(0.03, *(0.01 + i / 999 for i in range(5)))
    codes, scale, _ = job.operand("conv3", 1)
    assert np.array_equal(codes, trained.conv3_codes * np.sign(gains).reshape(8, 1, 1, 1))
    np.testing.assert_allclose(scale, trained.conv3_scale * np.abs(gains), rtol=1e-6)
    assert ("5 learned scales not kept, as they lay between" in said(job, "warnings")) == between
    assert agreement(job) > (22 if between else 35)


def test_a_rounding_stays_where_what_follows_cannot_be_folded(tmp_path):
    trained = Trained()
    a = trained.fake(trained.conv(trained.fake("x", 0.03, 128), "stem"), 0.01, 128)
    job = trained.job(tmp_path, trained.op("Mul", a, trained.constant(normal(8, 8)))).quantize(data=False)

    assert activation_scales(job.out) == floats(0.03, 0.01)
    assert agreement(job) > 40


def test_a_batch_norm_that_undoes_a_division_changes_no_scale(tmp_path):
    trained = Trained()
    gain, variance = normal(8), np.abs(normal(8, seed=2)) + np.float32(0.1)
    factors = gain / np.sqrt(variance + np.float32(1e-5))
    a = trained.conv(trained.fake("x", 0.03, 128), "stem", per_channel=False)
    a = trained.op("Div", a, trained.constant(factors.reshape(8, 1, 1)))
    a = trained.op("BatchNormalization", a, *map(trained.constant, [gain, normal(8) / 4, normal(8) / 4, variance]))
    job = trained.job(tmp_path, trained.fake(a, 0.02, 100)).quantize(data=False)

    assert_weights_kept(job, trained, "stem")
    assert_no_float_islands(job)
    assert agreement(job) > 40


@pytest.mark.parametrize("after", [False, True])
def test_a_rounding_before_a_relu_takes_it_over(tmp_path, after):
    trained = Trained()
    a = trained.op("Relu", trained.fake(trained.conv(trained.fake("x", 0.03, 128), "stem"), 0.01, 140))
    a = trained.fake(a, 0.01, 140) if after else a
    job = trained.job(tmp_path, trained.fake(trained.conv(a, "last"), 0.02, 128)).quantize(data=False)

    assert activation_scales(job.out) == floats(0.03, 0.01, 0.02)
    assert_no_float_islands(job)
    assert agreement(job) > 40


def test_one_tensor_keeps_two_scales(tmp_path):
    trained = Trained()
    a = trained.conv(trained.fake("x", 0.03, 128), "stem")
    b = trained.fake(trained.conv(trained.fake(a, 0.031, 128), "wide"), 0.032, 128)
    c = trained.fake(trained.conv(trained.fake(a, 0.007, 128), "fine"), 0.02, 128)
    job = trained.job(tmp_path, trained.op("Sub", b, c)).quantize(data=False)

    assert activation_scales(job.out) == floats(0.03, 0.031, 0.032, 0.007, 0.02)
    assert job.kernels()["QLinearConv"] == 3
    assert agreement(job) > 30


@pytest.mark.parametrize("data", [True, False])
@pytest.mark.parametrize("zero", [0, 128])
def test_a_range_that_clips_is_not_forced_on_other_readers(tmp_path, zero, data):
    trained = Trained()
    a = trained.conv(trained.fake("x", 0.03, 128), "stem")
    b = trained.conv(trained.fake(a, 0.005 if zero else 0.02, zero), "last")
    job = trained.job(tmp_path, trained.op("Sub", a, b)).quantize(data=data)

    assert agreement(job) > 30


def inputs_only(trained):
    """As for TensorRT: only the inputs of layers are rounded."""
    a = trained.op("Relu", trained.conv(trained.fake("x", 0.03, 0, "int8"), "stem"))
    b = trained.op("Relu", trained.op("Add", a, trained.conv(trained.fake(a, 0.031, 0, "int8"), "middle")))
    pooled = trained.fake(trained.op("Flatten", trained.op("GlobalAveragePool", b)), 0.011, 0, "int8")
    return trained.op("Gemm<transB=1>", pooled, trained.weights("head", 10, 8), name="head")


def test_only_the_gaps_are_calibrated(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, inputs_only(trained), "N,10").quantize()

    assert "calibrated 2 activations" in said(job)
    assert len(activation_scales(job.out) - floats(0.03, 0.031, 0.011)) == 2
    assert activation_scales(job.out) > floats(0.03, 0.031, 0.011)
    assert_weights_kept(job, trained, "stem", "middle", "head")
    assert_no_float_islands(job)
    assert agreement(job) > 35


def test_without_data_the_gaps_stay_float(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, inputs_only(trained), "N,10").quantize(data=False)

    assert [job.nodes[name]["precision"] for name in ("stem", "middle", "head")] == ["w8", "w8", "int8"]
    assert "give --data to calibrate them" in said(job, "warnings")
    assert_weights_kept(job, trained, "stem", "middle", "head")
    assert agreement(job) > 35


def test_layers_without_scales_are_quantized_unless_excluded(tmp_path):
    trained = Trained()
    a = trained.op(f"Conv{PADS}", "x", trained.constant(normal(8, 8, 3, 3) / 9), name="stem")
    job = trained.job(tmp_path, trained.fake(trained.conv(trained.fake(a, 0.03, 128), "last"), 0.031, 128))

    assert job.quantize().kernels()["QLinearConv"] == 2
    assert_weights_kept(job, trained, "last")
    assert agreement(job) > 30
    assert job.quantize("--exclude", "stem").kernels()["QLinearConv"] == 1
    assert agreement(job) > 40
    assert "stay float, and have the rounded values: 'last_w'" in said(job.quantize("--exclude", "last"), "warnings")


def test_integer_weights_alone_get_calibrated_activations(tmp_path):
    trained = Trained()
    trained.weights("stem", 8, 8, 3, 3)
    operands = map(trained.constant, [trained.stem_codes.astype("int8"), trained.stem_scale])
    job = trained.job(
        tmp_path, trained.op(f"Conv{PADS}", "x", trained.op("DequantizeLinear<axis=0>", *operands), name="stem")
    )

    assert_weights_kept(job.quantize(), trained, "stem")
    assert_no_float_islands(job)
    assert "already quantized" in command("quantize", job.model, "-o", tmp_path / "w.onnx", code=1).stderr


def test_a_transposed_weight_keeps_its_scales(tmp_path):
    trained = Trained()
    a = trained.op(
        "MatMul", trained.fake("x", 0.03, 128), trained.op("Transpose", trained.weights("dense", 5, 8)), name="dense"
    )
    job = trained.job(tmp_path, trained.fake(trained.op("Add", a, trained.constant(normal(5))), 0.04, 128), "N,8,8,5")
    job.quantize("--target", "onnx", data=False)

    codes, scale, _ = job.operand("dense", 1)
    assert np.array_equal(codes, trained.dense_codes.T)
    assert np.array_equal(scale, trained.dense_scale)
    assert agreement(job) > 35


def test_weights_with_a_zero_point_keep_it(tmp_path):
    trained = Trained()
    weights = trained.fake(trained.constant(normal(8, 8, 3, 3) / 9 + np.float32(0.05)), 0.002, 90)
    a = trained.op(f"Conv{PADS}", trained.fake("x", 0.03, 128), weights, name="stem")
    job = trained.job(tmp_path, trained.fake(a, 0.03, 128)).quantize()

    assert job.operand("stem", 1)[1:] == [np.float32(0.002), 90]
    assert agreement(job) > 45


def test_a_scale_is_raised_where_the_bias_would_overflow(tmp_path):
    trained = Trained()
    weights = trained.fake(trained.constant(normal(8, 8, 3, 3) * np.float32(1e-9)), 1e-10, dtype="int8")
    a = trained.op(f"Conv{PADS}", trained.fake("x", 0.03, 128), weights, trained.constant(normal(8)))
    job = trained.job(tmp_path, trained.fake(a, 0.03, 128)).quantize()

    assert "kept 2 of 3" in said(job)
    assert "bias would overflow" in said(job, "warnings")
    assert agreement(job) > 45


def test_an_activation_with_a_scale_per_channel_gets_one(tmp_path):
    trained = Trained()
    a = trained.conv(trained.fake("x", np.linspace(0.025, 0.03, 8), 128), "stem")
    job = trained.job(tmp_path, trained.fake(a, 0.031, 128)).quantize(data=False)

    assert "an activation can have only one scale: 'x'" in said(job, "warnings")
    assert agreement(job) > 30


def test_sixteen_bit_scales_choose_their_precision(tmp_path):
    trained = Trained()
    a = trained.conv(trained.fake("x", 1e-4, 0, "int16"), "stem")
    job = trained.job(tmp_path, trained.fake(a, 2e-4, 0, "int16"), opset=21).quantize(data=False)

    assert job.report["precision"] == "int16"
    assert activation_scales(job.out) == floats(1e-4, 2e-4)
    assert agreement(job) > 70


def test_integer_inputs_and_outputs_have_the_learned_scales(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained))
    job.quantize("--input-type", "uint8", "--output-type", "uint8", data=False)

    ports = [(np.float32(port["scale"]), port["zero_point"]) for port in job.report["quantized_ports"]]
    assert ports == [(np.float32(0.021), 128), (np.float32(0.014), 128)]
    assert set(job.kernels()) == {"QLinearConv", "QLinearAdd"}


def random_model(random):
    """Layers have no bias, whose rounding would be the only error."""
    trained = Trained()

    def fake(x):
        dtype, zero, top = [("uint8", 0, None), ("uint8", 100, None), ("int8", 0, None), ("uint8", 50, 127)][
            random.integers(4)
        ]
        return trained.fake(x, random.choice([0.0107, 0.0171, 0.0293]), zero, dtype, top)

    values = [fake("x")]
    for i in range(8):
        x, other = values[-1], values[random.integers(len(values))]
        op = random.choice(["Conv", "Conv", "Add", "Sub", "Relu", "Clip", "MaxPool", "Transpose", "Join"])
        if op == "Conv":
            x = trained.op(f"Conv{PADS}", x, trained.weights(f"conv{i}", 8, 8, 3, 3, most=random.choice([63, 127.5])))
        elif op == "Clip":
            x = fake(trained.op("Clip", x, trained.constant(np.float32(0)), trained.constant(np.float32(0.9))))
        elif op == "Join":
            x = trained.op(
                "Conv", fake(trained.op("Concat<axis=1>", x, other)), trained.weights(f"join{i}", 8, 16, 1, 1)
            )
        else:
            options = {"MaxPool": "<kernel_shape=[3,3], pads=[1,1,1,1]>", "Transpose": "<perm=[0,1,3,2]>"}
            x = trained.op(op + options.get(op, ""), x, *([other] if op in ("Add", "Sub") else []))
        values.append(fake(x) if random.random() < 0.7 else x)
    return trained, values[-1]


@pytest.mark.parametrize("seed", range(6))
def test_random_models_compute_what_they_did(tmp_path, seed):
    trained, y = random_model(np.random.default_rng(seed))
    target = ["onnxruntime", "onnxruntime-arm", "onnx"][seed % 3]
    job = trained.job(tmp_path, y).quantize("--target", target, data=False)

    assert "not kept" not in said(job, "warnings")
    assert snr(as_written(job.model, job.samples), as_written(job.out, job.samples)) > 28


@pytest.mark.parametrize(("options", "precision"), [([], "w8"), (["--precision", "dynamic"], "dynamic")])
def test_rounded_weights_alone_need_no_data(tmp_path, options, precision):
    trained = Trained()
    rows = trained.op("Flatten", trained.conv("x", "stem", most=127))
    y = trained.op("Gemm<transB=1>", rows, trained.weights("head", 10, 512, most=127), name="head")
    job = trained.job(tmp_path, y, "N,10").quantize(*options, data=False)

    assert job.nodes["head"]["precision"] == precision
    assert "kept 2 of 2" in said(job)
    assert job.out.stat().st_size < job.model.stat().st_size / 2
    assert agreement(job) > 35


def test_four_bit_weights_are_packed_and_wider_ones_are_not(tmp_path):
    trained = Trained()
    x = trained.fake("x", 0.03, 128)
    for name, most in {"stem": 63, "narrow": 7, "wide": 63, "last": 63}.items():
        x = trained.fake(trained.conv(x, name, most=most), 0.031, 128)
    job = trained.job(tmp_path, x).quantize("--precision", "w4a8")

    assert [job.nodes[name]["precision"] for name in ("narrow", "wide")] == ["w4a8", "int8"]
    assert "kept 9 of 9" in said(job)
    assert agreement(job) > 35


def test_roundings_in_a_branch_are_kept(tmp_path):
    trained = Trained()
    x = trained.fake("x", 0.03, 128)
    outer = trained.lines
    branches = []
    for name, scale in {"then": 0.011, "else": 0.012}.items():
        trained.lines = []
        y = trained.fake(trained.op("Relu", trained.conv(x, name + "_conv")), scale, top=127)
        branches.append(f"{name}_branch = {name}_body () => (float[N,8,8,8] {y}) {{ {' '.join(trained.lines)} }}")
    trained.lines = outer
    positive = trained.op("Greater", trained.op("ReduceMean<keepdims=0>", "x"), trained.constant(np.float32(0)))
    job = trained.job(tmp_path, trained.op(f"If<{', '.join(branches)}>", positive)).quantize(data=False)

    assert "kept 5 of 5" in said(job)
    assert agreement(job) > 40


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.feeds = ({"x": sample[None]} for sample in samples)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("extras", [{}, {"ActivationSymmetric": True, "DedicatedQDQPair": True}])
def test_onnx_runtimes_signed_file_becomes_a_fast_one(tmp_path, extras):
    job = Job(tmp_path, residual_net())
    job.model, real = tmp_path / "qdq.onnx", job.model
    quantization.quantize_static(real, job.model, Reader(job.samples), per_channel=True, extra_options=extras)
    job.quantize(data=False)

    assert activation_scales(job.out) <= activation_scales(job.model)
    assert "not kept" not in said(job, "warnings")
    assert not FLOAT_KERNELS & set(job.kernels())
    assert agreement(job) > 35


def test_the_result_is_finished_for_its_target_and_can_move_to_another(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, top=127)).quantize()
    job.model = job.out.rename(tmp_path / "first.onnx")

    assert "already quantized" in command("quantize", job.model, "-o", job.out, "--data", job.data, code=1).stderr
    assert not job.out.exists()
    assert_weights_kept(job.quantize("--target", "onnxruntime-arm"), trained, "stem", "middle", "last")
    assert agreement(job, exact=True) > 38


def test_integer_ops_are_refused(tmp_path):
    job = Job(tmp_path, residual_net())
    quantization.quantize_static(job.model, job.out, Reader(job.samples), quantization.QuantFormat.QOperator)

    assert "already quantized" in command("quantize", job.out, "-o", tmp_path / "again.onnx", code=1).stderr


def test_a_scale_of_zero_is_refused(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, trained.conv(trained.fake("x", 0.0), "stem"))

    assert "not a positive, finite number" in command("quantize", job.model, "-o", job.out, code=1).stderr


@pytest.mark.parametrize("option", ["--precision w8", "--precision fp16", "--effort max", "--min-snr 30"])
def test_options_that_cannot_keep_the_scales_are_refused(tmp_path, option):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained))

    message = command("quantize", job.model, "-o", job.out, "--data", job.data, *option.split(), code=2).stderr
    assert "leave out" in message
    assert not job.out.exists()
