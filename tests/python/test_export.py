"""Files from modules compute, on their own runtimes, what the modules do."""

import collections
import re
import subprocess
import sys
from pathlib import Path

import mxnet_files
import numpy as np
import onnx
import pytest
from nets import net, normal, session
from test_bodies import loop
from trainable_models import on_runtime, saved

import bitwright
from bitwright import nn

SUFFIXES = [".onnx", ".tflite", ".circle"]
WIDTHS = [(8, 8, "moving-average"), (4, 8, "maximum"), (6, 3, "moving-average"), (4, 4, "learned"), (2, 2, "learned")]


def trained(model, samples, steps=5):
    target = normal(*model(samples).shape)
    trainer = nn.Trainer(model, nn.mse, nn.Adam(model.parameters(), 3e-3))
    for _ in range(steps):
        trainer.step(samples, target)
    return model.eval()


def exported(model, path, *examples):
    nn.export(model, path, *examples)
    if path.suffix == ".onnx":
        onnx.checker.check_model(path, full_check=True)
    assert bitwright.verify(path).violations == []
    return path


def assert_same_but_for_ties(path, model, samples):
    """A sum that lies on a tie may round either way, and that shows in the outputs of its sample."""
    wanted = model(samples)
    errors = abs(on_runtime(path, samples) - wanted) / np.ptp(wanted)
    assert (errors < 1e-5).mean() > 0.9
    assert errors.mean() < 1e-3


def kernels(path):
    session(path, path.with_name("optimised.onnx"))
    return collections.Counter(node.op_type for node in onnx.load(path.with_name("optimised.onnx")).graph.node)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.wide = nn.Conv(width, 2 * width, bias=False)
        self.norm = nn.BatchNorm(2 * width)
        self.deep = nn.Conv(2 * width, 2 * width, 3, padding="same", depthwise=True, activation="relu6")
        self.narrow = nn.Conv(2 * width, width)

    def forward(self, x):
        return x + self.narrow(self.deep(self.norm(self.wide(x)).relu()))


def built():
    nn.seed(0)
    stem = nn.Conv(4, 8, 3), nn.MaxPool(2), nn.ReLU()
    up = nn.ConvTranspose(8, 8, 2, 2), nn.BatchNorm(8), nn.ReLU(), nn.AvgPool(3)
    head = nn.Flatten(), nn.Linear(32, 24), nn.BatchNorm(24), nn.ReLU6(), nn.Dropout(0.2), nn.Linear(24, 10)
    return nn.Sequential(*stem, Block(8), *up, *head)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_float_model_goes_back_to_its_format(tmp_path, suffix):
    path, samples = saved(tmp_path, suffix)
    model = trained(nn.extract(path), samples)
    found = on_runtime(exported(model, tmp_path / f"out{suffix}"), samples)
    np.testing.assert_allclose(found, model(samples), atol=1e-4)
    assert abs(found - on_runtime(path, samples)).max() > 0.1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_part_of_a_model_is_written_on_its_own(tmp_path, suffix):
    head, features = nn.extract(saved(tmp_path, suffix)[0], "features"), normal(4, 32)
    found = on_runtime(exported(head, tmp_path / f"head{suffix}"), features)
    np.testing.assert_allclose(found, features @ head.w4.data.T + head.b4.data, atol=1e-5)


def test_a_built_module_becomes_onnx_for_any_batch(tmp_path):
    samples = normal(6, 4, 8, 8)
    model = trained(built(), samples)
    [found] = session(exported(model.train(), tmp_path / "out.onnx", samples[:1])).run(["output"], {"input": samples})
    np.testing.assert_allclose(found, model.eval()(samples), atol=1e-5)


@pytest.mark.parametrize(("weight_bits", "activation_bits", "ranges"), WIDTHS)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_extracted_model_computes_what_was_trained(tmp_path, suffix, weight_bits, activation_bits, ranges):
    path, samples = saved(tmp_path, suffix)
    options = {"weight_bits": weight_bits, "activation_bits": activation_bits, "ranges": ranges}
    model = trained(nn.quantized(nn.extract(path), **options), samples)
    out = exported(model, tmp_path / f"out{suffix}")
    # Wider than what it has seen, so that the clamps have work to do.
    samples = 1.5 * normal(*samples.shape, seed=5)
    if suffix == ".onnx":
        assert kernels(out)["QLinearConv"] == 3
    if suffix == ".onnx" or weight_bits > 4:
        return assert_same_but_for_ties(out, model, samples)
    # XNNPACK leaves 4-bit convolutions to kernels that round twice.
    wanted = model(samples)
    steps = abs(on_runtime(out, samples) - wanted) / np.diff(np.unique(wanted)).min()
    assert (steps < 1.01).mean() > 0.97
    assert steps.mean() < 0.5


@pytest.mark.parametrize(("weight_bits", "activation_bits", "ranges"), WIDTHS)
def test_a_built_module_computes_what_was_trained(tmp_path, weight_bits, activation_bits, ranges):
    samples = normal(32, 4, 8, 8)
    model = nn.quantized(built(), samples[:2], weight_bits=weight_bits, activation_bits=activation_bits, ranges=ranges)
    out = exported(trained(model, samples), tmp_path / "out.onnx")
    assert_same_but_for_ties(out, model, 1.5 * samples)
    graph = onnx.load(out).graph
    assert "BatchNormalization" not in {node.op_type for node in graph.node}
    assert kernels(out)["QLinearConv"] == 4
    [codes] = [onnx.numpy_helper.to_array(own).astype(int) for own in graph.initializer if own.name == "0.weight"]
    # Without VNNI, two 8-bit weights may sum to 128 at most.
    assert abs(codes).max() == min(2 ** (weight_bits - 1) - 1, 63)


@pytest.mark.parametrize(("suffix", "target"), [(".onnx", "tensorrt"), (".onnx", "onnx"), (".tflite", "litert-micro")])
def test_other_targets_place_the_quantizers_their_own_way(tmp_path, suffix, target):
    path, samples = saved(tmp_path, suffix)
    model = trained(nn.quantized(nn.extract(path), activation_bits=5, target=target), samples)
    nn.export(model, tmp_path / f"out{suffix}")
    assert bitwright.verify(tmp_path / f"out{suffix}", target).violations == []
    [found] = bitwright.run(tmp_path / f"out{suffix}", samples, quiet=True).values()
    assert np.isclose(found.reshape(32, 10), model(samples), atol=1e-4).mean() > 0.9


def test_quantized_convolutions_inside_a_float_module_are_integers(tmp_path):
    convs = nn.quantized_conv(4, 8, 3, activation="relu", activation_bits=4), nn.quantized_conv(8, 8, 3, weight_bits=3)
    samples = normal(16, 4, 8, 8)
    model = trained(nn.Sequential(*convs, nn.Flatten(), nn.Linear(128, 10)), samples)
    assert_same_but_for_ties(exported(model, tmp_path / "out.onnx"), model, samples)
    assert kernels(tmp_path / "out.onnx")["QLinearConv"] == 2


def test_tables_dense_layers_and_sums_between_them_agree(tmp_path):
    text = """(int64[1,5] x) => (float[1,5,8] y) {
        a = Gather(table, x)
        b = MatMul(a, w1)
        c = Add(b, b1)
        d = Relu(c)
        turned = Transpose(w2)
        e = MatMul(d, turned)
        f = Add(a, e)
        centre = ReduceMean(f)
        g = Sub(f, centre)
        y = MatMul(g, w3)
    }"""
    proto = net(text, table=(300, 16), w1=(16, 32), b1=(32,), w2=(16, 32), w3=(16, 8))
    tokens = np.random.default_rng(0).integers(300, size=(12, 5))
    model = trained(nn.quantized(nn.extract(proto), weight_bits=5, activation_bits=5), tokens)
    assert_same_but_for_ties(exported(model, tmp_path / "out.onnx"), model, tokens)


def test_a_float16_model_trains_in_float32_and_keeps_its_interface(tmp_path):
    proto = net("(float16[N,8] x) => (float16[N,4] y) { y = MatMul(x, w) }", w=normal(8, 4).astype("e"))
    model = trained(nn.quantized(nn.extract(proto)), samples := normal(8, 8).astype("e"))
    found = on_runtime(exported(model, tmp_path / "out.onnx"), samples)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, model(samples), rtol=1e-3)


def test_values_may_be_named_like_numbered_copies_of_each_other(tmp_path):
    text = "(float[N,8,2,2] x) => (float[N,8,2,2] a_2) { a = Conv(x, w)\n a_1 = Conv(a, w)\n a_2 = Conv(a_1, w) }"
    model = trained(nn.quantized(nn.extract(net(text, w=(8, 8, 1, 1))), weight_bits=4), samples := normal(8, 8, 2, 2))
    assert_same_but_for_ties(exported(model, tmp_path / "out.onnx"), model, samples)


@pytest.mark.parametrize("tail", [nn.ReLU, lambda: nn.BatchNorm(8)])
def test_a_grouped_transposed_convolution_agrees(tmp_path, tail):
    model = nn.Sequential(nn.Conv(4, 8), nn.ConvTranspose(8, 8, 2, 2, groups=2), tail(), nn.Conv(8, 8))
    model = trained(nn.quantized(model, weight_bits=3, ranges="learned"), samples := normal(8, 4, 3, 3))
    assert_same_but_for_ties(exported(model, tmp_path / "out.onnx"), model, samples)


def test_a_loop_stays_float_after_a_quantized_layer(tmp_path):
    model, samples = nn.quantized(nn.extract(loop()), weight_bits=3), normal(8, 128)
    model(samples)
    assert_same_but_for_ties(exported(model, tmp_path / "out.onnx"), model.eval(), samples)


def test_an_mxnet_checkpoint_gives_onnx(tmp_path):
    symbol, samples = mxnet_files.conv_net().save(tmp_path), normal(16, 3, 8, 8)
    model = trained(nn.quantized(nn.extract(symbol, input_shape="1x3x8x8"), activation_bits=6), samples)
    assert_same_but_for_ties(exported(model, tmp_path / "out.onnx"), model, samples)


def test_nothing_is_written_that_would_be_wrong(tmp_path):
    path, samples = saved(tmp_path, ".onnx")
    before, model = path.read_bytes(), nn.quantized(nn.extract(path))
    for whole in (model, nn.Sequential(model)):
        with pytest.raises(bitwright.Error, match="ranges of the activations are not known yet"):
            nn.export(whole, tmp_path / "out.onnx", samples[:1])
    model(samples)
    with pytest.raises(bitwright.Error, match=r"should end in \.onnx"):
        nn.export(model, tmp_path / "out.tflite")
    with pytest.raises(bitwright.Error, match="would replace an input"):
        nn.export(model, path)
    model.model.w1.data[0] = np.nan
    with pytest.raises(bitwright.Error, match=r"'model\.w1' holds NaN"):
        nn.export(model, tmp_path / "out.onnx")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_the_digits_example_loses_less_than_a_point(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "digits_from_modules.py"
    done = subprocess.run(
        [sys.executable, script, tmp_path / "digits.onnx"], capture_output=True, text=True, check=True
    )
    as_float, as_int8 = map(int, re.findall(r"(\d+) of 200", done.stdout))
    assert as_float >= 190
    assert as_int8 >= as_float - 1
    assert kernels(tmp_path / "digits.onnx")["QLinearConv"] == 3
