"""The train command, judged on the real runtimes with samples that it never saw."""

import json
import signal
import subprocess

import numpy as np
import onnx
import pytest
import test_text_data as text
import test_tflite_quantize as lite
from nets import PROGRAM, Job, command, net, normal, outputs, snr
from test_text_data import tokenizer  # noqa: F401

import bitwright

NARROW = {"precision": "w3a8", "layer": "op:Gemm=w3a8", "effort": "fast", "quiet": True}
FLAGS = ["--precision", "w3a8", "--layer", "op:Gemm=w3a8", "--effort", "fast"]


def classifier(batch="N", last="Softmax"):
    return net(
        f"""(float[{batch},16] x) => (float[{batch},4] y) {{
            a = Gemm<transB=1>(x, w1, b1)
            b = Relu(a)
            c = Gemm<transB=1>(b, w2, b2)
            y = {last}(c)
        }}""",
        w1=(32, 16),
        b1=(32,),
        w2=(4, 32),
        b2=(4,),
    )


def correlated(count, seed=1):
    """As real inputs are, so that one weight can make up for another's rounding."""
    return normal(count, 4, seed=seed) @ normal(4, 16, seed=9)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, classifier(), correlated(512))


def train(job, *options, code=0):
    return command("train", job.model, "--data", job.data, "-o", job.out, *FLAGS, *options, code=code)


def saved(result, path):
    result.save(path)
    return path


@pytest.mark.parametrize(("batch", "last"), [("N", "Softmax"), (1, "LogSoftmax"), ("N", "Tanh")])
def test_comes_closer_to_the_float_model_than_quantize(tmp_path, batch, last):
    job, unseen = Job(tmp_path, classifier(batch, last), correlated(512)), correlated(200, seed=2)
    before = saved(bitwright.quantize(job.model, job.samples, **NARROW), tmp_path / "before.onnx")
    result = bitwright.train(job.model, job.samples, **NARROW)
    expected = outputs(job.model, unseen)
    after = snr(expected, outputs(saved(result, job.out), unseen, exact=True))
    assert after > snr(expected, outputs(before, unseen, exact=True)) + 3
    assert bitwright.verify(job.out).passed
    training = result.report.training
    assert training.epochs[training.best_epoch].snr_db == pytest.approx(result.report.outputs[0].snr_db, abs=0.5)


@pytest.mark.parametrize("suffix", [".tflite", ".circle"])
def test_trains_a_flatbuffer_that_is_fixed_at_one_sample(tmp_path, suffix):
    source = lite.small_cnn(tmp_path / "source.tflite")
    bitwright.convert(source, model := tmp_path / f"net{suffix}")
    data = np.tile(normal(300, 1, 1, lite.IMAGE[3]), (1, *lite.IMAGE[1:3], 1))
    options = {"precision": "w4a8" if suffix == ".tflite" else "int8", "effort": "fast", "quiet": True}
    before = saved(bitwright.quantize(model, data[:256], **options), tmp_path / f"before{suffix}")
    after = saved(bitwright.train(model, data[:256], batch_size=8, **options), tmp_path / f"after{suffix}")
    assert bitwright.verify(after).passed
    if suffix == ".tflite":
        assert lite.snr(model, after, data[256:], "AUTO") > lite.snr(model, before, data[256:], "AUTO") + 2
    else:
        assert after.read_bytes() != before.read_bytes()
        assert bitwright.compare(model, after, data[256:]).outputs[0].snr_db > 25


def test_trains_between_integer_inputs_and_outputs(tmp_path):
    job = Job(tmp_path, classifier(last="Identity"), correlated(512))
    report = bitwright.train(job.model, job.samples, input_type="uint8", output_type="uint8", **NARROW).report
    assert len(report.quantized_ports) == 2
    assert report.outputs[0].snr_db == pytest.approx(report.training.epochs[-1].snr_db, abs=0.5)
    assert report.outputs[0].snr_db > report.training.epochs[0].snr_db + 1


def test_trains_on_lines_of_any_length(tokenizer):  # noqa: F811
    random = np.random.default_rng(0)
    lines = [" ".join(f"w{i}" for i in random.integers(4, 12, random.integers(1, 9))) for _ in range(600)]
    report = bitwright.train(
        text.encoder(), lines, tokenizer=tokenizer, precision="w4", effort="fast", quiet=True
    ).report
    assert report.training.samples == 525
    assert report.training.epochs[-1].held_out_loss < report.training.epochs[0].held_out_loss / 2


def test_shows_and_reports_each_epoch(job):
    done = train(job, "--epochs", 2, "--report", job.folder / "r.json", "--save-recipe", job.folder / "recipe.json")
    assert [line[:7] for line in done.stderr.splitlines()] == ["epoch 0", "epoch 1", "epoch 2"]
    assert "448 to train, 256 to calibrate, 64 to check" in done.stdout and "kept" in done.stdout
    training = json.loads((job.folder / "r.json").read_text())["training"]
    assert [epoch["loss"] is None for epoch in training["epochs"]] == [True, False, False]
    assert training["best_epoch"] == np.argmin([epoch["held_out_loss"] for epoch in training["epochs"]])
    assert json.loads((job.folder / "recipe.json").read_text())["epochs"] == 2


def test_the_bytes_do_not_depend_on_the_threads(job):
    results = [bitwright.train(job.model, job.samples, threads=n, batch_size=30, **NARROW) for n in (1, 3)]
    assert len({saved(result, job.out).read_bytes() for result in results}) == 1


def test_a_run_that_only_does_harm_gives_what_quantize_gives(job):
    options = {"eval_data": correlated(64, seed=2), "quiet": True}
    result = bitwright.train(job.model, job.samples[:128], learning_rate=30, epochs=1, **options)
    assert result.report.training.best_epoch == 0 and "no epoch did better" in str(result.report)
    plain = saved(bitwright.quantize(job.model, job.samples[:128], **options), job.out).read_bytes()
    assert saved(result, job.out).read_bytes() == plain


def test_a_loss_that_is_not_finite_stops_with_the_best_model(tmp_path):
    job = Job(tmp_path, classifier(last="Exp"), correlated(512))
    done = command("train", job.model, "--data", job.data, "-o", job.out, "--precision", "w8", "--learning-rate", 1000)
    assert "Warnings   training stopped in epoch" in done.stdout and "epoch 5" not in done.stderr
    assert snr(outputs(job.model, job.samples), outputs(job.out, job.samples)) > 20


def test_tells_of_an_op_that_stops_the_gradient():
    body = "a = MatMul(x, w) b = Det(a) c = MatMul(b, v) y = MatMul(c, u)"
    model = net(f"(float[N,16,4,4] x) => (float[N,16] y) {{ {body} }}", w=(4, 4), v=(16, 16), u=(16, 16))
    report = bitwright.train(model, normal(64, 16, 4, 4), epochs=1, keep_failed=True, quiet=True).report
    assert any("Det" in warning for warning in report.warnings) and len(report.training.epochs) == 2


def test_refuses_a_model_whose_only_output_is_a_selection():
    body = "a = MatMul(x, w) b = Greater(a, zero) c = NonZero(b) y = Cast<to=1>(c)"
    model = net(f"(float[1,16] x) => (float[2,?] y) {{ {body} }}", w=(16, 16), zero=0.0)
    with pytest.raises(bitwright.Error, match="cut the model before that"):
        bitwright.train(model, normal(32, 16), quiet=True)


def test_an_interrupted_run_resumes_to_the_same_bytes(job):
    options = ["--epochs", "40", "--batch-size", "8"]
    train(job, *options, "--checkpoint", job.folder / "other")
    whole = job.out.read_bytes()
    job.out.unlink()
    words = [*PROGRAM, "train", job.model, "--data", job.data, "-o", job.out, *FLAGS, *options]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch 2"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and not job.out.exists()
    assert not train(job, *options, "--resume", "--threads", 1).stderr.startswith("epoch 0")
    assert job.out.read_bytes() == whole


def test_resumes_only_from_a_checkpoint_of_the_same_run(job):
    def refusal(*options):
        return train(job, "--resume", *options, code=1).stderr

    assert "no checkpoint" in refusal()
    train(job, "--epochs", 2)
    assert "2 epochs behind it" in refusal("--epochs", 1)
    assert "another --batch-size" in refusal("--batch-size", 8)
    assert train(job, "--resume", "--epochs", 3).stderr.count("epoch") == 2
    np.save(job.data, job.samples[::-1])
    assert "other samples" in refusal()
    onnx.save(classifier(last="Tanh"), job.model)
    assert "another model" in refusal()
    checkpoint = job.folder / "out.onnx.checkpoint"
    checkpoint.write_bytes(checkpoint.read_bytes()[:300])
    assert checkpoint.name in refusal()


def test_labels_teach_what_the_float_model_does_not_know(job):
    def right(path, samples):
        return np.mean(outputs(path, samples, exact=True).argmax(1) == (samples[:, 0] > 0))

    labels = (job.samples[:, 0] > 0).astype(int).tolist()
    options = {"samples": 400, "learning_rate": 0.1, "keep_failed": True, **NARROW}
    result = bitwright.train(job.model, job.samples, labels=labels, **options)
    unseen = correlated(200, seed=2)
    assert right(saved(result, job.out), unseen) > right(job.model, unseen) + 0.3
    assert result.report.training.epochs[-1].accuracy > result.report.training.epochs[0].accuracy + 30


def test_labels_are_for_the_probabilities_beside_a_box():
    body = "box = MatMul(x, w) a = MatMul(x, v) scores = Softmax(a)"
    model = net(f"(float[N,16] x) => (float[N,4] box, float[N,6] scores) {{ {body} }}", w=(16, 4), v=(16, 6))
    labels = (correlated(128) @ onnx.numpy_helper.to_array(model.graph.initializer[1])).argmax(1)
    report = bitwright.train(model, correlated(128), labels=labels, epochs=1, quiet=True).report
    assert report.training.epochs[0].accuracy > 90 and "the labels are for the output 'scores'" in report.notes


def test_the_checkpoint_may_not_replace_the_data(job):
    with pytest.raises(bitwright.Error, match=r"x\.npy"):
        bitwright.train(job.model, job.data, checkpoint=job.data, quiet=True)
    np.testing.assert_array_equal(np.load(job.data), job.samples)


@pytest.mark.parametrize(("labels", "words"), [([0] * 511, "511 labels"), ([0] * 511 + [4], "x.npy[511]: the label 4")])
def test_labels_that_do_not_match_stop_it_before_training(job, labels, words):
    np.save(job.folder / "labels.npy", labels)
    (line,) = train(job, "--labels", job.folder / "labels.npy", code=1).stderr.splitlines()
    assert words in line and not list(job.folder.glob("out*"))


@pytest.mark.parametrize("options", ["--precision fp16", "--epochs 0", "--learning-rate -1", "--convert-at-run-time"])
def test_refuses_options_that_leave_nothing_to_learn(job, options):
    done = command("train", job.model, "--data", job.data, "-o", job.out, *options.split(), code=2)
    assert options.split()[0] in done.stderr


def test_quantize_takes_no_training_options(job):
    with pytest.raises(bitwright.Error, match="that is for train"):
        bitwright.quantize(job.model, job.samples, epochs=3)
