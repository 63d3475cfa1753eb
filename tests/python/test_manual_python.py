"""Runs the Python blocks of each page of the manual as they stand there, in order, on small stand-ins."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import test_pipelines
from circle_files import save_circle
from language_models import LINES, genai_folder
from manual import PAGES, ROOT, blocks, write_photo_model
from nets import command, session, snr
from PIL import Image
from test_manual import commands
from tflite_models import Net

import bitwright

ELSEWHERE = {"modules.md"}  # test_nn_modules.py


def is_quantized(path):
    return bool(bitwright.inspect(path).quantized)


# Each of these writes the files that its page names, calls `run` with the names that the page leaves to the reader,
# and checks what the examples did.


def readme(folder, run):
    run(samples=write_photo_model(folder, "resnet50.onnx"))
    assert is_quantized(folder / "resnet50.int8.onnx")


def budgets(folder, run):
    samples = write_photo_model(folder, "detector.onnx")
    scored = []

    def my_map(path):
        scored.append(path)
        expected, actual = (session(own).run(None, {"input": samples})[0] for own in [folder / "detector.onnx", path])
        return min(snr(expected, actual), 10)

    run(bitwright=bitwright, samples=samples, my_map=my_map)
    assert len(scored) >= 2
    assert is_quantized(folder / "detector.int8.onnx")
    assert json.loads((folder / "choice.json").read_text())["version"] == 1


def data(folder, run):
    run(numpy=np, ids=np.ones((4, 6), "int64"), mask=np.ones((4, 6), "int64"))
    with np.load(folder / "calib.npz") as arrays:
        assert list(arrays) == ["input_ids", "attention_mask"]


def editing(folder, run):
    model = Net()
    a = model.input([1, 4], "uint8", name="a", scale=0.02, zero_point=100)
    b = model.input([1, 4], "uint8", name="b", scale=0.01, zero_point=120)
    logits = model.tensor([1, 4], "uint8", "logits", scale=0.1, zero_point=90)
    model.node("ADD", [a, b], [logits])
    save_circle(model, folder / "in.circle", [logits])

    assert run(bitwright=bitwright)["warnings"] == []
    grids = {own.name: (*own.scale, *own.zero_point) for own in bitwright.inspect(folder / "out.circle").quantized}
    assert grids["logits"] == pytest.approx((0.05, 128))
    assert grids["b"] == pytest.approx((0.02, 100))


def language_models(folder, run):
    pytest.importorskip("tokenizers")
    genai_folder(folder / "smollm2")
    (folder / "book.txt").write_text("\n".join(LINES * 8))
    run(bitwright=bitwright)
    assert "w4" in {node.precision for node in bitwright.inspect(folder / "smollm2-q4").nodes}


def pipelines(folder, run):
    onnx.save(test_pipelines.encoder_model(), folder / "encoder.onnx")
    onnx.save(test_pipelines.decoder_model(), folder / "decoder.onnx")
    run(bitwright=bitwright, onnxruntime=onnxruntime, clips=range(3), transcribe=test_pipelines.decode)
    assert len(list(folder.glob("feeds/encoder/*.npz"))) == 3
    assert len(list(folder.glob("feeds/decoder/*.npz"))) == 3 * test_pipelines.STEPS
    for _, *arguments in commands(ROOT / "docs/pipelines.md"):  # They read what the Python has recorded.
        command(*arguments)
    assert is_quantized(folder / "encoder.int8.onnx")
    assert is_quantized(folder / "decoder.int8.onnx")


def python(folder, run):
    samples = write_photo_model(folder)
    (folder / "images").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(8, 32, 32, 3), dtype="uint8")):
        Image.fromarray(pixels).save(folder / f"images/{index}.png")
    printed = []

    run(samples=samples, print=printed.append)
    assert is_quantized(folder / "model.int8.onnx")
    # The last example catches every error, and only a missed budget has a report.
    assert all(isinstance(own, bitwright.Report) for own in printed)


def quantized_modules(folder, run):
    (folder / "examples").mkdir()
    for name in "digits.onnx", "digits.npz":
        shutil.copy(ROOT / "examples" / name, folder / "examples")
    names = run()
    [logits] = session(folder / "digits.w4a4.onnx").run(None, {"images": names["images"]})
    assert is_quantized(folder / "digits.w4a4.onnx")
    assert np.mean(logits.argmax(1) == names["labels"]) > 0.8


def training(folder, run):
    names = run(bitwright=bitwright, samples=write_photo_model(folder))
    assert len(names["result"].report.training.epochs) == 11
    assert is_quantized(folder / "model.w4a8.onnx")


JOBS = {
    "README.md": readme,
    "budgets.md": budgets,
    "data.md": data,
    "editing.md": editing,
    "language-models.md": language_models,
    "pipelines.md": pipelines,
    "python.md": python,
    "quantized-modules.md": quantized_modules,
    "training.md": training,
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page.name not in ELSEWHERE], ids=lambda own: own.name
)
def test_the_python_of(page, tmp_path, monkeypatch):
    def run(**names):
        for number, block in enumerate(blocks(page, "python"), 1):
            exec(compile(block, f"block {number} of {page.name}", "exec"), names)
        return names

    monkeypatch.chdir(tmp_path)
    JOBS[page.name](tmp_path, run)
