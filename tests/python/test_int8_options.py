"""Entropy, the types of activations, and weights that the runtime quantizes."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from nets import Job, command, net, normal, outputs, residual_net
from numpy.typing import NDArray
from test_range_tables import read, refusal

PASSES = Path(os.environ.get("BITWRIGHT_DATA", "")) / "golden/mxnet/passes"
needs_golden = pytest.mark.skipif(not PASSES.is_dir(), reason="BITWRIGHT_DATA has no golden/mxnet/passes")


@pytest.fixture
def job(tmp_path: Path) -> Job:
    return Job(tmp_path, residual_net())


def constants(job: Job) -> dict[str, NDArray[np.generic]]:
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in job.graph.initializer}


def entropy_range(folder: Path, batches: NDArray[np.float32], *options: object) -> tuple[float, float]:
    rows = batches.shape[1] // 8
    text = f"(float[1,{rows},8] x) => (float[1,{rows},8] y) {{ y = MatMul(x, w) }}"
    job = Job(folder, net(text, w=(8, 8)), batches.reshape(-1, rows, 8))
    job.quantize("--ranges", "entropy", "--save-range-table", folder / "table.csv", "--no-check", *options)
    return read(folder / "table.csv")["x"]


def divergence(counts: NDArray[np.float64], half: int, levels: int) -> float:
    """Bin by bin, where the library has running sums."""
    first, end = len(counts) // 2 - half, len(counts) // 2 + half + 1
    clipped, inside = counts[first:end].copy(), counts[first:end].copy()
    clipped[0] += counts[:first].sum()
    clipped[-1] += counts[end:].sum()
    inside[0] = 0
    group = np.minimum(np.arange(len(inside)) // (len(inside) // levels), levels - 1)
    merged = (np.bincount(group, inside) / np.maximum(np.bincount(group, inside > 0), 1))[group] * (clipped > 0)
    p, q = (np.where(own > 0, own - 1e-4 * (own == 0).sum() / (own > 0).sum(), 1e-4) for own in (clipped, merged))
    return float(np.sum(p / p.sum() * np.log(p / p.sum() / (q / q.sum()))))


@pytest.mark.parametrize(("signed", "levels"), [(True, 255), (False, 511)])
def test_entropy_finds_the_least_divergence(tmp_path: Path, signed: bool, levels: int) -> None:
    values = np.random.default_rng(3).standard_t(5, size=(1, 40_000)).astype("f")
    values = values if signed else np.maximum(values, 0)
    top = float(np.abs(values).max())
    counts, edges = np.histogram(values.astype("d"), 8001, (-top, top))
    best = min(range(levels // 2, 4001), key=lambda half: divergence(counts.astype("d"), half, levels))
    threshold = edges[4001 + best]
    assert threshold < top
    found = entropy_range(tmp_path, values, "--activation-type", "auto")
    assert found == pytest.approx((-threshold if signed else 0, threshold), rel=1e-5)


@needs_golden
@pytest.mark.parametrize("name", ["normal", "relu", "outliers", "growing"])
def test_entropy_gives_mxnets_thresholds(tmp_path: Path, name: str) -> None:
    batches = np.load(PASSES / "entropy.npz")[name].astype("f")
    for case in json.loads((PASSES / "entropy.expected.json").read_text())[name]:
        found = entropy_range(tmp_path, batches, "--activation-type", case["quantized_dtype"])
        assert found == pytest.approx(case["range"], rel=1e-5)


@pytest.mark.parametrize("first", [0, 1e-20])
def test_entropy_survives_a_blank_first_sample(tmp_path: Path, first: float) -> None:
    batches = normal(4, 8000)
    batches[0] *= first
    assert 2 < entropy_range(tmp_path, batches)[1] < 5


def test_entropy_is_the_same_on_any_threads_and_works_from_statistics(job: Job) -> None:
    one = job.quantize("--ranges", "entropy", "--threads", 1).out.read_bytes()
    assert job.quantize("--ranges", "entropy", "--threads", 3).out.read_bytes() == one
    assert job.snr() > 20
    command("calibrate", job.model, "--data", job.data, "-o", job.folder / "stats")
    assert job.quantize("--ranges", "entropy", "--stats", job.folder / "stats", data=False).snr() > 20


@pytest.mark.parametrize("more", ["", "--placement full", "--layer last=int16", "--precision w4a8"])
@pytest.mark.parametrize(
    ("name", "negative", "positive"),
    [("int8", np.int8, np.int8), ("uint8", np.uint8, np.uint8), ("auto", np.int8, np.uint8)],
)
def test_activation_types(job: Job, name: str, negative: type, positive: type, more: str) -> None:
    assert job.quantize("--activation-type", name, *more.split()).snr() > (15 if "w4" in more else 25)
    zeros = [job.operand(layer, 0)[2] for layer in ("stem", "middle")]
    assert [zero.dtype for zero in zeros] == [negative, positive]
    assert all(zero == 0 for zero in zeros if zero.dtype == np.int8)
    command("verify", job.out)


def test_symmetric_activations_leave_a_chain_of_convolutions_integer(tmp_path: Path) -> None:
    text = "(float[N,8,4,4] x) => (float[N,8,4,4] y) { a = Conv(x, w1) b = Relu(a) y = Conv(b, w2) }"
    job = Job(tmp_path, net(text, w1=(8, 8, 1, 1), w2=(8, 8, 1, 1)))
    assert job.quantize("--activation-type", "int8").kernels()["QLinearConv"] == 2


@pytest.mark.parametrize("options", ["--ranges run-time", "--precision dynamic"])
def test_signed_activations_at_run_time(job: Job, options: str) -> None:
    job.quantize("--activation-type", "int8", *options.split(), data=False)
    assert constants(job)[job.node("head").input[2]].dtype == np.int8
    assert job.snr() > 28
    job.samples *= 0
    assert job.snr() > 28
    assert '"dynamic"' in command("inspect", job.out, "--json").stdout


def test_a_type_that_cannot_be_had_is_refused(job: Job) -> None:
    data = ["--data", job.data]
    assert "has no uint8" in refusal(job, *data, "--activation-type", "auto", "--target", "tensorrt")
    assert "int16 does not have" in refusal(job, *data, "--activation-type", "int8", "--precision", "int16", code=2)
    assert "w8 does not have" in refusal(job, "--activation-type", "uint8", code=2)


def lstm_net() -> onnx.ModelProto:
    text = """(float[1,6,16] x) => (float[1,6,16] y) {
        a = Transpose<perm=[1,0,2]>(x) [rnn] b = LSTM<hidden_size=16>(a, w, r)
        c = Reshape(b, shape) y = MatMul(c, v) }"""
    return net(text, w=normal(1, 64, 16) / 8, r=normal(1, 64, 16, seed=2) / 8, v=(16, 16), shape=[1, 6, 16])


@pytest.mark.parametrize("options", ["", "--activation-type int8", "--ranges run-time"])
def test_an_lstm_quantizes_its_input_asymmetrically(tmp_path: Path, options: str) -> None:
    job = Job(tmp_path, lstm_net()).quantize(*options.split())
    assert job.node("rnn").op_type == "DynamicQuantizeLSTM"
    # These lie on the grid that spans -1 to 254, and a symmetric one would merge 0 and 1.
    x = np.zeros((2, 6, 16), "f")
    x[:, 5, :2] = [-1, 254]
    x[1, 0] = 1
    exact, found = (outputs(path, x)[:, 0] for path in (job.model, job.out))
    assert np.abs(found - exact).max() < 0.1 * np.abs(exact[1] - exact[0]).max()


@pytest.mark.parametrize("options", ["--precision dynamic", "--ranges run-time --activation-type int8"])
def test_a_dynamic_layer_reads_float16(tmp_path: Path, options: str) -> None:
    job = Job(tmp_path, lstm_net()).quantize("--float-type", "fp16", "--input-type", "float16", *options.split())
    assert job.nodes["rnn"]["precision"] == "dynamic"
    assert job.report["outputs"][0]["snr_db"] > 25
    text = "(float[N,4,16] x) => (float[N,4,16] y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, v) }"
    job = Job(tmp_path, net(text, w=(16, 16), v=(16, 16)))
    assert job.quantize("--float-type", "fp16", "--layer", "a=fp16", *options.split()).snr() > 25


def tied_net() -> onnx.ModelProto:
    text = """(float[N,4] x) => (float[N,4,40] y) {
        a = Abs(x) i = Cast<to=7>(a) b = Gather(table, i) c = MatMul(b, w) d = Add(c, bias) e = Tanh(d)
        f = MatMul(e, w) t = Transpose(table) y = MatMul(f, t) }"""
    return net(text, table=(40, 32), w=(32, 32), bias=(32,))


@pytest.mark.parametrize("model", [residual_net, lstm_net, tied_net])
@pytest.mark.parametrize(
    "options", ["--effort fast", "--placement full", "--ranges run-time", "--precision w8 --granularity channel", ""]
)
def test_weights_quantized_at_run_time_give_the_same_results(tmp_path: Path, model: type, options: str) -> None:
    job = Job(tmp_path, model())
    if model is tied_net:
        options += " --target onnx"
    ahead = outputs(job.quantize(*options.split()).out, job.samples)
    job.quantize("--convert-at-run-time", *options.split())
    assert {array.dtype for array in constants(job).values() if array.ndim > 1 and array.any()} == {np.dtype("f")}
    np.testing.assert_allclose(outputs(job.out, job.samples), ahead, atol=0.02 if "w8" in options else 1e-5)
    command("verify", job.out)


def test_weights_quantized_at_run_time_keep_their_values(job: Job) -> None:
    job.quantize("--convert-at-run-time", "--effort", "fast", "--target", "onnxruntime-vnni")
    original = onnx.numpy_helper.to_array(residual_net().graph.initializer[0])
    assert np.mean(constants(job)["w1"] == original) > 0.8
    assert job.kernels()["QLinearConv"] == 3


def test_packed_weights_cannot_be_quantized_at_run_time(job: Job) -> None:
    assert "8-bit weights" in refusal(job, "--convert-at-run-time", "--precision", "w4", code=2)
    assert "--block-size" in refusal(job, "--convert-at-run-time", "--block-size", 64, code=2)
