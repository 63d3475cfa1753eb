"""What the default effort gains over --effort fast, judged by ONNX Runtime and LiteRT on samples that it never saw."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import Job, command, net, normal, outputs, residual_net, snr
from tflite_models import SAME, VALID, Activation, Net, run_litert

FAST = ["--effort", "fast"]
IMAGE = "float[N,8,8,8]"
STRIDES = {"stride_w": 1, "stride_h": 1, "padding": SAME}
GAINS = np.geomspace(1, 1 / 40, 16).astype("f")
UNSEEN = normal(16, 8, 8, 8, seed=99)


def fell_back(report):
    return any("refining did not help" in note for note in report["notes"])


def worst(report):
    return min(output["snr_db"] for output in report["outputs"])


def unseen_snr(job, *options, samples=UNSEEN, data=True):
    job.quantize("--threads", 1, *options, data=data)
    return snr(outputs(job.model, samples), outputs(job.out, samples))


def gain(job, *options, samples=UNSEEN):
    """In dB. The job is left with the default's result."""
    fast = unseen_snr(job, *FAST, *options, samples=samples)
    return unseen_snr(job, *options, samples=samples) - fast


def scaled(shape, gains, axis, seed):
    """Random weights, with a gain on each index of one axis."""
    spread = gains.reshape([-1 if i == axis else 1 for i in range(len(shape))])
    return normal(*shape, seed=seed) * spread / 4


def unequal_net(middle="b = Relu(a)", last="Conv(b, w2)", **constants):
    """The first layer's channels differ 40-fold, and the last one needs them all alike."""
    weights = {"w1": scaled((16, 8, 1, 1), GAINS, 0, 2), "w2": scaled((8, 16, 1, 1), 1 / GAINS, 1, 3)}
    text = f"({IMAGE} x) => (float[N,8,H,W] y) {{ a = Conv(x, w1) {middle} y = {last} }}"
    return net(text, **{**weights, **constants})


def quantize_file(model, *options):
    """The result's path and its report, for a TFLite or Circle model."""
    data, out, report = model.with_name("x.npy"), model.with_stem("out"), model.with_name("report.json")
    np.save(data, normal(32, 8, 8, 8))
    command("quantize", model, "--data", data, "-o", out, "--report", report, "--threads", 1, *options)
    return out, json.loads(report.read_text())


def litert_snr(model, result):
    return snr(*(np.stack([run_litert(path, [x[None]])[0] for x in UNSEEN]) for path in (model, result)))


def test_unequal_channels_in_onnx(tmp_path):
    assert gain(Job(tmp_path, unequal_net())) > 8


@pytest.mark.parametrize("suffix", [".tflite", ".circle"])
def test_unequal_channels_in_tflite_and_circle(tmp_path, suffix):
    built = Net()
    first = [built.input([1, 8, 8, 8]), scaled((16, 1, 1, 8), GAINS, 0, 2), np.zeros(16, "f")]
    a = built.op("CONV_2D", first, [1, 8, 8, 16], fused_activation_function=Activation.RELU, **STRIDES)
    y = built.op("CONV_2D", [a, scaled((8, 1, 1, 16), 1 / GAINS, 3, 3), np.zeros(8, "f")], [1, 8, 8, 8], **STRIDES)
    original = built.save(tmp_path / "float.tflite", [y])
    command("convert", original, "-o", tmp_path / f"net{suffix}")
    scores = []
    for options in (FAST, []):
        out, _ = quantize_file(tmp_path / f"net{suffix}", "--input-type=float32", "--output-type=float32", *options)
        command("convert", out, "-o", tmp_path / "judged.tflite")
        scores.append(litert_snr(original, tmp_path / "judged.tflite"))
    assert scores[1] > scores[0] + 8


BETWEEN = {
    "prelu": {"middle": "b = PRelu(a, slope)", "slope": np.linspace(0.3, 0.1, 16, dtype="f").reshape(16, 1, 1)},
    "leaky": {"middle": "b = LeakyRelu<alpha=0.2>(a)"},
    "pad": {"middle": "r = Relu(a) b = Pad(r, pads)", "pads": [0, 0, 1, 2, 0, 0, 2, 1]},
    "grouped": {
        "last": "Conv<group=2, pads=[1,1,1,1]>(b, w2)",
        "w2": normal(8, 8, 3, 3) / GAINS.reshape(2, 8).repeat(4, axis=0)[..., None, None],
    },
    "transposed": {"last": "ConvTranspose<strides=[2,2]>(b, w2)", "w2": scaled((16, 8, 3, 3), 1 / GAINS, 0, 3)},
}


@pytest.mark.parametrize("case", BETWEEN)
def test_equalising_reaches_through(tmp_path, case):
    options = ["--target", "tensorrt"] if case == "transposed" else []  # ONNX Runtime leaves that layer float
    assert gain(Job(tmp_path, unequal_net(**BETWEEN[case])), *options) > 5


def test_a_pad_that_is_not_zero_keeps_its_meaning(tmp_path):
    model = unequal_net("r = Relu(a) b = Pad(r, pads, fill)", pads=[0, 0, 1, 1, 0, 0, 1, 1], fill=0.5)
    job = Job(tmp_path, model)
    stats = saved_stats(job, "all.stats", job.samples)  # with no samples to judge by, it cannot fall back
    assert unseen_snr(job, *stats, data=False) > unseen_snr(job, *FAST) - 1


@pytest.mark.parametrize("count", [1, 8, 32])
def test_never_worse_than_fast_on_the_evaluation_samples(tmp_path, count):
    job = Job(tmp_path, residual_net(), normal(count, 8, 8, 8))
    np.save(tmp_path / "unseen.npy", UNSEEN)
    fast, default = (worst(job.quantize("--eval-data", tmp_path / "unseen.npy", *own).report) for own in (FAST, []))
    assert default >= fast - 0.01
    assert snr(outputs(job.model, UNSEEN), outputs(job.out, UNSEEN)) > 25


def test_misleading_samples_fall_back_to_fast(tmp_path):
    """Equalising leaves no room in the channels that calibration saw nearly idle."""
    text = f"({IMAGE} x) => ({IMAGE} y) {{ a = Conv(x, w1) b = Relu(a) y = Conv(b, w2) }}"
    model = net(text, w1=np.eye(8, dtype="f").reshape(8, 8, 1, 1), w2=(8, 8, 1, 1))
    job = Job(tmp_path, model, normal(32, 8, 8, 8) * np.float32([2] + [0.001] * 7).reshape(8, 1, 1))
    np.save(tmp_path / "unseen.npy", UNSEEN)
    options = ["--eval-data", tmp_path / "unseen.npy", "--keep-failed"]
    assert gain(job, *options) == pytest.approx(0, abs=0.01)
    assert fell_back(job.report)


@pytest.mark.parametrize("count", [1, 8])
def test_few_samples_give_a_sound_model(tmp_path, count):
    assert gain(Job(tmp_path, unequal_net(), normal(count, 8, 8, 8))) > 1.5


def test_no_codes_go_where_silu_is_flat(tmp_path):
    text, constants = "", {}
    for i, (source, result) in enumerate([("x", "p"), ("p", "q"), ("q", "y")]):
        text += f"""a{i} = Conv({source}, w{i}, b{i}) s{i} = Sigmoid(a{i}) m{i} = Mul(a{i}, s{i})
            d{i} = Conv<group=32, pads=[1,1,1,1]>(m{i}, v{i}) t{i} = Sigmoid(d{i}) {result} = Mul(d{i}, t{i}) """
        constants |= {f"w{i}": (32, 32, 1, 1), f"b{i}": np.float32([-100] * 2 + [0] * 30), f"v{i}": (32, 1, 3, 3)}
    job = Job(tmp_path, net(f"(float[N,32,8,8] x) => (float[N,32,8,8] y) {{ {text} }}", **constants))
    assert gain(job, "--precision", "int8", "--keep-failed", samples=normal(8, 32, 8, 8, seed=99)) > 12


@pytest.mark.parametrize("kind", ["silu", "hard swish"])
def test_no_codes_go_where_a_swish_is_flat_in_tflite(tmp_path, kind):
    built, shape = Net(), [1, 8, 8, 8]
    first = [built.input(shape), built.weights(8, 1, 1, 8), np.float32([-100] * 2 + [0] * 6)]
    a = built.op("CONV_2D", first, shape, **STRIDES)
    if kind == "silu":
        b = built.op("MUL", [a, built.op("LOGISTIC", [a], shape)], shape)
    else:
        b = built.op("HARD_SWISH", [a], shape)
    y = built.op("CONV_2D", [b, built.weights(8, 1, 1, 8), built.weights(8)], shape, **STRIDES)
    model = built.save(tmp_path / "net.tflite", [y])
    fast, default = (litert_snr(model, quantize_file(model, *options)[0]) for options in (FAST, []))
    assert default > fast + 10


def test_a_clamp_that_bites_survives_equalising(tmp_path):
    text = f"""({IMAGE} x) => (float[N,16,8,8] y) {{
        a = Conv(x, w1) b = Clip(a, zero, six) y = Conv<group=16, pads=[1,1,1,1]>(b, w2) }}"""
    gains = np.float32([30] * 10 + [*np.geomspace(10, 0.3, 6)])
    w1 = scaled((16, 8, 1, 1), gains, 0, 2)
    assert np.mean(np.einsum("oc,nchw->nohw", w1[..., 0, 0], UNSEEN) > 6) > 0.2
    job = Job(tmp_path, net(text, w1=w1, w2=scaled((16, 1, 3, 3), 1 / np.minimum(gains, 6), 0, 3), zero=0.0, six=6.0))
    assert gain(job) > 0
    assert not fell_back(job.report)  # which would hide a wrong rewrite
    assert job.snr() > 25


def test_dead_channels_do_no_harm(tmp_path):
    w1 = scaled((16, 8, 1, 1), GAINS, 0, 2)
    w1[3] = 0
    text = f"({IMAGE} x) => ({IMAGE} y) {{ a = Conv(x, w1, b1) b = Relu(a) y = Conv(b, w2) }}"
    model = net(text, w1=w1, b1=np.float32([-100] * 2 + [0] * 14), w2=scaled((8, 16, 1, 1), 1 / GAINS, 1, 3))
    assert gain(Job(tmp_path, model)) > 5


@pytest.mark.parametrize("value", [0, 0.7])
def test_a_constant_input_gives_a_sound_model(tmp_path, value):
    job = Job(tmp_path, residual_net(), np.full((8, 8, 8, 8), value))
    assert unseen_snr(job, samples=job.samples[:1]) > 30


def test_spare_channels_repeat_busy_ones(tmp_path):
    w2 = normal(8, 4, 1, 1)
    w2[:, 2] = 0
    text = f"({IMAGE} x) => ({IMAGE} y) {{ [first] a = Conv(x, w1, b1) b = Relu(a) [second] y = Conv(b, w2) }}"
    job = Job(tmp_path, net(text, w1=(4, 8, 1, 1), b1=(4,), w2=w2))
    assert gain(job) > 0
    first, (second, _, zero) = job.operand("first", 1)[0], job.operand("second", 1)
    assert (first.shape, second.shape) == ((4, 8, 1, 1), (8, 4, 1, 1))
    assert any(np.array_equal(first[2], first[c]) for c in (0, 1, 3))
    assert np.any(second[:, 2].ravel() != (0 if zero is None else zero))
    command("verify", job.out)


@pytest.mark.parametrize(("size", "op"), [(8, "MEAN"), (4, "AVERAGE_POOL_2D")])
def test_only_a_global_pool_becomes_a_mean(tmp_path, size, op):
    built = Net()
    first = [built.input([1, 8, 8, 8]), built.weights(8, 1, 1, 8), built.weights(8)]
    a, shape = built.op("CONV_2D", first, [1, 8, 8, 8], **STRIDES), [1, 8 // size, 8 // size, 8]
    window = dict.fromkeys(["filter_width", "filter_height", "stride_w", "stride_h"], size)
    b = built.op("AVERAGE_POOL_2D", [a], shape, padding=VALID, **window)
    y = built.op("CONV_2D", [b, built.weights(8, 1, 1, 8), built.weights(8)], shape, **STRIDES)
    model = built.save(tmp_path / "net.tflite", [y])
    out, report = quantize_file(model)
    codes = {code.builtinCode for code in schema.ModelT.InitFromPackedBuf(out.read_bytes()).operatorCodes}
    pools = {name for name in ("MEAN", "AVERAGE_POOL_2D") if getattr(schema.BuiltinOperator, name) in codes}
    assert pools == {op}
    assert any("became a MEAN" in note for note in report["notes"]) == (op == "MEAN")
    assert litert_snr(model, out) > 25


def test_low_logits_cost_no_codes(tmp_path):
    """Four of the sixteen classes never come near winning."""
    built = Net()
    flat = built.op("RESHAPE", [built.input([1, 8, 8, 8]), [64, 8]], [64, 8])
    weights = [normal(16, 8) / 2, np.float32([-200] * 4 + [0] * 12)]
    logits = built.op("FULLY_CONNECTED", [flat, *weights], [64, 16])
    model = built.save(tmp_path / "net.tflite", [built.op("SOFTMAX", [logits], [64, 16], beta=1.0)])
    fast, default = (litert_snr(model, quantize_file(model, "--placement", "full", *own)[0]) for own in (FAST, []))
    assert default > fast + 8


def test_the_same_bytes_on_any_number_of_threads(tmp_path):
    job = Job(tmp_path, residual_net(), normal(45, 8, 8, 8))
    one, four = (job.quantize("--threads", threads).out.read_bytes() for threads in (1, 4))
    assert not fell_back(job.report)
    assert one == four


def saved_stats(job, name, samples, *options):
    np.save(job.folder / "part.npy", samples)
    command("calibrate", job.model, "--data", job.folder / "part.npy", "-o", job.folder / name, *options)
    return ["--stats", job.folder / name]


def test_merged_statistics_serve_as_well_as_one_run(tmp_path):
    job = Job(tmp_path, unequal_net())
    halves = [*saved_stats(job, "a.stats", job.samples[:16]), *saved_stats(job, "b.stats", job.samples[16:])]
    assert unseen_snr(job, *halves, data=False) == pytest.approx(unseen_snr(job), abs=1)


def test_fast_statistics_still_serve(tmp_path):
    job = Job(tmp_path, unequal_net())
    stats = saved_stats(job, "fast.stats", job.samples, *FAST)
    fast = unseen_snr(job, *FAST)
    assert unseen_snr(job, *stats, data=False) == pytest.approx(fast, abs=0.5)
    assert unseen_snr(job, *stats) > fast + 8


@pytest.mark.parametrize("fast_first", [False, True])
def test_every_sample_counts_when_statistics_of_both_efforts_merge(tmp_path, fast_first):
    job = Job(tmp_path, unequal_net())
    quiet, loud = (
        saved_stats(job, "a.stats", job.samples[:16]),
        saved_stats(job, "b.stats", job.samples[16:] * 8, *FAST),
    )
    stats = loud + quiet if fast_first else quiet + loud
    fast, default = (unseen_snr(job, *stats, *own, samples=UNSEEN * 8, data=False) for own in (FAST, []))
    assert default > fast - 1


def test_four_bit_weights_gain_from_data(tmp_path):
    """Rounding errors can cancel each other where inputs are correlated."""
    mixed = np.einsum("ck,nkhw->nchw", normal(8, 3), normal(48, 3, 8, 8)) + normal(48, 8, 8, 8, seed=2) / 10
    assert gain(Job(tmp_path, residual_net(), mixed[:32]), "--precision", "w4a8", samples=mixed[32:]) > 5
