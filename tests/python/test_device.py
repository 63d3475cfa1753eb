"""--device cuda where the ONNX Runtime package is the CPU's."""

import json

import onnxruntime
import pytest
from nets import command

import bitwright

without_cuda = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="onnxruntime-gpu is installed"
)


@without_cuda
@pytest.mark.parametrize("name", ["quantize", "train", "calibrate", "run", "compare"])
def test_each_command_names_the_package_and_writes_nothing(model, samples_file, tmp_path, name):
    before = set(tmp_path.iterdir())
    output = tmp_path / {"calibrate": "out.stats", "run": "out.npz"}.get(name, "out.onnx")
    rest = [model, "--report", tmp_path / "report.json"] if name == "compare" else ["-o", output]
    done = command(name, model, *rest, "--data", samples_file, "--device", "cuda", code=1)
    assert "needs onnxruntime-gpu" in done.stderr
    assert set(tmp_path.iterdir()) == before


@without_cuda
def test_a_job_that_would_run_nothing_on_the_gpu_is_refused_too(model):
    with pytest.raises(bitwright.Error, match="needs onnxruntime-gpu"):
        bitwright.quantize(model, device="CUDA")


def test_the_device_is_no_part_of_a_saved_recipe(model, samples, tmp_path):
    bitwright.quantize(model, samples, device="cpu").save_recipe(tmp_path / "recipe.json")
    assert "device" not in json.loads((tmp_path / "recipe.json").read_text())
