"""--effort max, judged on the real runtimes with samples that it never saw."""

import numpy as np
import pytest
import test_text_data as text
import test_tflite_quantize as lite
from nets import Job, net, normal, outputs, snr
from test_text_data import tokenizer  # noqa: F401

import bitwright


def two_blocks(batch="N"):
    return net(
        f"""(float[{batch},3,16,16] x) => (float[{batch},8,8,8] y) {{
            a0 = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w0, b0)
            a = Relu(a0)
            c0 = Conv<pads=[1,1,1,1]>(a, w1, b1)
            c = Relu(c0)
            d = Conv<pads=[1,1,1,1]>(c, w2, b2)
            e0 = Add(d, a)
            e = Relu(e0)
            f0 = Conv<pads=[1,1,1,1]>(e, w3, b3)
            f = Relu(f0)
            y = Conv(f, w4, b4)
        }}""",
        w0=(8, 3, 3, 3),
        **{f"w{i}": (8, 8, 3, 3) for i in (1, 2, 3)},
        w4=(8, 8, 1, 1),
        **{f"b{i}": (8,) for i in range(5)},
    )


def pictures(count, seed=1):
    return normal(count, 3, 4, 4, seed=seed).repeat(4, axis=2).repeat(4, axis=3)


def quantized(job, name, **options):
    result = bitwright.quantize(job.model, job.samples, **{"precision": "w3a8", "quiet": True, **options})
    result.save(job.folder / name)
    return job.folder / name, result.report


@pytest.mark.parametrize("batch", ["N", 1])
def test_is_closer_to_float_than_the_default_at_the_same_size(tmp_path, batch):
    job, unseen = Job(tmp_path, two_blocks(batch), pictures(64)), pictures(100, seed=2)
    default, _ = quantized(job, "default.onnx")
    learned, report = quantized(job, "max.onnx", effort="max")
    expected = outputs(job.model, unseen)
    before, after = (snr(expected, outputs(path, unseen, exact=True)) for path in (default, learned))
    assert after > before + 0.1
    assert not [note for note in report.notes if "did not help" in note]
    assert learned.stat().st_size == pytest.approx(default.stat().st_size, abs=16)
    assert bitwright.verify(learned).passed


def test_gives_the_same_bytes_on_any_number_of_threads(tmp_path):
    job = Job(tmp_path, two_blocks(), pictures(32))
    one, three = (quantized(job, f"{n}.onnx", effort="max", threads=n)[0].read_bytes() for n in (1, 3))
    assert one == three


def test_keeps_eight_bit_weights_from_saturating(tmp_path):
    learned, _ = quantized(Job(tmp_path, two_blocks(), pictures(32)), "max.onnx", effort="max", precision="int8")
    assert bitwright.verify(learned).passed


def test_learns_a_flatbuffer(tmp_path):
    model = lite.small_cnn(tmp_path / "net.tflite")
    data = np.tile(normal(200, 1, 1, lite.IMAGE[3]), (1, *lite.IMAGE[1:3], 1))
    figures = []
    for effort in ("default", "max"):
        bitwright.quantize(model, data[:128], precision="w4a8", effort=effort, quiet=True).save(
            out := tmp_path / "q.tflite"
        )
        assert bitwright.verify(out).passed
        figures.append(lite.snr(model, out, data[128:], "AUTO"))
    assert figures[1] > figures[0]


def test_can_learn_every_block_of_a_deep_flatbuffer(tmp_path):
    """The ONNX views of the float and the quantized model number their own values, so one name can mean two things."""
    deep = lite.Net()
    x = deep.input(lite.IMAGE, name="x")
    for _ in range(6):
        x = lite.conv(deep, x, fused_activation_function=lite.Activation.RELU6)
    model = deep.save(tmp_path / "deep.tflite", [x])
    data = np.tile(normal(160, 1, 1, lite.IMAGE[3]), (1, *lite.IMAGE[1:3], 1))
    result = bitwright.quantize(model, data[:96], precision="w4a8", effort="max", quiet=True)
    assert not [line for line in result.report.warnings if "learn" in line]


def test_learns_from_lines_of_any_length(tokenizer):  # noqa: F811
    random = np.random.default_rng(0)
    lines = [" ".join(f"w{i}" for i in random.integers(4, 12, random.integers(1, 9))) for _ in range(200)]
    default, learned = (
        bitwright.quantize(text.encoder(), lines, tokenizer=tokenizer, precision="w4", effort=effort, quiet=True).report
        for effort in ("default", "max")
    )
    assert learned.outputs[0].snr_db > default.outputs[0].snr_db


def test_leaves_out_an_output_whose_size_depends_on_the_numbers(tmp_path):
    model = net(
        """(float[N,16] x) => (float[N,8] y, float[K] picked) {
            a = Gemm<transB=1>(x, w1, b1)
            b = Relu(a)
            y = Gemm<transB=1>(b, w2, b2)
            flat = Reshape(y, all)
            keep = Greater(flat, zero)
            picked = Compress(flat, keep)
        }""",
        w1=(32, 16),
        b1=(32,),
        w2=(8, 32),
        b2=(8,),
        all=np.array([-1]),
        zero=np.float32(0),
    )
    learned, _ = quantized(
        Job(tmp_path, model, normal(64, 16)), "max.onnx", effort="max", precision="int8", no_check=True
    )
    assert bitwright.verify(learned).passed


def test_says_that_statistics_alone_teach_nothing(tmp_path):
    job = Job(tmp_path, two_blocks(), pictures(32))
    bitwright.calibrate(job.model, job.samples, tmp_path / "net.stats", quiet=True)
    report = bitwright.quantize(job.model, stats=[tmp_path / "net.stats"], effort="max", quiet=True).report
    assert any("--effort max learns from samples" in warning for warning in report.warnings)
