"""Runs the commands of docs/recipes.md as they stand there, on small models under the names that they use."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import learned_models
import numpy as np
import onnx
import pytest
import test_image_metadata
import test_pipelines
from language_models import LINES, genai_folder
from nets import normal, residual_net
from PIL import Image
from test_tflite_quantize import small_cnn

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
SCRIPTS = {
    section.partition("\n")[0]: "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    for section in PAGE.split("\n## ")[1:]
}
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def save_samples(folder, seed=0):
    folder.mkdir()
    for index, sample in enumerate(normal(32, 1, 8, 8, 8, seed=seed)):
        np.save(folder / f"{index}.npy", sample)


def tflite_cnn(folder):
    small_cnn(folder / "model.tflite")


def onnx_cnn(folder):
    onnx.save(residual_net(), folder / "model.onnx")


def trained(folder):
    model = learned_models.Trained()
    model.job(folder, learned_models.residual(model)).model.rename(folder / "qat.onnx")


def language_model(folder):
    genai_folder(folder / "smollm2")
    (folder / "text.txt").write_text("\n".join(LINES * 40))


def recorded(folder):
    (folder / "feeds").mkdir()
    test_pipelines.record(folder / "feeds", runs=3)
    (folder / "feeds/decoder.onnx").rename(folder / "decoder.onnx")


def with_metadata(folder):
    test_image_metadata.save(folder / "model.tflite", test_image_metadata.metadata(outputs=2))
    (folder / "photos").mkdir()
    for index, pixels in enumerate(test_image_metadata.PIXELS):
        Image.fromarray(pixels).save(folder / f"photos/{index}.png")


def retrained(folder):
    onnx_cnn(folder)
    model = residual_net()
    for tensor in model.graph.initializer[:7]:
        values = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(values * (1 + normal(*values.shape) / 10), tensor.name))
    onnx.save(model, folder / "retrained.onnx")
    save_samples(folder / "test", seed=1)


# By heading: what makes the inputs, and a pattern that the commands print.
JOBS = {
    "Arm Ethos-U": (tflite_cnn, r"peak activation memory(.|\n)*CPU operators = 0"),
    "A microcontroller": (tflite_cnn, "peak activation memory"),
    "Coral Edge TPU": (tflite_cnn, "int8 for edgetpu"),
    "OpenVINO": (onnx_cnn, "int8 for openvino"),
    "Qualcomm's NPU": (onnx_cnn, "int8 for qnn"),
    "Browsers": (onnx_cnn, "w8 for onnxruntime-web"),
    "A model from quantization-aware training": (trained, r"kept (\d+) of \1 learned scales"),
    "A language model": (language_model, "[Pp]erplexity"),
    "A pipeline of several models": (recorded, "Wrote decoder.int8.onnx"),
    "A TFLite file with metadata": (with_metadata, "normalised as the model's metadata says"),
    "A gate in CI": (retrained, "Wrote retrained.int8.onnx"),
}


def shell(script, folder):
    script = f'bitwright() {{ "{sys.executable}" -m bitwright "$@"; }}\n{script}'
    return subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": PATH}, capture_output=True, text=True
    )


@pytest.mark.parametrize("heading", SCRIPTS)
def test_the_commands_work(tmp_path, heading):
    if "vela " in SCRIPTS[heading] and not shutil.which("vela", path=PATH):
        pytest.skip("ethos-u-vela is not installed")
    if heading == "OpenVINO" and not find_spec("openvino"):
        pytest.skip("openvino is not installed")
    make_inputs, pattern = JOBS[heading]
    make_inputs(tmp_path)
    save_samples(tmp_path / "calib")

    done = shell(SCRIPTS[heading], tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(pattern, done.stdout), done.stdout


def test_the_gate_stops_a_result_that_misses_its_budget_on_other_data(tmp_path):
    retrained(tmp_path)
    save_samples(tmp_path / "calib")
    for path in (tmp_path / "test").iterdir():
        np.save(path, 10 * np.load(path))

    assert shell(SCRIPTS["A gate in CI"], tmp_path).returncode == 3
    assert "min-snr" in (tmp_path / "gate.html").read_text()


def test_the_peak_activation_memory_is_what_tflite_micro_plans(tmp_path, capfd):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    tflite_cnn(tmp_path)
    save_samples(tmp_path / "calib")
    assert shell(SCRIPTS["A microcontroller"].strip() + " --report report.json", tmp_path).returncode == 0

    runtime.Interpreter.from_file(str(tmp_path / "model.int8.tflite"), arena_size=1 << 16).print_allocations()
    planned = int(re.search(r"allocation head (\d+) bytes", "".join(capfd.readouterr()))[1])
    assert json.loads((tmp_path / "report.json").read_text())["footprint"] == {
        "flash": (tmp_path / "model.int8.tflite").stat().st_size,
        "activations": planned,
    }
