"""--tune-speed on the real runtimes. These hold whatever the clock says; api/tune_speed_test.cpp sets the costs."""

import json

import numpy as np
import pytest
from circle_files import save_circle
from nets import Job, command, normal, residual_net
from tflite_models import Net

import bitwright

REASON = "it is no faster quantized on this machine"


def test_the_recipe_repeats_the_choice_without_timing(tmp_path):
    recipe = tmp_path / "recipe.json"
    job = Job(tmp_path, residual_net()).quantize("--tune-speed", "--save-recipe", recipe)
    tuned, saved = job.out.read_bytes(), json.loads(recipe.read_text())
    told = " ".join(job.report["notes"] + job.report["warnings"])
    assert "--tune-speed timed" in told or "gains no speed" in told
    assert "tune_speed" not in saved
    assert saved.get("mix", []) == [f"{name}=float" for name, node in job.nodes.items() if node.get("reason") == REASON]

    job.quantize("--recipe", recipe)
    assert job.out.read_bytes() == tuned
    assert "speed" not in " ".join(job.report["notes"] + job.report["warnings"])


def test_a_tuned_result_meets_its_budget(tmp_path):
    recipe = tmp_path / "recipe.json"
    job = Job(tmp_path, residual_net())
    budget = job.quantize().report["outputs"][0]["snr_db"] - 1
    job.quantize("--tune-speed", "--min-snr", budget, "--save-recipe", recipe)
    tuned = job.out.read_bytes()
    assert job.snr() >= budget
    assert "speed" in " ".join(job.report["notes"] + job.report["warnings"])
    assert job.quantize("--recipe", recipe).out.read_bytes() == tuned


def convolution():
    net = Net()
    operands = [net.input([1, 8, 8, 16], name="x"), net.weights(16, 3, 3, 16), net.weights(16)]
    return net, [net.op("CONV_2D", operands, [1, 8, 8, 16], stride_w=1, stride_h=1)]


def test_python_tunes_on_litert_with_integer_inputs(tmp_path):
    net, ends = convolution()
    model = net.save(tmp_path / "net.tflite", ends)
    report = bitwright.quantize(model, normal(16, 8, 8, 16), tune_speed=True, input_type="int8").report
    (node,) = report.nodes
    assert (node.reason == REASON) == any("gains no speed on LiteRT" in line for line in report.warnings)
    assert (node.reason == REASON) != any("--tune-speed timed" in line for line in report.notes)
    assert [port.name for port in report.quantized_ports] == ["x"]


@pytest.mark.parametrize(
    ("model", "flags", "code", "words"),
    [
        ("net.tflite", "", 2, "needs a sample"),
        ("net.tflite", "--data x.npy --target litert-micro", 2, "integer throughout"),
        ("net.circle", "--data x.npy", 1, "needs the real runtime"),
    ],
)
def test_what_cannot_be_timed_is_refused(tmp_path, monkeypatch, model, flags, code, words):
    monkeypatch.chdir(tmp_path)
    net, ends = convolution()
    net.save(tmp_path / "net.tflite", ends)
    save_circle(net, tmp_path / "net.circle", ends)
    np.save("x.npy", normal(16, 8, 8, 16))
    (message,) = command("quantize", model, "-o", "out", "--tune-speed", *flags.split(), code=code).stderr.splitlines()
    assert words in message
    assert not (tmp_path / "out").exists()
