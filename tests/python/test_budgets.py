"""Budgets, judged on the real runtimes with samples that the search never saw."""

import json

import numpy as np
import onnx
import pytest
import test_tflite_quantize as lite
from nets import Job, command, net, normal, outputs, residual_net, snr

import bitwright


def with_fragile_layer(seed=0):
    """`blow_up` adds a large number that `take_back` removes, so the tensor between them needs more than 8 bits."""
    model = net(
        """(float[N,16,4,4] x) => (float[N,6] y) {
            [first] a = Conv<pads=[1,1,1,1]>(x, w1)
            b = Relu(a)
            [blow_up] c = Conv(b, w2, up)
            [take_back] d = Conv(c, w3, down)
            e = Relu(d)
            [last] f = Conv<pads=[1,1,1,1]>(e, w4)
            g = Flatten(f)
            [head] y = Gemm<transB=1>(g, w5)
        }""",
        w1=normal(16, 16, 3, 3, seed=seed) / 12,
        w2=(16, 16, 1, 1),
        up=np.full(16, 1500, "f"),
        w3=np.eye(16, dtype="f")[:, :, None, None],
        down=np.full(16, -1500, "f"),
        w4=(16, 16, 3, 3),
        w5=(6, 256),
    )
    return model


FRESH = normal(600, 16, 4, 4, seed=7)


@pytest.fixture
def fragile(tmp_path):
    return Job(tmp_path, with_fragile_layer(), normal(128, 16, 4, 4))


@pytest.fixture
def plain(tmp_path):
    return Job(tmp_path, residual_net(), normal(64, 8, 8, 8))


def refused(job, *options, code=3):
    done = command("quantize", job.model, "--data", job.data, "-o", job.out, *options, code=code)
    assert not job.out.exists()
    return " ".join((done.stdout + done.stderr).split())


def both(job, samples=FRESH):
    return outputs(job.model, samples), outputs(job.out, samples)


def test_raises_only_what_does_the_harm(fragile):
    fragile.quantize("--min-snr", 20)
    assert snr(*both(fragile)) >= 20
    integer = {name for name in ["first", "blow_up", "take_back", "last"] if fragile.nodes[name]["precision"] == "int8"}
    assert integer == {"first", "last"}
    assert fragile.kernels()["QLinearConv"] == 2
    points = fragile.report["search"]["points"]
    [chosen] = [point for point in points if point["chosen"]]
    assert not points[0]["met"]
    assert points[0]["cost"] < chosen["cost"] < 1
    assert chosen["size"] == fragile.out.stat().st_size


def test_a_budget_that_is_met_raises_nothing(plain):
    points = plain.quantize("--min-snr", 10).report["search"]["points"]
    assert [point["raised"] for point in points] == [[]]


@pytest.mark.parametrize("precision", ["int8", "w4a8", "w8", "dynamic"])
def test_a_higher_budget_holds_on_fresh_samples(plain, precision):
    fresh = normal(200, 8, 8, 8, seed=5)
    plain.quantize("--precision", precision)
    limit = round(snr(*both(plain, fresh))) + 2
    plain.quantize("--precision", precision, "--min-snr", limit)
    assert snr(*both(plain, fresh)) >= limit
    assert plain.out.stat().st_size != plain.model.stat().st_size


def test_half_precision_computes_in_float32_where_needed(fragile):
    fragile.quantize("--precision", "fp16", "--min-snr", 30)
    assert fragile.nodes["blow_up"]["precision"] == "fp16-weights"
    assert fragile.nodes["first"]["precision"] == "fp16"


def test_flips(fragile):
    expected, actual = both(fragile.quantize("--max-flips", 5))
    assert np.mean(expected.argmax(1) != actual.argmax(1)) <= 0.05


@pytest.mark.parametrize("apart", [False, True])
def test_a_drop_on_labels(fragile, apart):
    judged = normal(100, 16, 4, 4, seed=3) if apart else fragile.samples
    np.save(fragile.folder / "labels.npy", outputs(fragile.model, judged).argmax(1))
    np.save(fragile.folder / "judged.npy", judged)
    source = ["--eval-data", fragile.folder / "judged.npy"] if apart else ["--samples", 120]
    fragile.quantize("--max-drop", 5, "--labels", fragile.folder / "labels.npy", *source)
    expected, actual = both(fragile)
    assert np.mean(expected.argmax(1) != actual.argmax(1)) <= 0.05
    assert fragile.report["search"]["points"][0]["drop"] > 20


def test_a_drop_of_a_metric(fragile):
    expected = outputs(fragile.model, FRESH[:20])

    def metric(path):
        return -np.abs(outputs(path, FRESH[:20]) - expected).mean()

    bitwright.quantize(fragile.model, fragile.samples, max_drop=0.03, metric=metric).save(fragile.out)
    assert -0.03 <= metric(fragile.out) < 0
    assert bitwright.compare(fragile.model, fragile.out, FRESH[:4], max_drop=0.03, metric=metric).passed
    with pytest.raises(bitwright.Error, match="the metric drops"):
        bitwright.compare(fragile.model, fragile.out.read_bytes(), FRESH[:4], max_drop=1e-9, metric=metric)


@pytest.mark.parametrize(
    ("metric", "raised", "message"),
    [
        (lambda _: 1 / 0, ZeroDivisionError, "division"),
        (lambda _: None, bitwright.Error, "one number"),
        (lambda _: float("nan"), bitwright.Error, "finite"),
        (0.5, bitwright.Error, "pass a function"),
    ],
)
def test_a_broken_metric(model, samples, metric, raised, message):
    with pytest.raises(raised, match=message):
        bitwright.quantize(model, samples, max_drop=1, metric=metric)


def test_a_size_takes_narrower_weights_only_where_needed(tmp_path):
    layers = "\n".join(f"[c{i}] x{i + 1} = Conv<pads=[1,1,1,1]>(x{i or ''}, w{i})" for i in range(6))
    weights = {f"w{i}": (32, 32, 3, 3) for i in range(6)}
    job = Job(tmp_path, net(f"(float[N,32,4,4] x) => (float[N,32,4,4] x6) {{ {layers} }}", **weights))
    narrow = job.quantize("--precision", "w4a8").out.stat().st_size, job.snr()
    limit = job.quantize().out.stat().st_size - 6000
    job.quantize("--max-size", limit, "--save-recipe", tmp_path / "recipe.json")
    written = job.out.read_bytes()
    assert narrow[0] < len(written) <= limit
    assert job.snr() > narrow[1]
    assert job.quantize("--recipe", tmp_path / "recipe.json").out.read_bytes() == written
    job.out.unlink()
    assert "w4a8 is the smallest" in refused(job, "--max-size", narrow[0] - 1)
    assert "would pass --max-size" in refused(job, "--max-size", limit, "--min-snr", 40)


def test_a_size_needs_no_samples(tmp_path):
    layers = "a = MatMul(x, w1) b = MatMul(a, w2) c = MatMul(b, w3) y = MatMul(c, w4)"
    weights = {f"w{i}": (128, 128) for i in range(1, 5)}
    job = Job(tmp_path, net(f"(float[N,128] x) => (float[N,128] y) {{ {layers} }}", **weights))
    limit = job.quantize(data=False).out.stat().st_size - 6000
    assert job.quantize("--max-size", limit, data=False).out.stat().st_size <= limit
    assert sorted(node["precision"] for node in job.report["nodes"]) == ["w4", "w8", "w8", "w8"]


def test_a_miss_writes_nothing_and_says_why(fragile):
    recipe, report = fragile.folder / "recipe.json", fragile.folder / "miss.json"
    text = refused(fragile, "--min-snr", 150, "--save-recipe", recipe, "--report", report)
    assert "under --min-snr 150" in text
    assert "all float" in text
    assert not recipe.exists()
    assert not any(point["chosen"] for point in json.loads(report.read_text())["search"]["points"])
    assert "'c', where --layer has set" in refused(fragile, "--min-snr", 20, "--layer", "take_back=int8")
    integer_output = ["--precision", "w8", "--output-type", "uint8"]
    assert "'y', which the type of" in refused(fragile, "--min-snr", 55, *integer_output)
    assert fragile.quantize("--min-snr", 150, "--keep-failed").report["verdict"] == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-drop", 1], "needs --labels"),
        (["--labels", "labels.npy"], "is for --max-drop"),
        (["--min-snr", 20, "--no-check"], "leave out --no-check"),
    ],
)
def test_wrong_usage(plain, options, message):
    assert message in refused(plain, *options, code=2)


def test_an_accuracy_budget_needs_samples(plain):
    assert "needs samples" in command("quantize", plain.model, "-o", plain.out, "--min-snr", 20, code=2).stderr


def test_a_saved_recipe_repeats_the_choice_without_a_search(fragile):
    recipe = fragile.folder / "recipe.json"
    written = fragile.quantize("--min-snr", 20, "--save-recipe", recipe).out.read_bytes()
    precisions = [node["precision"] for node in fragile.report["nodes"]]
    assert fragile.quantize("--recipe", recipe).out.read_bytes() == written

    onnx.save(with_fragile_layer(seed=11), fragile.model)
    fragile.quantize("--recipe", recipe)
    assert fragile.report["search"] is None
    assert [node["precision"] for node in fragile.report["nodes"]] == precisions
    assert snr(*both(fragile)) >= 20

    onnx.save(residual_net(), fragile.model)
    np.save(fragile.data, normal(32, 8, 8, 8))
    fragile.out.unlink()
    assert "the mix is of another model" in refused(fragile, "--recipe", recipe, code=1)


def test_a_mix_raises_the_opset_that_its_precisions_need(tmp_path):
    job = Job(tmp_path, residual_net()).quantize("--mix", "stem=int16")
    assert onnx.load(job.out).opset_import[0].version == 21
    assert job.snr() > 20


def test_a_default_run_repairs_a_collapse_and_a_named_precision_does_not(fragile):
    assert "collapsed" in refused(fragile, "--precision", "int8")
    result = bitwright.quantize(fragile.model, fragile.samples)
    result.save(fragile.out)
    assert snr(*both(fragile)) > 10
    assert "blow_up=" in result.report.warnings[0]
    result.save_recipe(fragile.folder / "recipe.json")
    written = fragile.out.read_bytes()
    assert fragile.quantize("--recipe", fragile.folder / "recipe.json").out.read_bytes() == written


def test_a_target_s_costs_decide(fragile):
    def choice(costs):
        target = fragile.folder / "board.json"
        target.write_text(json.dumps({"extends": "onnxruntime", "costs": {"nodes": costs}}))
        fragile.quantize("--min-snr", 20, "--target", target)
        return fragile.nodes["blow_up"]["precision"]

    assert choice({"w8": 0.5}) == "w8"
    assert choice({"w8": 50}) == "float"


def test_compare_holds_a_model_to_a_drop(fragile):
    fragile.quantize("--precision", "int8", "--keep-failed")
    expected, actual = both(fragile, fragile.samples)
    np.save(fragile.folder / "labels.npy", expected.argmax(1))
    drop = 100 * np.mean(expected.argmax(1) != actual.argmax(1))
    gate = ["compare", fragile.model, fragile.out, "--data", fragile.data, "--labels", fragile.folder / "labels.npy"]
    assert f"drops by {drop:.2f}%" in " ".join(command(*gate, "--max-drop", drop - 0.1, code=3).stdout.split())
    assert "over --max-drop" not in command(*gate, "--max-drop", drop, "--keep-failed").stdout


def test_the_most_effort_runs_once_on_the_choice(fragile):
    fragile.quantize("--min-snr", 20, "--effort", "max")
    assert snr(*both(fragile)) >= 20
    assert fragile.nodes["first"]["precision"] == "int8"


def test_training_runs_once_on_the_choice(fragile):
    result = bitwright.train(fragile.model, fragile.samples, min_snr=20, epochs=1, quiet=True)
    result.save(fragile.out)
    assert snr(*both(fragile)) >= 20
    assert [epoch.number for epoch in result.report.training.epochs] == [0, 1]


@pytest.mark.parametrize(("target", "kernels", "finer"), [("litert", "AUTO", None), ("litert-micro", "MICRO", "int16")])
def test_tflite_takes_what_is_cheap_on_its_target(tmp_path, target, kernels, finer):
    model, data, fresh = lite.small_cnn(tmp_path / "net.tflite"), normal(512, 8, 8, 8), normal(256, 8, 8, 8, seed=2)
    expected = lite.real_outputs(model, fresh)
    limit = snr(expected, lite.real_outputs(lite.quantized(model, "--target", target, data=data)[0], fresh)) + 0.5
    output, report = lite.quantized(model, "--target", target, "--min-snr", limit, data=data)
    assert snr(expected, lite.real_outputs(output, fresh, kernels)) >= limit
    precisions = {node["precision"] for node in report["nodes"]}
    assert precisions - {"int8"} == {finer} if finer else "int16" not in precisions


def test_circle(tmp_path):
    source, model, data = lite.small_cnn(tmp_path / "net.tflite"), tmp_path / "net.circle", normal(64, 8, 8, 8)
    bitwright.convert(source, model)
    limit = bitwright.quantize(model, data).report.outputs[0].snr_db + 3
    bitwright.quantize(model, data, min_snr=limit).save(tmp_path / "out.circle")
    bitwright.convert(tmp_path / "out.circle", tmp_path / "out.tflite", fake_quantize=True)
    fresh = normal(64, 8, 8, 8, seed=2)
    assert snr(lite.real_outputs(source, fresh), lite.real_outputs(tmp_path / "out.tflite", fresh)) >= limit
