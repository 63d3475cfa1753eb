"""Files that the first release of each format wrote. Every later one must open them, so never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from language_models import genai_folder
from nets import Job, command, net

import bitwright
from bitwright import nn

STORED = Path(__file__).with_name("stored")


def pattern(*shape):
    """The same bits with any NumPy."""
    return (np.arange(np.prod(shape)) ** 2 % 101 - 50).reshape(shape).astype("f") / 64


@pytest.fixture
def job(tmp_path):
    text = """(float[N,4,4,4] x) => (float[N,8,4,4] y) {
        [first] a = Conv(x, w1) b = Relu(a) [second] c = Conv(b, w2) d = Relu(c) [third] y = Conv(d, w3) }"""
    # Positive values have short histograms, which keeps the stored statistics small.
    model = net(text, w1=pattern(8, 4, 1, 1) + 1, w2=pattern(8, 8, 1, 1) + 1, w3=pattern(8, 8, 1, 1) + 2)
    return Job(tmp_path, model, pattern(48, 4, 4, 4) + 1)


def precisions(job):
    return [job.nodes[name]["precision"] for name in ("first", "second", "third")]


def fields(value, path=""):
    """The path and the kind of each leaf of a JSON value."""
    if isinstance(value, dict):
        return {field for key, own in value.items() for field in fields(own, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for own in value for field in fields(own, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def train(checkpoint, **options):
    model = net("(float[N,32] x) => (float[N,4] y) { y = MatMul(x, w) }", w=pattern(32, 4))
    options |= {"precision": "w4", "effort": "fast", "learning_rate": 0.02, "batch_size": 8, "quiet": True}
    return bitwright.train(model, np.tile(pattern(128, 4), 8), checkpoint=checkpoint, **options).report


def test_parameters_of_version_1():
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm(2))
    model.load(STORED / "version1.parameters")

    for place, (name, values) in enumerate(sorted(model.state_dict().items())):
        np.testing.assert_array_equal(values, pattern(*values.shape) + place, name)


def test_a_checkpoint_of_version_1(tmp_path):
    report = train(shutil.copy(STORED / "version1.checkpoint", tmp_path), epochs=2, resume=True)

    # No epoch is left to run, so the gain is the checkpoint's.
    assert [epoch.snr_db for epoch in report.training.epochs] == pytest.approx([22.1, 25.3, 29.2], abs=0.1)
    assert report.outputs[0].snr_db == pytest.approx(29.2, abs=1)


def test_a_recipe_of_version_1(job):
    job.quantize("--recipe", STORED / "version1.recipe.json", "--save-recipe", job.folder / "again.json")

    assert precisions(job) == ["float", "int8", "int16"]
    stored, again = (
        json.loads(file.read_text()) for file in (STORED / "version1.recipe.json", job.folder / "again.json")
    )
    assert again | {"version": 1} == again | stored


def test_a_target_of_version_1(job):
    job.quantize("--target", STORED / "version1.target.json")

    assert precisions(job) == ["int8"] * 3
    assert np.abs(job.operand("second", 1)[0].astype(int)).max() in range(48, 65)
    assert bitwright.verify(job.out, target=STORED / "version1.target.json").passed


@pytest.mark.parametrize("name", ["version1.ranges.csv", "version1.ranges.json"])
def test_a_range_table_of_version_1(job, name):
    job.quantize("--range-table", STORED / name, data=False)

    assert job.operand("first", 0)[1] == pytest.approx((1 + 50 / 64) / 255)
    assert precisions(job) == ["int8"] * 3
    assert job.snr() > 25


def test_statistics_of_version_1(job):
    command("quantize", job.model, "--stats", STORED / "version1.statistics", "--eval-data", job.data, "-o", job.out)

    assert [node.precision for node in bitwright.inspect(job.out).nodes if node.op == "Conv"] == ["int8"] * 3
    assert job.snr() > 30


def test_a_report_still_has_the_fields_of_version_1(job):
    job.quantize("--exclude", "first")

    stored = json.loads((STORED / "version1.report.json").read_text())
    timed = {(".warnings[]", "str")}  # there only if the float model was faster
    assert fields(stored) - timed <= fields(job.report)


def test_a_folder_of_version_1_is_known_as_its_own(tmp_path):
    out = shutil.copytree(STORED / "version1.folder", tmp_path / "out")
    bitwright.quantize(genai_folder(tmp_path / "float"), no_check=True, quiet=True).save(out)

    assert (out / "model.onnx").exists()
    assert not (out / "LICENSE").exists()
