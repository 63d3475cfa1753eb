"""Which runtime a TFLite or Circle model runs on, and how."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from nets import command, normal
from tflite_models import VALID, Net, run_litert

import bitwright

X = normal(12, 8, 8, 3)


def convolution(path, size=8):
    model = Net()
    x = model.input([None, size, size, 3], name="x")
    rest = size and size - 2
    operands = [x, model.weights(4, 3, 3, 3), model.weights(4)]
    y = model.op("CONV_2D", operands, [None, rest, rest, 4], name="y", stride_w=1, stride_h=1, padding=VALID)
    return model.save(path, [y])


@pytest.fixture
def model(tmp_path):
    return convolution(tmp_path / "net.tflite")


def real(name):
    if "BITWRIGHT_DATA" not in os.environ:
        pytest.skip("BITWRIGHT_DATA is not set")
    return Path(os.environ["BITWRIGHT_DATA"], "models", name)


def python(script, *arguments):
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)


@pytest.mark.parametrize("threads", [1, 4])
def test_run_gives_what_litert_gives(model, threads):
    expected = np.concatenate([run_litert(model, [x[None]], "AUTO")[0] for x in X])
    np.testing.assert_array_equal(bitwright.run(model, X, threads=threads)["y"], expected)


def test_the_content_tells_the_format(model):
    expected = bitwright.run(model, X)["y"]
    for other in [model.read_bytes(), shutil.copy(model, model.with_suffix(".onnx"))]:
        assert bitwright.inspect(other).format == "tflite"
        np.testing.assert_array_equal(bitwright.run(other, X)["y"], expected)


def test_open_sizes_follow_each_sample(tmp_path):
    model = convolution(tmp_path / "net.tflite", size=None)
    bitwright.convert(model, tmp_path / "net.onnx")
    report = bitwright.compare(tmp_path / "net.onnx", model, [normal(1, n, n + 1, 3) for n in [5, 9, 5]], threads=1)
    assert report.runtime.startswith("LiteRT ") and report.outputs[0].snr_db > 100


def test_circle_is_simulated(model):
    bitwright.convert(model, circle := model.with_suffix(".circle"))
    report = bitwright.compare(model, circle, X)
    assert report.runtime.startswith("simulated on ONNX Runtime ") and report.outputs[0].snr_db > 100


def test_a_simulation_does_not_saturate(tmp_path):
    model = Net()
    x = model.input([1, 64], "uint8", scale=1.0)
    y = model.tensor([1, 8], "uint8", "y", scale=64.0 * 127)
    model.node("FULLY_CONNECTED", [x, model.constant(np.full([8, 64], 127, "int8"), scale=1.0), None], [y])
    bitwright.convert(model.save(tmp_path / "a.tflite", [y]), tmp_path / "a.circle")
    assert (bitwright.run(tmp_path / "a.circle", np.full([1, 64], 250, "uint8"))["y"] == 250 * 64 * 127).all()


def test_without_litert_the_report_says_so(model):
    script = """import sys; sys.modules["ai_edge_litert"] = None
import bitwright, numpy
print(bitwright.compare(sys.argv[1], sys.argv[1], numpy.ones([2, 8, 8, 3])))"""
    text = python(script, model)
    assert "pass, simulated on ONNX Runtime" in text and "LiteRT needs the Python package" in text


def test_the_adapters_are_imported_only_when_needed(model):
    script = "import sys, bitwright; bitwright.inspect(sys.argv[1]); print(*sys.modules)"
    assert not {"ai_edge_litert", "h5py", "numpy"} & set(python(script, model).split())


def test_litert_prints_nothing(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    done = command("compare", model, model, "--data", tmp_path / "x.npy", "--threads", "3")
    assert done.stderr == "" and "run on LiteRT" in done.stdout


@pytest.mark.parametrize(("suffix", "message"), [(".tflite", "cannot load"), (".circle", "cannot be simulated")])
def test_an_op_that_cannot_run_is_named(tmp_path, suffix, message):
    source = Net()
    path = source.save(tmp_path / "source.tflite", [source.op("Mystery", [source.input([1, 4])], [1, 4])])
    bitwright.convert(path, model := tmp_path / f"a{suffix}")
    np.save(tmp_path / "x.npy", normal(2, 4))
    [line] = command("run", model, "--data", tmp_path / "x.npy", "-o", tmp_path / "y.npz", code=1).stderr.splitlines()
    assert message in line and "Mystery" in line and model.name in line


def test_ctrl_c_stops_a_comparison(model):
    def samples():
        yield from X
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()

    with pytest.raises(KeyboardInterrupt):
        bitwright.compare(model, model, samples())
        for _ in range(2000):
            bitwright.compare(model, model, X)
    assert bitwright.compare(model, model, X).passed


@pytest.mark.parametrize("name", ["mnist_lstm.tflite", "mnist_lstm_int8.tflite"])
def test_variable_tensors_are_reset_before_each_sample(name):
    image = np.random.default_rng(0).uniform(0, 1, (1, 28, 28)).astype("f")
    [result] = bitwright.run(real(f"recurrent/{name}"), np.repeat(image, 3, 0), threads=1).values()
    assert (result == result[0]).all() and result.any()
