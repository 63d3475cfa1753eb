"""Graphs that converters to float16 leave ill-typed or overflowing. test_half.py has the rules one by one."""

import numpy as np
import pytest
from nets import Job, net, normal
from sketches import LITE, Sketch, weights
from test_half import F16, F32, FP16, evaluated, reads, true_snr

import bitwright


def test_integers_that_are_cast_meet_floats_in_one_type(tmp_path):
    text = """(float[N,8] x, int64[1,8] counts) => (float[N,64] y) {
        c = Cast<to=1>(counts) [product] p = Mul(c, x) y = MatMul(p, w) }"""
    job = Job(tmp_path, net(text, w=(8, 64))).quantize(*FP16, data=False)
    assert len(set(reads(job, "product"))) == 1
    assert true_snr(job, counts=np.arange(8)[None]) > 50


def test_sizes_that_are_computed_in_floats_stay_exact(tmp_path):
    text = """(float[N,4,T] x) => (float[N,4,U] y) {
        a = Conv(x, w) s = Shape<start=2>(a) f = Cast<to=1>(s) [less] g = Sub(f, one) end = Cast<to=7>(g)
        y = Slice(a, start, end, axis) }"""
    job = Job(tmp_path, net(text, w=(4, 4, 1), one=1.0, start=[0], axis=[2]), normal(2, 4, 4100)).quantize(*FP16)
    assert reads(job, "less") == [F32, F32]
    assert evaluated(job.out, x=job.samples).shape == (2, 4, 4099)


@pytest.mark.parametrize("data", [True, False])
@pytest.mark.parametrize(("side", "level"), [((12, 15), 30000), ((512, 512), 1)])
def test_a_mean_whose_sum_would_overflow_stays_float32(tmp_path, side, level, data):
    text = "(float[N,1,H,W] x) => (float[N,1,1,1] y) { a = Conv(x, w) [mean] y = ReduceMean<axes=[2,3]>(a) }"
    job = Job(tmp_path, net(text, w=np.ones((1, 1, 1, 1), "f")), np.full((1, 1, *side), level))
    assert reads(job.quantize(*FP16, data=data), "mean") == [F32]


def test_converting_around_a_resize_twice_adds_nothing(tmp_path):
    text = """(float[1,4,4,4] x) => (float[1,4,8,8] y) {
        a = Conv(x, w1) [resize] b = Resize(a, , scales) y = Conv(b, w2) }"""
    job = Job(tmp_path, net(text, w1=(4, 4, 1, 1), w2=(4, 4, 1, 1), scales=np.float32([1, 1, 2, 2]))).quantize(*FP16)
    job.model = job.out.rename(tmp_path / "half.onnx")
    assert [node.op_type for node in job.quantize(*FP16).graph.node] == ["Cast", "Conv", "Resize", "Conv", "Cast"]
    assert reads(job, "resize") == [F16, F32]


@pytest.mark.parametrize("precision", ["int8", "w8", "fp16-weights"])
@pytest.mark.parametrize("format", ["onnx", *LITE])
def test_a_result_is_refused_as_input_or_stays_as_it_is(tmp_path, format, precision):
    sketch = Sketch(format, [1, 8, 4, 4])
    trial = sketch.trial(tmp_path, sketch.conv("x", weights(8, 8, 3, 3), normal(8))).quantize(precision=precision)
    trial.model = trial.out.rename(trial.out.with_stem("first"))
    if precision == "int8" or (format, precision) == ("onnx", "w8"):
        with pytest.raises(bitwright.Error, match="already quantized"):
            trial.quantize(precision=precision)
    else:
        assert trial.quantize(precision=precision).snr() > 100


def test_convolutions_of_w8_take_another_precision_with_a_warning(tmp_path):
    model = net("(float[1,8,4,4] x) => (float[1,8,2,2] y) { [conv] y = Conv(x, w) }", w=(8, 8, 3, 3))
    bitwright.quantize(model, precision="w8").save(tmp_path / "w8.onnx")

    report = bitwright.quantize(tmp_path / "w8.onnx", normal(32, 8, 4, 4), precision="int8").report

    assert any("Conv 'conv' has w8 weights" in warning for warning in report.warnings)
    assert [node.precision for node in report.nodes] == ["int8"]


def test_float16_inputs_are_refused_at_once_where_the_target_has_none():
    model = net("(float16[1,8] x) => (float16[1,8] y) { y = MatMul(x, w) }", w=weights(8, 8).astype("e"))
    with pytest.raises(bitwright.Error, match=r"'x' is float16.*float32 ones") as failure:
        bitwright.quantize(model, normal(4, 8), target="qnn")
    assert failure.value.report is None
