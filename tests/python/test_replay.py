"""A job for CI: a saved recipe on a later model, from any folder, with `compare` as the gate."""

import json

import numpy as np
import onnx
import pytest
from nets import command, net, normal
from PIL import Image
from test_budgets import with_fragile_layer

import bitwright


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with a model, its data, and a target and a range table of its own."""
    folder = tmp_path / "project"
    (folder / "ci").mkdir(parents=True)
    monkeypatch.chdir(folder)
    onnx.save(with_fragile_layer(), "net.onnx")
    np.save("calib.npy", normal(128, 16, 4, 4))
    np.save("test.npy", normal(64, 16, 4, 4, seed=2))
    (folder / "board.json").write_text('{"extends": "onnxruntime"}')
    (folder / "ci" / "ranges.csv").write_text("x,-5,5\n")
    return folder


def quantize(*options, code=0):
    return command("quantize", "net.onnx", "--data", "calib.npy", "-o", "out.onnx", *options, code=code)


def gate(*options, code=0):
    return command("compare", "net.onnx", "out.onnx", "--data", "test.npy", *options, code=code)


def test_a_retrained_model_passes_the_gate_with_the_recipe_and_not_without(project):
    quantize("--min-snr", 20, "--save-recipe", "ci/recipe.json")
    onnx.save(with_fragile_layer(seed=5), "retrained.onnx")
    (project / "retrained.onnx").replace("net.onnx")
    assert "under --min-snr 20" in gate("--min-snr", 20, code=3).stdout  # The old result.
    quantize("--recipe", "ci/recipe.json")
    gate("--recipe", "ci/recipe.json", "--min-snr", 20)
    gate("--max-size", 1000, "--report", "gate.json", code=3)
    assert json.loads((project / "gate.json").read_text())["verdict"] == "fail"
    quantize("--precision", "int8", "--keep-failed")
    gate("--min-snr", 20, code=3)


def test_every_name_that_is_gone_is_listed_before_any_calibration(project):
    names = ["--exclude", "he*", "--layer", "last=w8", "--layer", "first=int8", "--input-type", "x=float32"]
    quantize("--min-snr", 20, *names, "--save-recipe", "recipe.json")
    mix = [rule.split("=")[0] for rule in json.loads((project / "recipe.json").read_text())["mix"]]
    assert {"blow_up", "take_back"} <= set(mix)
    model = with_fragile_layer()
    for node in model.graph.node:
        node.name = f"/v2/{node.name}" if node.name in {"blow_up", "take_back", "last", "head"} else node.name
    model.graph.input[0].name = model.graph.node[0].input[0] = "images"
    model.graph.initializer[0].raw_data = np.full(16 * 16 * 9, np.nan, "f").tobytes()  # Calibrating would fail.
    onnx.save(model, "net.onnx")
    before = (project / "out.onnx").read_bytes()

    message = quantize("--recipe", "recipe.json", code=1).stderr
    assert "lacks 5 names" in message
    for name, option in {"blow_up": "mix", "take_back": "mix", "last": "layer"}.items():
        assert f"'{name}' (in {option}; did you mean '/v2/{name}'" in message
    assert "'he*' (in layer; did you mean '/v2/head'" in message
    assert "'x' (in input_type; did you mean 'images'" in message
    assert (project / "out.onnx").read_bytes() == before

    with pytest.raises(bitwright.Error, match=r"lacks 7 names.*'logits' \(in outputs.*'x' \(in input_shape.*'blow_up'"):
        bitwright.quantize("net.onnx", "calib.npy", recipe="recipe.json", outputs="logits", input_shape="x=1x16x4x4")


def test_a_recipe_s_files_are_found_from_any_folder_and_move_with_it(project, tmp_path, monkeypatch):
    options = {"precision": "int8", "exclude": ["blow_up", "take_back"]}
    result = bitwright.quantize("net.onnx", "calib.npy", target="board.json", range_table="ci/ranges.csv", **options)
    result.save("out.onnx")
    result.save_recipe("recipe.json")

    monkeypatch.chdir(tmp_path)
    moved = project.rename(tmp_path / "checkout")
    replay = ["quantize", moved / "net.onnx", "--data", moved / "calib.npy", "-o", "again.onnx", "--recipe"]
    command(*replay, "checkout/recipe.json")
    assert (tmp_path / "again.onnx").read_bytes() == (moved / "out.onnx").read_bytes()

    (tmp_path / "board.json").write_text("the working folder's file comes first")
    assert "board.json" in command(*replay, "checkout/recipe.json", code=1).stderr


def test_a_path_from_the_working_folder_and_a_target_s_name_still_hold(project):
    (project / "ci/recipe.json").write_text('{"target": "board.json", "precision": "w8"}')
    assert bitwright.quantize("net.onnx", recipe="ci/recipe.json").report.target == "board"
    (project / "ci/onnx").mkdir()
    (project / "ci/recipe.json").write_text('{"target": "onnx", "precision": "w8"}')
    assert bitwright.quantize("net.onnx", recipe="ci/recipe.json").report.target == "onnx"


def test_the_gate_takes_the_recipe_s_cut_shape_and_preprocessing(project):
    text = "(float[N,3,H,W] x) => (float[N,8,P,Q] y) { a = Conv(x, w) y = Sigmoid(a) }"
    onnx.save(net(text, w=(8, 3, 3, 3)), "net.onnx")
    (project / "photos").mkdir()
    for seed in range(4):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (12, 9, 3), "uint8")).save(f"photos/{seed}.png")
    options = ["--outputs", "a", "--input-shape", "1x3x8x8", "--std", 255, "--save-recipe", "recipe.json"]
    command("quantize", "net.onnx", "--data", "photos", "-o", "out.onnx", *options)
    command("compare", "net.onnx", "out.onnx", "--data", "photos", "--recipe", "recipe.json", "--min-snr", 25)


def test_a_gate_that_measured_nothing_fails():
    classes = net("(float[N,8] x) => (int64[N,1] y) { y = ArgMax<axis=1>(x) }")
    for model, samples in [
        (classes, normal(4, 8)),
        (net("(float[N,8] x) => (float[N,8] y) { y = Neg(x) }"), [[0] * 8]),
    ]:
        with pytest.raises(bitwright.Error, match="no float output could be compared") as caught:
            bitwright.compare(model, model, np.float32(samples), min_snr=20)
        assert caught.value.exit_code == 3
