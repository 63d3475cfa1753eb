"""Samples that mislead, and samples that cannot be used."""

import numpy as np
import pytest
from nets import command, normal
from PIL import Image
from sketches import FORMATS, LITE, Sketch, uniform, weights

import bitwright


def input_range(trial):
    [port] = trial.report.quantized_ports
    return port.scale * (np.array([-128, 127]) - port.zero_point)


def product(folder, format, samples):
    sketch = Sketch(format, [1, samples.shape[1]])
    return sketch.trial(folder, sketch.dense("x", weights(8, samples.shape[1])), samples)


@pytest.mark.parametrize("format", FORMATS)
def test_an_extreme_counts_in_any_order_and_on_any_threads(tmp_path, format):
    samples = uniform(0, 1, 9, 8)
    samples[0, 0] = 100
    trial = product(tmp_path, format, samples)
    for threads, data in [(1, samples), (3, samples[::-1]), (2, [samples[6:], samples[:6]])]:
        trial.report = bitwright.quantize(trial.model, data, ranges="minmax", input_type="int8", threads=threads).report
        np.testing.assert_allclose(input_range(trial), [0, 100], rtol=1e-6)


@pytest.mark.parametrize(("high", "top"), [(2, 2), (-1, 0)])
@pytest.mark.parametrize("format", FORMATS)
def test_a_percentile_keeps_both_tails(tmp_path, format, high, top):
    trial = product(tmp_path, format, uniform(-8, high, 256, 64)).quantize(ranges="percentile", input_type="int8")
    np.testing.assert_allclose(input_range(trial), [-8, top], atol=0.1)


@pytest.mark.parametrize("format", FORMATS)
def test_a_sample_with_nan_is_named(tmp_path, format):
    samples = normal(16, 8)
    samples[7, 3] = np.nan
    with pytest.raises(bitwright.Error, match=r"\b7\b.*'x'.*NaN"):
        product(tmp_path, format, samples).quantize()


@pytest.mark.parametrize("format", FORMATS)
def test_an_infinite_tensor_is_named_with_its_sample(tmp_path, format):
    sketch, samples = Sketch(format, [1, 8]), uniform(1, 2, 8, 8)
    samples[7, 0] = 0
    y = sketch.unary("Tanh", sketch.dense(sketch.unary("Log", "x", "logarithm"), weights(8, 8)))
    trial = sketch.trial(tmp_path, y, samples).quantize()
    assert trial.said("'logarithm", "7")
    assert np.isfinite(trial.outputs(samples=samples[:7])).all()


def normed_stem(folder, format, mean, deviation):
    """A convolution and a batch norm that was trained on inputs of this mean and deviation."""
    sketch, filters = Sketch(format, [1, 3, 8, 8]), weights(16, 3, 3, 3)
    means, variances = filters.sum((1, 2, 3)) * mean, (filters**2).sum((1, 2, 3)) * deviation**2
    shift = normal(16) / 2
    if format in LITE:  # Converters fold it.
        factors = 1 / np.sqrt(variances)
        return sketch.trial(folder, sketch.conv("x", filters * factors[:, None, None, None], shift - means * factors))
    inputs = [sketch.conv("x", filters), *map(sketch.constant, [np.ones(16), shift, means, variances])]
    forms = ("BatchNormalization", {}), ("ADD_N", {}), ("BatchNorm", {})
    return sketch.trial(folder, sketch.node("norm", [1, 16, 8, 8], inputs, *forms))


@pytest.mark.parametrize(("mean", "deviation", "advice"), [(0, 1, "--mean and --std"), (120, 70, "0..255")])
@pytest.mark.parametrize("format", FORMATS)
def test_samples_that_contradict_a_batch_norm_get_a_warning(tmp_path, format, mean, deviation, advice):
    trial = normed_stem(tmp_path, format, mean, deviation)
    for low, high in [(-2, 2), (0, 255)]:
        trial.samples = uniform(low, high, 16, 3, 8, 8)
        [seen] = trial.quantize().report.input_ranges
        assert (seen.min, seen.max) == pytest.approx((low, high), abs=0.5)
        assert trial.said("'x'", advice) == ((high == 255) != (mean == 120))


@pytest.mark.parametrize(("calibration", "evaluation"), [(255, 1), (1, 255)])
def test_samples_that_contradict_the_evaluation_data_get_a_warning(tmp_path, calibration, evaluation):
    trial = product(tmp_path, "onnx", uniform(0, calibration, 16, 8))
    trial.quantize(eval_data=uniform(0, evaluation, 4, 8), keep_failed=True)
    assert trial.said("'x'", "--eval-data")
    assert not trial.quantize(eval_data=uniform(0, calibration, 4, 8)).said("--eval-data")


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_an_untidy_folder_of_images(tmp_path, format):
    sketch, photos = Sketch(format, [1, 3, 8, 8]), tmp_path / "photos"
    trial = sketch.trial(tmp_path, sketch.conv("x", weights(8, 3, 3, 3)))
    photos.mkdir()
    for index, (mode, suffix) in enumerate([("RGB", "JPG"), ("L", "jpeg"), ("RGBA", "PNG"), ("P", "png")]):
        Image.fromarray(np.uint8(uniform(0, 255, 40 + index, 40, 3))).convert(mode).save(photos / f"{index}.{suffix}")
    (photos / "labels.txt").write_text("cat\ndog\n")
    (photos / "cut.jpg").write_bytes((photos / "0.JPG").read_bytes()[:900])
    arguments = ["quantize", trial.model, "-o", trial.out, "--data", photos, "--std", 255]
    summary = " ".join(command(*arguments).stdout.split())
    assert "cut.jpg" in summary and "4 read" in summary
    for path in photos.glob("?.*"):
        path.unlink()
    assert "cut.jpg" in command(*arguments, code=1).stderr
