"""Tiny, dead and shared parameters."""

import numpy as np
import pytest
from nets import Job, net, normal, session, snr
from sketches import FORMATS, KERNELS, LITE, Sketch, lite_trial, onnx_trial, uniform, weights
from tflite_models import Net, run_litert

import bitwright


@pytest.mark.parametrize("options", [{}, {"precision": "uint8"}, {"granularity": "tensor"}])
@pytest.mark.parametrize("size", [5e-8, 0])
@pytest.mark.parametrize("format", ["onnx", *LITE])
def test_tiny_weights_keep_their_bias(tmp_path, format, options, size):
    sketch = Sketch(format, [1, 4, 5, 5])
    y = sketch.conv("x", normal(2, 4, 3, 3) * size, [5, -4.5])
    trial = sketch.trial(tmp_path, y, uniform(0, 1, 16, 4, 5, 5)).quantize(**options)
    assert trial.report.outputs[0].snr_db > 40
    assert format == "circle" or all(trial.snr(kernels=own) > 40 for own in KERNELS)


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_dead_filter_still_gives_its_bias(tmp_path, format, precision):
    sketch, sizes = Sketch(format, [1, 4, 5, 5]), np.float32([1e-25] + [1] * 7)
    y = sketch.conv("x", weights(8, 4, 3, 3) * sizes[:, None, None, None], [-1.2] + [0.1] * 7)
    trial = sketch.trial(tmp_path, y).quantize(precision=precision)
    if format == "circle":  # LiteRT has no kernel for its 16-bit weights.
        dead = bitwright.run(trial.out, trial.stored(trial.samples))[y][..., 0]
    else:
        dead = trial.outputs()[:, 0]
    np.testing.assert_allclose(dead, -1.2, atol=0.05 if precision == "int8" else 0.001)


@pytest.mark.parametrize("format", ["onnx", *LITE])
def test_blocks_of_tiny_weights_get_scales_that_float16_holds(tmp_path, format):
    sketch = Sketch(format, [1, 64])
    y = sketch.dense("x", uniform(-1, 1, 64, 64) * np.float32([0, 1e-7, 1e-5, *[1] * 61])[:, None])
    options = {"float_type": "fp16"} if format == "onnx" else {}
    trial = sketch.trial(tmp_path, y).quantize(precision="w4", data=False, **options)
    assert trial.snr() > 18
    assert np.abs(trial.outputs()[:, :3]).max() < 1e-3


@pytest.mark.parametrize("format", FORMATS)
def test_a_dead_tensor_is_named_and_the_next_bias_survives(tmp_path, format):
    sketch, filters = Sketch(format, [1, 4, 5, 5]), weights(4, 4, 1, 1)
    filters[0] = 0
    dead = sketch.unary("Relu", sketch.conv("x", filters, [-100] * 4), "dead")
    trial = sketch.trial(tmp_path, sketch.conv(dead, filters, [0.3] * 4)).quantize()
    assert trial.said("'dead", "zero for every sample")
    np.testing.assert_allclose(trial.outputs(), 0.3, atol=0.005)


def test_a_shared_bias_is_stored_once_per_input_scale(tmp_path):
    text = """(float[1,4,5,5] x) => (float[1,4,5,5] y, float[1,4,5,5] z) {
        [small] y = Conv(x, w, b) e = Exp(x) [large] z = Conv(e, w, b) }"""
    job = Job(tmp_path, net(text, w=(4, 4, 1, 1), b=(4,)), uniform(0, 2.5, 16, 4, 5, 5)).quantize()
    for name in ("small", "large"):
        data, weight, bias = (job.operand(name, index)[1] for index in range(3))
        np.testing.assert_allclose(bias, data * weight, rtol=1e-6)
    assert sum(list(tensor.dims) == [4, 4, 1, 1] for tensor in job.graph.initializer) == 1


@pytest.mark.parametrize("format", LITE)
def test_a_shared_bias_follows_each_input_scale_in_tflite(tmp_path, format):
    sketch = Sketch(format, [1, 4, 5, 5])
    shared = sketch.constant(weights(4, 4, 1, 1)), sketch.constant(normal(4))
    y = sketch.join(sketch.conv("x", *shared), sketch.conv(sketch.unary("Exp", "x"), *shared))
    trial = sketch.trial(tmp_path, y, uniform(0, 2.5, 16, 4, 5, 5)).quantize()
    small, large = ([own.quantization.scale for own in inputs] for inputs, _, _ in trial.operators("CONV_2D"))
    assert large[0] > 4 * small[0]
    for data, weight, bias in (small, large):
        np.testing.assert_allclose(bias, data * weight, rtol=1e-6)
    assert trial.snr() > 30


@pytest.mark.parametrize("format", ["onnx", *LITE])
def test_a_table_that_is_also_a_weight_is_stored_once_or_the_report_says_why(tmp_path, format):
    table, ids = weights(8000, 256), np.int32([[5, 77, 7999, 0]])
    if format == "onnx":
        text = """(int32[1,4] x) => (float[1,4,8000] y) {
            rows = Gather(table, x) turned = Transpose(table) y = MatMul(rows, turned) }"""
        trial = onnx_trial(net(text, table=table), tmp_path, None)
    else:
        built = Net()
        stored = built.constant(table)
        rows = built.op("GATHER", [stored, built.input([1, 4], "int32")], [1, 4, 256])
        turned = built.op("TRANSPOSE", [stored, [1, 0]], [256, 8000])
        trial = lite_trial(built, [built.op("BATCH_MATMUL", [rows, turned], [1, 4, 8000])], tmp_path, format, None)
    trial.quantize(precision="dynamic", data=False)
    if format == "circle":
        assert trial.said("larger than") and [node.op for node in trial.report.nodes if node.reason] == ["GATHER"]
    else:
        assert trial.out.stat().st_size < 0.28 * table.nbytes and not trial.said("larger than")
    [actual] = (
        run_litert(trial.runnable(trial.out), [ids]) if trial.is_lite else session(trial.out).run(None, {"x": ids})
    )
    assert snr(table[ids] @ table.T, actual) > 30
