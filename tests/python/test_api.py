import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import bitwright


class Tensor:
    """Behaves as a PyTorch tensor that needs a gradient."""

    def __init__(self, array, detached=False):
        self.array, self.detached = array, detached

    def detach(self):
        return Tensor(self.array, detached=True)

    def cpu(self):
        return self

    def numpy(self):
        assert self.detached
        return self.array


def one_buffer(samples):
    buffer = np.empty_like(samples[0])
    for sample in samples:
        buffer[...] = sample
        yield buffer


@pytest.fixture
def saved(tmp_path):
    def content(result):
        result.save(tmp_path / "out.onnx")
        return (tmp_path / "out.onnx").read_bytes()

    return content


def outputs_of(model, samples):
    return onnxruntime.InferenceSession(model).run(None, {"x": samples})[0]


def test_the_saved_model_is_quantized_and_close_to_the_float_one(model, samples, saved):
    content = saved(bitwright.quantize(model, samples))

    assert "QuantizeLinear" in {node.op_type for node in onnx.load_from_string(content).graph.node}
    expected = outputs_of(model, samples)
    assert np.linalg.norm(outputs_of(content, samples) - expected) < 0.05 * np.linalg.norm(expected)


def test_the_report_has_fields_text_and_json(model, samples):
    report = bitwright.quantize(model, samples, eval_data=samples[:4]).report

    assert (report.verdict, report.calibration_samples, report.evaluation_samples) == ("pass", 32, 4)
    assert report.size_before == model.stat().st_size
    assert "name='y'" in repr(report.outputs[0])
    assert "dB" in str(report)
    assert json.loads(report.to_json())["outputs"][0]["snr_db"] == pytest.approx(report.outputs[0].snr_db, abs=0.1)


def test_a_model_may_be_a_path_bytes_or_a_proto(model, proto, samples, saved):
    content = model.read_bytes()

    assert len({saved(bitwright.quantize(form, samples)) for form in (model, str(model), content, proto)}) == 1
    assert proto.SerializeToString() == content == model.read_bytes()


DATA_FORMS = {
    "array": lambda x: x,
    "strided": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "float64": lambda x: x.astype("f8"),
    "dict": lambda x: {"x": x},
    "tensor": Tensor,
    "list": list,
    "nested lists": lambda x: x.tolist(),
    "generator of batches": lambda x: (x[i : i + 8] for i in range(0, len(x), 8)),
    "generator with one buffer": one_buffer,
    "dicts with file names": lambda x: ({"x": sample, "file": "a.png"} for sample in x),
    "tensors with labels": lambda x: ([Tensor(sample[None]), Tensor(np.array([7]))] for sample in x),
}


@pytest.mark.parametrize("form", DATA_FORMS)
def test_each_form_of_data_gives_the_same_model_as_a_file(form, model, samples, samples_file, saved):
    assert saved(bitwright.quantize(model, DATA_FORMS[form](samples))) == saved(bitwright.quantize(model, samples_file))


def test_options_are_laid_over_a_recipe_file(model, samples, tmp_path):
    def float_layers(**options):
        nodes = bitwright.quantize(model, samples, recipe=tmp_path / "recipe.json", **options).report.nodes
        return [node.name for node in nodes if node.op == "Conv" and node.precision == "float"]

    (tmp_path / "recipe.json").write_text('{"version": 1, "exclude": ["first"]}')

    assert float_layers() == ["first"]
    assert float_layers(exclude=None) == ["first"]
    assert float_layers(layer={"first": "int8", "second": "float"}) == ["second"]


def test_options_take_python_values(model, samples, tmp_path):
    result = bitwright.quantize(
        model, samples, input_shape={"x": (1, 3, 8, 8)}, samples=np.int64(16), report=tmp_path / "report.json"
    )
    result.save(path=tmp_path / "out.onnx")

    assert bitwright.inspect(tmp_path / "out.onnx").inputs[0].shape == "[1,3,8,8]"
    assert json.loads((tmp_path / "report.json").read_text())["samples"] == 16


@pytest.mark.parametrize("name", sorted({*bitwright.QuantizeOptions.__annotations__} - {"recipe", "quiet"}))
def test_the_library_knows_each_typed_option(name, model):
    with pytest.raises(bitwright.Error, match=name.replace("_", "[-_]")) as raised:
        bitwright.quantize(model, **{name: [[[]]]})
    assert "did you mean" not in str(raised.value)


def test_saved_statistics_stand_in_for_data(model, samples, saved, tmp_path):
    assert bitwright.calibrate(model, samples, tmp_path / "net.stats") == 32

    from_statistics = bitwright.quantize(model, stats=tmp_path / "net.stats", eval_data=samples, effort="fast")
    assert saved(from_statistics) == saved(bitwright.quantize(model, samples, eval_data=samples, effort="fast"))


def test_run_agrees_with_onnxruntime(model, samples):
    outputs = bitwright.run(model, samples)

    assert outputs["y"].flags.writeable
    np.testing.assert_allclose(outputs["y"].reshape(32, 8, 4, 4), outputs_of(model, samples), atol=1e-4)


def test_inspect_verify_and_targets(model, samples, saved):
    content = saved(bitwright.quantize(model, samples))

    assert any(tensor.constant and len(tensor.scale) == 16 for tensor in bitwright.inspect(content).quantized)
    assert bitwright.verify(content).passed
    assert not bitwright.verify(content, "tensorrt").passed
    assert "onnxruntime" in [target.name for target in bitwright.targets()]
    assert json.loads(bitwright.target_json("onnxruntime"))["format"] == "onnx"


def test_a_missed_budget_raises_with_the_report(model, samples, saved):
    content = saved(bitwright.quantize(model, samples))
    assert bitwright.compare(model, content, samples, min_snr=10).passed

    with pytest.raises(bitwright.Error) as raised:
        bitwright.compare(model, content, samples, min_snr=150)

    assert (raised.value.exit_code, raised.value.report.verdict) == (3, "fail")
    assert pickle.loads(pickle.dumps(raised.value)).exit_code == 3


@pytest.mark.parametrize(
    ("arguments", "message", "exit_code"),
    [
        ({"model": "missing.onnx"}, "missing.onnx", 1),
        ({"model": b""}, "empty", 1),
        ({"model": 5}, "of type int", 2),
        ({"data": 5}, "of type int", 2),
        ({"data": ["a.png"]}, "name the model's tokenizer", 1),
        ({"data": [[[1.0], [1.0, 2.0]]]}, "item 0 cannot be read", 1),
        ({"data": np.zeros((4, 5), "f")}, r"\[4,5\]", 1),
        ({"precison": "int8"}, "precision", 2),
        ({"exclude": {"first"}}, "of type set", 2),
    ],
)
def test_bad_input_raises_one_error_type(arguments, message, exit_code, model, samples):
    with pytest.raises(bitwright.Error, match=message) as raised:
        bitwright.quantize(**{"model": model, "data": samples, **arguments})

    assert (raised.value.exit_code, raised.value.report) == (exit_code, None)


def test_an_iterators_own_exception_comes_through(model, samples):
    def broken():
        yield samples[0]
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        bitwright.quantize(model, broken())


def test_ctrl_c_stops_native_work(model, samples):
    """Another thread sends the signal once the last sample is read, so it also shows that the GIL is free."""
    all_read = threading.Event()
    sender = threading.Thread(target=lambda: all_read.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True)

    def data():
        yield from itertools.repeat(samples, 1000)
        all_read.set()

    sender.start()
    with pytest.raises(KeyboardInterrupt):
        bitwright.calibrate(model, data(), model.with_suffix(".stats"), threads=1)
    assert not model.with_suffix(".stats").exists()


def test_importing_is_light_and_leaves_no_trace():
    script = """
import os, sys, bitwright.__main__
assert not {"numpy", "onnxruntime"} & set(sys.modules)
assert len(os.listdir("/proc/self/task")) == 1
assert os.environ["OPENBLAS_NUM_THREADS"] == "2"
assert bitwright.nn.Linear(2, 3)([[1.0, 2.0]]).shape == (1, 3)
assert not hasattr(bitwright, "mm")
"""
    subprocess.run([sys.executable, "-c", script], check=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "2"})


def test_the_command_gives_the_same_model_and_its_exit_codes(model, samples_file, saved, tmp_path):
    command = [sys.executable, "-m", "bitwright", "quantize", model, "--data", samples_file, "-o", tmp_path / "a.onnx"]

    assert subprocess.run(command).returncode == 0
    assert (tmp_path / "a.onnx").read_bytes() == saved(bitwright.quantize(model, samples_file))
    assert subprocess.run([*command, "--no-such-flag"]).returncode == 2
