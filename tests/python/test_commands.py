"""Bad input, interruption, and the commands that read any model."""

import json
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from nets import PROGRAM, Job, command, net, normal, outputs, residual_net, snr
from onnxruntime import quantization


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, residual_net())


def refused(job, *options, code=1):
    """The one line of a job that must fail and change nothing."""
    job.out.write_bytes(b"earlier")
    before = {path: path.read_bytes() for path in job.folder.iterdir()}
    output = [] if "-o" in options else ["-o", job.out]
    (line,) = command("quantize", job.model, "--data", job.data, *output, *options, code=code).stderr.splitlines()
    assert {path: path.read_bytes() for path in job.folder.iterdir()} == before
    return line


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_cut_model_is_named(job, kept):
    job.model.write_bytes(job.model.read_bytes()[:kept])
    assert "net.onnx" in refused(job)


def test_samples_of_the_wrong_shape_are_named(job):
    np.save(job.data, normal(4, 3, 8, 8))
    line = refused(job)
    assert "x.npy" in line and "3,8,8" in line and "8,8,8" in line


def test_a_sample_with_nan_is_named(job):
    job.samples[7, 0, 0, 0] = np.nan
    np.save(job.data, job.samples)
    assert "7" in refused(job).replace(str(job.folder), "")


def test_the_tensor_that_turns_into_nan_is_named(tmp_path):
    job = Job(tmp_path, net("(float[1,8] x) => (float[1,8] y) { root = Sqrt(x) y = MatMul(root, w) }", w=(8, 8)))
    assert "'root'" in refused(job)


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--exclude midle", 1, "'middle'"),
        ("--exclude-op Konv", 1, "'Conv'"),
        ("--layer midle=w8", 1, "'middle'"),
        ("--outputs gg", 1, "'g'"),
        ("--input-type z=uint8", 1, "'x'"),
        ("--input-shape x=1x8", 1, "x"),
        ("--target tensorrt --input-type uint8", 1, "int8"),
        ("--target tensorrt --precision int16", 1, "w8"),
        ("--target tensort", 1, "'tensorrt'"),
        ("--precision int9", 2, "int8"),
        ("--ranges percentile:200", 2, "percentile"),
    ],
)
def test_a_bad_option_says_what_to_try(job, options, code, said):
    assert said in refused(job, *options.split(), code=code)


def test_an_output_that_cannot_be_written_or_is_an_input_is_refused(job):
    assert "missing" in refused(job, "-o", job.folder / "missing" / "out.onnx")
    assert "net.onnx" in refused(job, "-o", job.model)
    assert "x.npy" in refused(job, "-o", job.data)


def test_statistics_of_another_model_are_refused(job):
    command("calibrate", job.model, "--data", job.data, "-o", job.folder / "old.stats")
    retrained = residual_net()
    retrained.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(normal(16), "b1"))
    onnx.save(retrained, job.model)
    assert "old.stats" in refused(job, "--stats", job.folder / "old.stats")


def test_ctrl_c_stops_the_job_and_leaves_the_earlier_output(tmp_path):
    text = """(float[1,512] x) => (float[1,512] y) {
        y = Loop(steps, , x) <body = step (int64 i, bool go, float[1,512] h) => (bool more, float[1,512] next) {
            more = Identity(go) a = MatMul(h, w) next = Tanh(a) }> }"""
    job = Job(tmp_path, net(text, w=(512, 512), steps=np.int64(2000)), normal(4000, 512))
    job.out.write_bytes(b"earlier")
    before = set(tmp_path.iterdir())
    arguments = ["quantize", job.model, "--data", job.data, "-o", job.out, "--threads", "1"]
    with subprocess.Popen([*PROGRAM, *arguments]) as process:
        try:
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) in (130, -signal.SIGINT)
        finally:
            process.kill()
    assert job.out.read_bytes() == b"earlier" and set(tmp_path.iterdir()) == before


def test_a_printed_target_can_be_edited_and_used(job):
    assert "tensorrt" in command("targets").stdout
    target = json.loads(command("targets", "onnxruntime").stdout)
    del target["ops"]["Add"]
    (job.folder / "mine.json").write_text(json.dumps(target))
    assert "no integer kernel" in job.quantize("--target", job.folder / "mine.json").nodes["skip"]["reason"]


def test_inspect_and_verify_read_our_own_file(job):
    job.quantize("--exclude", "stem")
    nodes = json.loads(command("inspect", job.out, "--json").stdout)["nodes"]
    found = {node["name"]: node["precision"] for node in nodes}
    assert [found[name] for name in ("stem", "skip", "last", "head")] == ["float", "int8", "int8", "int8"]
    command("verify", job.out)
    assert "middle" in command("verify", job.out, "--target", "tensorrt", code=3).stdout
    assert "already quantized" in command("quantize", job.out, "-o", job.folder / "again.onnx", code=1).stderr


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.feeds = ({"x": sample[None]} for sample in samples)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_files_of_onnx_runtimes_quantizer_are_read(job, form):
    types = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(job.model, job.out, **types)
    else:
        types |= {"activation_type": quantization.QuantType.QUInt8, "quant_format": quantization.QuantFormat[form]}
        quantization.quantize_static(job.model, job.out, Reader(job.samples), **types)

    nodes = json.loads(command("inspect", job.out, "--json").stdout)["nodes"]
    assert [node["precision"] for node in nodes if "Conv" in node["op"]] == [form if form == "dynamic" else "int8"] * 3
    command("verify", job.out)
    command("verify", job.out, "--target", "tensorrt", code=3)

    expected = outputs(job.out, job.samples)
    command("run", job.out, "--data", job.data, "-o", job.folder / "y.npz")
    assert snr(expected, np.load(job.folder / "y.npz")["y"]) > 60

    compare = ["compare", job.model, job.out, "--data", job.data, "--report", job.folder / "report.json"]
    command(*compare, "--min-snr", 90, code=3)
    (output,) = json.loads((job.folder / "report.json").read_text())["outputs"]
    assert output["snr_db"] == pytest.approx(job.snr(), abs=0.1)


def test_a_missing_runtime_is_one_clear_line(model, samples_file, tmp_path, monkeypatch):
    monkeypatch.setenv("BITWRIGHT_ONNXRUNTIME", str(tmp_path / "absent.so"))
    done = command("quantize", model, "--data", samples_file, "-o", tmp_path / "out.onnx", code=1)
    assert "cannot load ONNX Runtime" in done.stderr
