"""Values that cannot share a scale, and rewrites that would not be safe."""

import numpy as np
import pytest
from nets import net, normal, session, snr
from sketches import FORMATS, LITE, Sketch, lite_trial, onnx_trial, weights
from tflite_models import Net, run_litert

import bitwright

SCORES = np.s_[:, 4:]


def detector(folder, format):
    sketch = Sketch(format, [1, 16, 8, 8])
    boxes = sketch.binary("Mul", sketch.unary("Sigmoid", sketch.conv("x", weights(4, 16, 1, 1))), 640, "boxes")
    scores = sketch.unary("Sigmoid", sketch.conv("x", weights(80, 16, 1, 1), name="classes"), "scores")
    return sketch.trial(folder, sketch.join(boxes, scores, name="join"))


@pytest.mark.parametrize("format", FORMATS)
def test_scores_survive_beside_boxes(tmp_path, format):
    trial = detector(tmp_path, format).quantize()
    assert (trial.nodes["classes"].precision, trial.nodes["join"].precision) == ("int8", "float")
    assert trial.snr(part=SCORES) > 30


@pytest.mark.parametrize("format", FORMATS)
def test_the_check_sees_scores_vanish_in_an_output_that_is_right_as_a_whole(tmp_path, format):
    with pytest.raises(bitwright.Error, match="collapsed") as failure:
        detector(tmp_path, format).quantize(placement="full")
    [output] = failure.value.report.outputs
    assert output.snr_db > 25 and output.worst_slice_snr_db < 3


@pytest.mark.parametrize(("format", "target"), [("tflite", "litert-micro"), ("onnx", "qnn")])
def test_an_integer_target_is_offered_sixteen_bits_or_split_outputs(tmp_path, format, target):
    trial = detector(tmp_path, format)
    with pytest.raises(bitwright.Error, match=r"collapsed.*--precision int16") as failure:
        trial.quantize(target=target, precision="int8")
    assert any("--outputs boxes,scores" in warning for warning in failure.value.report.warnings)
    assert trial.quantize(target=target, outputs=["boxes", "scores"]).report.outputs[1].snr_db > 30
    assert trial.quantize(target=target, precision="int16").snr(part=SCORES) > 25


@pytest.mark.parametrize("format", FORMATS)
def test_an_exclusion_that_matches_nothing_suggests_a_name(tmp_path, format):
    with pytest.raises(bitwright.Error, match=r"'scors'.*'scores'"):
        detector(tmp_path, format).quantize(exclude=["join", "scors"])


@pytest.mark.parametrize("placement", ["smart", "full"])
@pytest.mark.parametrize("masked", [-np.inf, -3.4e38])
@pytest.mark.parametrize("format", FORMATS)
def test_a_constant_mask_gives_no_scale(tmp_path, format, placement, masked):
    sketch = Sketch(format, [1, 16, 16])
    mask = sketch.constant(np.triu(np.full((1, 16, 16), masked), 1), name="mask")
    logits = sketch.binary("Add", sketch.dense("x", weights(16, 16)), mask, "masking")
    trial = sketch.trial(tmp_path, sketch.dense(sketch.unary("Softmax", logits), weights(16, 16, seed=2)))
    assert "'mask'" in trial.quantize(placement=placement).nodes["masking"].reason
    assert trial.snr() > 25


def attention(folder, format):
    """One head, whose inputs are tokens and a mask. Returns the model and what runs a file."""
    if format == "onnx":
        text = """(float[1,16,32] x, float[1,1,16] mask) => (float[1,16,32] y) {
            q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t)
            hidden = Sub(one, mask) low = Mul(hidden, lowest) logits = Add(s, low) p = Softmax(logits)
            mixed = MatMul(p, v) y = MatMul(mixed, wo) }"""
        matrices = {"wq": weights(32, 32) / 6, "wk": (32, 32), "wv": (32, 32), "wo": (32, 32)}
        trial = onnx_trial(net(text, **matrices, one=1.0, lowest=-3.4e38), folder, None)
        return trial, lambda path, x, mask: session(path).run(None, {"x": x, "mask": mask})[0]
    built, tokens, square = Net(), [1, 16, 32], [1, 16, 16]

    def dense(x, weight):
        return built.op("FULLY_CONNECTED", [x, weight, None], tokens, keep_num_dims=True)

    x, mask = built.input(tokens, name="x"), built.input([1, 1, 16], name="mask")
    q, k, v = (dense(x, weights(32, 32, seed=seed) / size) for seed, size in enumerate([6, 1, 1]))
    low = built.op("MUL", [built.op("SUB", [[1.0], mask], [1, 1, 16]), [-3.4e38]], [1, 1, 16])
    logits = built.op("ADD", [built.op("BATCH_MATMUL", [q, k], square, adj_y=True), low], square)
    mixed = built.op("BATCH_MATMUL", [built.op("SOFTMAX", [logits], square, beta=1.0), v], tokens)
    trial = lite_trial(built, [dense(mixed, weights(32, 32, seed=4))], folder, format, None)
    return trial, lambda path, *inputs: run_litert(trial.runnable(path), inputs, "AUTO")[0]


@pytest.mark.parametrize("calibrated_on", ["padded", "unpadded"])
@pytest.mark.parametrize(
    ("format", "options"),
    [
        *((format, {"placement": placement}) for format in ("onnx", *LITE) for placement in ("smart", "full")),
        ("onnx", {"target": "qnn", "precision": "int16"}),
        ("onnx", {"target": "qnn", "effort": "fast"}),
    ],
)
def test_a_computed_mask_hides_padding(tmp_path, format, options, calibrated_on):
    trial, run = attention(tmp_path, format)
    x, padded = normal(16, 16, 32), np.float32([[[1] * 12 + [0] * 4]])
    mask = padded if calibrated_on == "padded" else np.ones_like(padded)
    bitwright.quantize(trial.model, {"x": x, "mask": mask.repeat(16, 0)}, **options).save(trial.out)
    assert snr(run(trial.model, x[:1], padded), run(trial.out, x[:1], padded)) > 20


@pytest.mark.parametrize("format", FORMATS)
def test_channels_far_into_the_flat_part_of_silu_cost_no_codes(tmp_path, format):
    sketch, y = Sketch(format, [1, 32, 8, 8]), "x"
    for block in range(3):
        y = sketch.silu(sketch.conv(y, weights(32, 32, 1, 1, seed=block), [-100] * 2 + [0] * 30))
        y = sketch.silu(sketch.conv(y, weights(32, 1, 3, 3, seed=block) * 2))
    assert sketch.trial(tmp_path, y).quantize().snr() > 20


@pytest.mark.parametrize("options", [{}, {"precision": "dynamic"}, {"precision": "dynamic", "data": False}])
@pytest.mark.parametrize("format", ["onnx", *LITE])
def test_outlier_channels_of_a_norm_do_not_drown_the_others(tmp_path, format, options):
    gain, shape, samples = np.float32([60, 60] + [1] * 254), [1, 32, 256], normal(16, 32, 256)
    if format == "onnx":
        text = "(float[1,32,256] x) => (float[1,32,256] y) { n = LayerNormalization(x, gain) y = MatMul(n, w) }"
        trial = onnx_trial(net(text, gain=gain, w=(weights(256, 256) / gain).T), tmp_path, samples)
    else:
        built = Net()
        scaled = built.op("MUL", [spelled_out_norm(built, built.input(shape), shape), gain], shape)
        y = built.op("FULLY_CONNECTED", [scaled, weights(256, 256) / gain, None], shape, keep_num_dims=True)
        trial = lite_trial(built, [y], tmp_path, format, samples)
    assert trial.quantize(**options).snr() > 28


def test_without_data_a_norm_that_also_feeds_a_sum_is_smoothed_for_its_layer_alone(tmp_path):
    text = """(float[1,32,256] x) => (float[1,32,256] y, float[1,32,256] z) {
        n = LayerNormalization(x, gain, shift) y = MatMul(n, w) z = Add(n, y) }"""
    gain = np.float32([60, -60] + [1] * 254)
    trial = onnx_trial(net(text, gain=gain, shift=(256,), w=(weights(256, 256) / gain).T), tmp_path, normal(4, 32, 256))
    assert trial.quantize(precision="dynamic", data=False).snr() > 28
    expected, actual = (session(path).run(["z"], {"x": trial.samples[:1]})[0] for path in (trial.model, trial.out))
    assert snr(expected, actual) > 40


def test_without_data_large_gains_that_matter_are_left_alone(tmp_path):
    text = "(float[1,32,256] x) => (float[1,32,256] y) { n = LayerNormalization(x, gain) y = MatMul(n, w) }"
    gain = np.float32([60, 60] + [1] * 254)
    trial = onnx_trial(net(text, gain=gain, w=(256, 256)), tmp_path, None).quantize(precision="dynamic", data=False)
    assert gain.tobytes() in trial.out.read_bytes()


def spelled_out_norm(built, x, shape):
    row = [*shape[:-1], 1]
    mean = built.op("MEAN", [x, [2]], row, keep_dims=True)
    centred = built.op("SUB", [x, mean], shape)
    variance = built.op("MEAN", [built.op("MUL", [centred, centred], shape), [2]], row, keep_dims=True)
    factor = built.op("RSQRT", [built.op("ADD", [variance, [1e-6]], row, name="sum")], row, name="root")
    return built.op("MUL", [centred, factor], shape)


@pytest.mark.parametrize("format", FORMATS)
def test_unequal_channels_are_not_rescaled_through_a_clamp_that_bites(tmp_path, format):
    sketch, gains = Sketch(format, [1, 8, 8, 8]), np.float32([30] * 10 + [*np.geomspace(10, 0.3, 6)])
    clamped = sketch.unary("Relu6", sketch.conv("x", weights(16, 8, 1, 1) * gains[:, None, None, None]))
    trial = sketch.trial(tmp_path, sketch.conv(clamped, weights(16, 1, 3, 3) / gains.clip(0, 6)[:, None, None, None]))
    assert trial.quantize().snr() > 25
    assert not trial.said("refining did not help")  # which would hide a wrong rewrite
