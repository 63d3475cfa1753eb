"""The target openvino, with OpenVINO as the judge."""

import collections
import os
import subprocess
import sys

import numpy as np
import pytest
from learned_models import Trained, residual
from nets import Job, command, net, outputs, residual_net, snr

import bitwright


@pytest.fixture
def openvino(monkeypatch):
    monkeypatch.setenv("CI", "true")  # no telemetry
    return pytest.importorskip("openvino")


def dense_net():
    return net(
        """(float[N,6,32] x) => (float[N,6,32] y) {
            a = MatMul(x, w1) b = Add(a, b1) c = Tanh(b) d = MatMul(c, w2) y = Add(x, d)
        }""",
        w1=(32, 64),
        b1=(64,),
        w2=(64, 32),
    )


def run(openvino, job):
    """The SNR, and how often each kind of kernel runs in each type."""
    compiled = openvino.Core().compile_model(job.out, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    actual = np.concatenate([compiled(sample[None])[0] for sample in job.samples])
    infos = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    kernels = collections.Counter((own["layerType"].astype(str), own["runtimePrecision"].astype(str)) for own in infos)
    return snr(outputs(job.model, job.samples), actual), kernels


@pytest.mark.parametrize(("model", "convolutions", "products"), [(residual_net, 3, 1), (dense_net, 0, 2)])
def test_every_layer_runs_on_an_integer_kernel(openvino, tmp_path, model, convolutions, products):
    job = Job(tmp_path, model()).quantize("--target", "openvino", "--layer", "*=int8")

    measured, kernels = run(openvino, job)
    assert measured > 30
    assert (kernels["Convolution", "u8"], kernels["FullyConnected", "u8"]) == (convolutions, products)
    assert job.report["runtime"].startswith("OpenVINO")
    assert job.report["outputs"][0]["snr_db"] == pytest.approx(measured, abs=2)


@pytest.mark.parametrize(("precision", "least"), [("w8", 35), ("w4", 18), ("fp16-weights", 60), ("fp16", 55)])
def test_the_other_precisions_run(openvino, tmp_path, precision, least):
    job = Job(tmp_path, dense_net()).quantize("--target", "openvino", "--precision", precision)
    assert run(openvino, job)[0] > least


def test_a_model_in_memory_is_checked_and_tuned_there(openvino, proto, samples):
    assert bitwright.quantize(proto, samples, target="openvino", tune_speed=True).report.runtime.startswith("OpenVINO")


def test_a_signal_after_the_check_does_no_harm(openvino, model, samples_file):
    script = f"""
import signal, bitwright
bitwright.quantize({str(model)!r}, {str(samples_file)!r}, target="openvino", tune_speed=True)
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR1)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "handled\n"


def test_a_cpu_without_vnni_does_not_saturate(openvino, tmp_path, monkeypatch):
    """Full-range weights of one sign and large inputs are the worst case."""
    weights = np.random.default_rng(0).uniform(0.9, 1, (16, 16, 3, 3)).astype("f")
    model = net("(float[N,16,8,8] x) => (float[N,16,6,6] y) { y = Conv(x, w) }", w=weights)
    samples = np.random.default_rng(1).uniform(0.8, 1, (32, 16, 8, 8))
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")

    assert Job(tmp_path, model, samples).quantize("--target", "openvino").report["outputs"][0]["snr_db"] > 35


def test_the_check_turns_telemetry_off_for_the_import_alone(model, samples_file, tmp_path):
    (tmp_path / "openvino.py").write_text("import os; raise ImportError('CI is ' + os.environ['CI'])")
    script = f"""
import os, bitwright
try:
    bitwright.quantize({str(model)!r}, {str(samples_file)!r}, target="openvino")
except bitwright.Error as error:
    print(error)
print("afterwards", os.environ["CI"])"""
    environment = os.environ | {"CI": "no"}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "OpenVINO cannot be imported (CI is true)" in done.stdout, done.stderr
    assert "afterwards no" in done.stdout


def test_without_openvino_the_summary_says_whose_speed_it_is(proto, samples, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    report = bitwright.quantize(proto, samples, target="openvino").report
    assert report.runtime.startswith("ONNX Runtime")
    assert any("this is ONNX Runtime's speed" in note for note in report.notes)
    with pytest.raises(bitwright.Error, match="needs the real runtime"):
        bitwright.quantize(proto, samples, target="openvino", tune_speed=True)


@pytest.mark.usefixtures("openvino")
def test_learned_weights_past_the_pair_limit_are_kept_with_a_warning(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, most=127)).quantize("--target", "openvino", "--keep-failed")
    assert (job.operand("stem", 1)[0] == trained.stem_codes).all()
    assert any("3 layers may saturate on x86 CPUs without VNNI" in line for line in job.report["warnings"])
    assert not any("neighbouring" in line for line in job.report["failures"])


def test_an_op_that_openvino_lacks_is_named_and_nothing_is_written(openvino, tmp_path):
    text = "(float[N,6,8] x) => (float[N] y) { a = MatMul(x, w) y = Det(a) }"
    job = Job(tmp_path, net(text, w=(8, 6)))
    done = command("quantize", job.model, "--data", job.data, "--target", "openvino", "-o", job.out, code=1)
    assert "Det" in done.stderr and "even in float" in done.stderr and "--target onnxruntime" in done.stderr
    assert not job.out.exists()
