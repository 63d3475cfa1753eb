"""A name from a model cannot steer a terminal, whichever way it is printed."""

import json
import unicodedata

import numpy as np
import pytest
from nets import command, net, normal
from tflite_models import Net

import bitwright

# Clears the screen, sets the title, starts a line, reverses the text, is an 8-bit escape, and is not UTF-8.
NAME = "a\x1b[2J\x1b]0;t\x07\r\n\N{RIGHT-TO-LEFT OVERRIDE}\x9b\x7f".encode() + b"\xff"
STAND_IN = "Q" * len(NAME)


def saved(path, text, **constants):
    """The model of `text`, with NAME for each NAME there. Protobuf would refuse it, so the bytes are replaced."""
    path.write_bytes(
        net(text.replace("NAME", STAND_IN), **constants).SerializeToString().replace(STAND_IN.encode(), NAME)
    )
    return path


def assert_plain(text):
    assert [letter for letter in text if unicodedata.category(letter)[0] == "C" and letter != "\n"] == []
    assert r"\x1b" in text or r"\u001b" in text, "the name is not there at all"


@pytest.fixture
def model(tmp_path):
    text = """(float[NAMEn,4,4,4] NAMEx) => (float[NAMEn,4,4,4] NAMEy) {
        [NAME1] a = Conv(NAMEx, w)
        [NAME2] NAMEy = Sin(a)
    }"""
    return saved(tmp_path / "net\x1b[0m.onnx", text, w=(4, 4, 1, 1))


@pytest.fixture
def data(tmp_path):
    np.save(tmp_path / "x.npy", normal(16, 4, 4, 4))
    return tmp_path / "x.npy"


def test_in_what_the_commands_print(model, data, tmp_path):
    out = tmp_path / "out\x1b[0m.onnx"
    for code, *arguments in [
        (0, "quantize", model, "--data", data, "-o", out, "--input-type", "uint8", "--report", tmp_path / "r.html"),
        (0, "train", model, "--data", data, "-o", tmp_path / "trained.onnx", "--epochs", 1),
        (3, "compare", model, out, "--data", data, "--min-snr", 150),
        (0, "inspect", out),
        (0, "inspect", out, "--json"),
        (3, "verify", out, "--target", "tensorrt"),
        (3, "verify", out, "--target", "tensorrt", "--json"),
        (1, "quantize", model, "-o", tmp_path / "never.onnx", "--exclude", "a"),
    ]:
        done = command(*arguments, code=code)
        assert_plain(done.stdout + done.stderr)


def test_in_a_runtimes_own_error(data, tmp_path):
    model = saved(tmp_path / "net.onnx", "(float[N,4,4,4] x) => (float[N,4,4,4] y) { [NAME] y = custom.NAME(x) }")
    assert_plain(command("run", model, "--data", data, "-o", tmp_path / "y.npz", code=1).stderr)
    with pytest.raises(bitwright.Error) as raised:
        bitwright.run(model, data)
    assert_plain(str(raised.value))


def test_in_python(model, data):
    with pytest.raises(bitwright.Error) as raised:
        bitwright.compare(model, model, data, max_size=1)
    report = raised.value.report
    for text in [str(report), report.to_json(), repr(report.nodes), repr(report.outputs), str(raised.value)]:
        assert_plain(text)
    assert list(bitwright.run(model, data)) == [report.outputs[0].name]
    name = NAME.decode(errors="replace") + "1"
    assert report.nodes[0].name == json.loads(report.to_json())["nodes"][0]["name"] == name


def test_in_a_module(tmp_path):
    text = "(float[N,4,4,4] x) => (float[N,4,4,4] y) { [NAME] y = Conv(x, NAME) }"
    assert_plain(repr(bitwright.nn.extract(saved(tmp_path / "net.onnx", text, **{STAND_IN: (4, 4, 1, 1)}))))


def test_in_what_litert_prints(data, tmp_path):
    own, name = Net(), NAME[:-1].decode()
    y = own.op(name, [own.input([1, 4, 4, 4], name=name)], [1, 4, 4, 4])
    done = command("run", own.save(tmp_path / "net.tflite", [y]), "--data", data, "-o", tmp_path / "y.npz", code=1)
    assert_plain(done.stdout + done.stderr)
