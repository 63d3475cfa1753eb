"""The analysis of each layer, and the warnings about data."""

import json
import shlex

import numpy as np
import onnx
import pytest
from nets import Job, command, net, normal, outputs, residual_net, snr
from onnxruntime import quantization

import bitwright

LAYERS = ["stem", "middle", "skip", "last", "head"]


def compare(job, other, *options):
    report = job.folder / "compared.json"
    done = command("compare", job.model, other, "--data", job.data, "--report", report, "--keep-failed", *options)
    return json.loads(report.read_text()), done.stdout


def worst(report):
    return min((own for own in report["layers"] if own["harm_snr_db"] is not None), key=lambda own: own["harm_snr_db"])


def by_onnxruntime(job, tool):
    class Reader:
        pending = iter(job.samples)

        def get_next(self):
            return next(({"x": sample[None]} for sample in self.pending), None)

    path = job.folder / "peer.onnx"
    if tool == "dynamic":
        quantization.quantize_dynamic(job.model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
        quantization.quantize_static(job.model, path, Reader(), quantization.QuantFormat[tool], **options)
    return path


def chain(depth, bad, names=None, width=16):
    """Dense layers near the identity. The bad one has a huge weight on an input that is always zero, which leaves
    few codes to the others."""
    names = names or [f"layer{i}" for i in range(depth)]
    weights = {f"w{i}": np.linalg.qr(normal(width, width, seed=i))[0].astype("f") for i in range(depth)}
    weights[f"w{bad - 1}"][:, 0] = 0
    weights[f"w{bad}"][0] = 30
    steps = "\n".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(depth)).replace("(v0,", "(x,")
    model = net(f"(float[N,{width}] x) => (float[N,{width}] v{depth}) {{ {steps} }}", **weights)
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return model


@pytest.mark.parametrize("tool", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("renamed", [False, True])
def test_another_tools_file_is_explained(tmp_path, tool, renamed):
    job = Job(tmp_path, residual_net())
    path = by_onnxruntime(job, tool)
    if renamed:
        model = onnx.load(path)
        del model.graph.value_info[:]
        names = {
            name: f"t{i}" for i, name in enumerate(o for node in model.graph.node for o in node.output if o != "y")
        }
        for node in model.graph.node:
            node.name = ""
            node.input[:], node.output[:] = ([names.get(n, n) for n in side] for side in (node.input, node.output))
        onnx.save(model, path)

    report, text = compare(job, path)

    layers = {own["name"]: own for own in report["layers"]}
    assert [name for name in layers if name in LAYERS] == LAYERS
    assert min(own["snr_db"] for own in layers.values()) > 20
    measured = snr(outputs(job.model, job.samples), outputs(path, job.samples))
    assert layers["head"]["snr_db"] == pytest.approx(measured, abs=1)
    together = sum(10 ** (-own["harm_snr_db"] / 10) for own in layers.values() if own["harm_snr_db"])
    assert -10 * np.log10(together) == pytest.approx(measured, abs=3)
    assert f"Worst      {worst(report)['name']}" in text


def test_a_distribution_is_that_of_the_float_model(tmp_path):
    model = chain(3, 1)
    job = Job(tmp_path, model)
    values = job.samples @ onnx.numpy_helper.to_array(model.graph.initializer[0])

    first = compare(job, by_onnxruntime(job, "QDQ"))[0]["layers"][0]

    shown = first["distribution"]
    assert [shown["min"], shown["max"]] == pytest.approx([values.min(), values.max()], rel=1e-4)
    assert np.abs(shown["counts"] - np.histogram(values, len(shown["counts"]))[0]).sum() <= 4
    assert [first["range"]["min"], first["range"]["max"]] == pytest.approx([values.min(), values.max()], rel=0.02)


@pytest.mark.parametrize("name", ["bad", "a*", "a?", "op:MatMul", "-a", "it's \x1b[2J=\\*"])
def test_pasting_the_fix_helps_and_touches_one_layer(tmp_path, name):
    job = Job(tmp_path, chain(5, 2, ["abb", "acc", name, "add", "aee"]))
    options = [
        "--precision",
        "w8",
        "--effort",
        "fast",
        "--ranges",
        "minmax",
        "--granularity",
        "channel",
        "--keep-failed",
    ]
    before = job.quantize(*options, "--explain").snr()
    found = worst(job.report)
    assert found["name"] == name
    assert found["harm_snr_db"] == pytest.approx(before, abs=2)

    job.quantize(*options, *shlex.split(found["fix_for_shell"]))

    assert job.snr() > before + 15
    assert [own["name"] for own in job.report["nodes"] if own["precision"] == "float"] == [name]
    assert job.report["layers"] == []


def test_the_fix_for_a_coarse_range_also_names_its_reader(tmp_path):
    """One channel of the second layer is huge, and the third ignores it."""
    weights = {f"w{i}": normal(16, 16, 1, 1, seed=i) / 4 for i in range(4)}
    weights["w1"][0] *= 60
    weights["w2"][:, 0] = 0
    steps = "[one] a = Conv(x, w0) [two] b = Conv(a, w1) [three] c = Conv(b, w2) [four] y = Conv(c, w3)"
    job = Job(tmp_path, net(f"(float[N,16,4,4] x) => (float[N,16,4,4] y) {{ {steps} }}", **weights))
    options = ["--effort", "fast", "--ranges", "minmax", "--keep-failed"]
    before = job.quantize(*options, "--explain").snr()

    fix = worst(job.report)["fix"]

    assert fix == ["--exclude", "two", "--exclude", "three"]
    assert job.quantize(*options, *fix).snr() > before + 12


def test_rescaled_channels_are_no_error(tmp_path):
    factors = np.geomspace(0.02, 1, 16, dtype="f")
    first, second = normal(16, 8, 3, 3) / 8, normal(8, 16, 1, 1) / 4
    steps = "[one] a = Conv(x, w1) b = Relu(a) [two] y = Conv(b, w2)"
    weights = {"w1": first * factors[:, None, None, None], "w2": second / factors[:, None, None]}
    job = Job(tmp_path, net(f"(float[N,8,8,8] x) => (float[N,8,6,6] y) {{ {steps} }}", **weights)).quantize()
    codes, scale, _ = job.operand("one", 1)
    assert np.abs(codes[0] * scale[0]).max() > 2 * np.abs(weights["w1"][0]).max()

    report, _ = compare(job, job.out)

    assert min(min(own["snr_db"], own["harm_snr_db"]) for own in report["layers"]) > 30


def test_a_bad_layer_is_found_among_many_on_any_thread_count(tmp_path):
    job = Job(tmp_path, chain(600, 411), normal(4, 16))
    job.quantize("--precision", "w8", "--granularity", "channel", "--keep-failed", data=False)

    one, three = (compare(job, job.out, "--threads", threads)[0] for threads in (1, 3))

    assert worst(one)["name"] == "layer411"
    assert len(one["layers"]) == 600 > sum(own["harm_snr_db"] is not None for own in one["layers"])
    assert (one["layers"], one["input_ranges"]) == (three["layers"], three["input_ranges"])


def test_an_analysis_that_cannot_be_made_is_a_note(tmp_path):
    job = Job(tmp_path, residual_net()).quantize()

    report = bitwright.compare(job.out, job.out, job.samples)

    assert report.passed
    assert not report.layers
    assert any("layers were not analysed" in note and "already quantized" in note for note in report.notes)


def warnings_for(tmp_path, model, samples, *options):
    return " ".join(Job(tmp_path, model, samples).quantize("--keep-failed", *options).report["warnings"])


@pytest.mark.parametrize("first", ["y = Conv(x, small, b)", "a = Div(x, most) y = Conv(a, w, b)", "y = Conv(x, w, b)"])
@pytest.mark.parametrize("most", [1, 255])
def test_pixels_on_the_wrong_scale_get_a_warning(tmp_path, first, most):
    weights = normal(8, 3, 3, 3) / 4
    constants = {"w": weights, "small": weights / 255, "b": normal(8) / 2, "most": 255.0}
    model = net(f"(float[N,3,8,8] x) => (float[N,8,6,6] y) {{ {first} }}", **constants)
    expects = 1 if first == "y = Conv(x, w, b)" else 255

    warnings = warnings_for(tmp_path, model, np.random.default_rng(0).uniform(0, most, (32, 3, 8, 8)))

    assert ("normalise the pixels" in warnings) == (most > expects)
    assert ("try pixels of 0..255" in warnings) == (most < expects)


def test_identical_and_few_samples_get_a_warning(tmp_path):
    samples = normal(32, 8, 8, 8)
    np.save(tmp_path / "other.npy", samples)
    other = ["--eval-data", tmp_path / "other.npy"]
    assert "32 samples are all identical" in warnings_for(tmp_path, residual_net(), samples[[0] * 32])
    assert "only 4 of 32 samples differ" in warnings_for(tmp_path, residual_net(), samples[[0, 1, 2, 3] * 8])
    assert "rest on only 3 samples" in warnings_for(tmp_path, residual_net(), samples[:3], *other)
    assert "samples" not in warnings_for(tmp_path, residual_net(), samples, *other)


def test_inputs_have_their_statistics(tmp_path):
    samples = normal(32, 8, 8, 8) * 2 + 5

    (seen,) = Job(tmp_path, residual_net(), samples).quantize().report["input_ranges"]

    assert [seen["mean"], seen["deviation"]] == pytest.approx([samples.mean(), samples.std()], abs=0.1)
    assert seen["distinct_samples"] == 32
