"""Small models of the failures that users of other quantizers report."""

import numpy as np
import pytest
from nets import Job, command, net, normal, outputs, snr


def uniform(low, high, *shape):
    return np.random.default_rng(2).uniform(low, high, shape)


def test_scores_survive_beside_boxes(tmp_path):
    text = """(float[1,16,8,8] x) => (float[1,84,8,8] y) {
        a = Conv(x, w1) b = Sigmoid(a) boxes = Mul(b, size) c = Conv(x, w2) scores = Sigmoid(c)
        [join] y = Concat<axis=1>(boxes, scores) }"""
    job = Job(tmp_path, net(text, w1=(4, 16, 1, 1), w2=(80, 16, 1, 1), size=640.0)).quantize()
    assert job.nodes["join"]["precision"] == "float"
    assert snr(outputs(job.model, job.samples)[:, 4:], outputs(job.out, job.samples)[:, 4:]) > 30
    command("quantize", job.model, "--data", job.data, "-o", job.out, "--placement", "full", code=3)


@pytest.mark.parametrize("placement", ["smart", "full"])
@pytest.mark.parametrize("masked", [-np.inf, -3.4e38])
def test_a_mask_gives_no_scale(tmp_path, placement, masked):
    text = """(float[1,16,16] x) => (float[1,16,16] y) {
        a = MatMul(x, w1) [masking] b = Add(a, mask) c = Softmax(b) y = MatMul(c, w2) }"""
    mask = np.triu(np.full((16, 16), masked, "f"), 1)
    job = Job(tmp_path, net(text, w1=(16, 16), w2=(16, 16), mask=mask)).quantize("--placement", placement)
    assert "'mask'" in job.nodes["masking"]["reason"]
    assert job.snr() > 25


@pytest.mark.parametrize("options", ["", "--precision int16", "--granularity tensor"])
@pytest.mark.parametrize("size", [5e-8, 1e-25, 0])
def test_tiny_weights_keep_their_bias(tmp_path, options, size):
    text = "(float[1,4,5,5] x) => (float[1,2,3,3] y) { y = Conv(x, w, b) }"
    model = net(text, w=normal(2, 4, 3, 3) * np.float32(size), b=np.float32([5, -4.5]))
    assert Job(tmp_path, model, uniform(0, 1, 16, 4, 5, 5)).quantize(*options.split()).snr() > 40


def test_a_dead_tensor_is_named_and_the_next_bias_survives(tmp_path):
    text = "(float[1,4,5,5] x) => (float[1,4,5,5] y) { a = Conv(x, w1, b1) dead = Relu(a) y = Conv(dead, w2, b2) }"
    model = net(text, w1=(4, 4, 1, 1), b1=np.full(4, -100, "f"), w2=(4, 4, 1, 1), b2=np.full(4, 0.3, "f"))
    job = Job(tmp_path, model).quantize()
    assert any("'dead'" in warning for warning in job.report["warnings"])
    np.testing.assert_allclose(outputs(job.out, job.samples), 0.3, atol=0.005)


def test_a_shared_bias_is_stored_once_per_input_scale(tmp_path):
    text = """(float[1,4,5,5] x) => (float[1,4,5,5] y, float[1,4,5,5] z) {
        [small] y = Conv(x, w, b) e = Exp(x) [large] z = Conv(e, w, b) }"""
    job = Job(tmp_path, net(text, w=(4, 4, 1, 1), b=(4,)), uniform(0, 2.5, 16, 4, 5, 5)).quantize()
    for name in ("small", "large"):
        data, weight, bias = (job.operand(name, index)[1] for index in range(3))
        np.testing.assert_allclose(bias, data * weight, rtol=1e-6)
    assert sum(list(tensor.dims) == [4, 4, 1, 1] for tensor in job.graph.initializer) == 1


@pytest.mark.parametrize("options", ["--target tensorrt", "--precision w8"])
@pytest.mark.parametrize(("groups", "width", "scales"), [(1, 32, 32), (1, 16, 16), (2, 8, 1)])
def test_a_transposed_convolution_has_scales_along_its_outputs(tmp_path, options, groups, width, scales):
    text = f"(float[1,16,4,4] x) => (float[1,C,6,6] y) {{ [up] y = ConvTranspose<group={groups}>(x, w, b) }}"
    weight = normal(16, width, 3, 3) * np.geomspace(1, 30, width, dtype="f")[:, None, None]
    job = Job(tmp_path, net(text, w=weight, b=(groups * width,))).quantize("--effort", "fast", *options.split())
    codes, scale, _ = job.operand("up", 1)
    # No axis counts a grouped layer's outputs. Weights that are only stored can have a scale per input.
    by_input = groups > 1 and "w8" in options
    assert scale.size == (16 if by_input else scales)
    assert (np.abs(codes).max(axis=(1 if by_input else 0, 2, 3)) == 127).sum() == scale.size
    assert job.snr(exact=True) > 25


def test_tensorrt_gets_float_biases_and_zero_points_of_zero(tmp_path):
    text = "(float[1,16,5,5] x) => (float[1,16,5,5] y) { [c] a = Conv(x, w, b) r = Relu(a) y = Softmax<axis=1>(r) }"
    job = Job(tmp_path, net(text, w=(16, 16, 1, 1), b=(16,))).quantize("--target", "tensorrt")
    assert job.node("c").input[2] == "b"
    for zero in (job.operand("c", 0)[2], job.operand("c", 1)[2]):
        assert zero.dtype == np.int8 and not zero.any()


@pytest.mark.parametrize(
    ("layer", "shape", "weight", "result"),
    [
        ("MatMul", (256,), (256, 16), "1,16"),
        ("Gemm<transB=1>", (256,), (16, 256), "1,16"),
        ("Conv", (3, 5, 5), (16, 3, 3, 3), "1,16,3,3"),
        ("Conv<group=2>", (6, 5, 5), (16, 3, 3, 3), "1,16,3,3"),
        ("Conv<group=4>", (4, 5, 5), (8, 1, 3, 3), "1,8,3,3"),
        ("Conv<group=16>", (16, 5, 5), (16, 1, 3, 3), "1,16,3,3"),
        ("Conv", (1, 5, 5), (1, 1, 3, 3), "1,1,3,3"),
        ("MatMul", (2, 4, 33), (2, 33, 16), "1,2,4,16"),
    ],
)
def test_the_largest_products_do_not_saturate(tmp_path, layer, shape, weight, result):
    text = f"(float[1,{','.join(map(str, shape))}] x) => (float[{result}] y) {{ y = {layer}(x, w) }}"
    job = Job(tmp_path, net(text, w=np.ones(weight, "f")), uniform(0.9, 1, 16, *shape))
    assert job.quantize().snr() > 35


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_opset_is_raised(tmp_path, opset):
    clip = "Clip<min=0.0, max=6.0>(a)" if opset < 11 else "Clip(a, zero, six)"
    text = f"""(float[1,8,5,5] x) => (float[8,3,3] y) {{
        [depthwise] a = Conv<group=8>(x, w) b = {clip} c = Softmax<axis=1>(b) y = Squeeze<axes=[0]>(c) }}"""
    job = Job(tmp_path, net(text, opset, w=(8, 1, 3, 3), zero=0.0, six=6.0)).quantize()
    assert job.operand("depthwise", 1)[1].size == 8
    assert any("opset" in note for note in job.report["notes"])
    assert job.snr() > 25


def product():
    return net("(float[1,64] x) => (float[1,8] y) { [product] y = MatMul(x, w) }", w=(64, 8))


def test_an_extreme_counts_in_any_order(tmp_path):
    samples = uniform(0, 1, 9, 64)
    samples[0, 0] = 100
    for threads, order in [(1, samples), (3, samples[::-1])]:
        job = Job(tmp_path, product(), order).quantize("--ranges", "minmax", "--threads", threads)
        assert job.operand("product", 0)[1] == np.float32(100 / 255)


@pytest.mark.parametrize(("high", "top"), [(2, 2), (-1, 0)])
def test_a_percentile_keeps_both_tails(tmp_path, high, top):
    job = Job(tmp_path, product(), uniform(-8, high, 256, 64)).quantize("--ranges", "percentile")
    _, scale, zero = job.operand("product", 0)
    np.testing.assert_allclose(scale * (np.array([0, 255]) - zero), [-8, top], atol=0.1)


def test_an_infinite_tensor_is_named_with_its_sample(tmp_path):
    text = "(float[1,8] x) => (float[1,8] y) { logarithm = Log(x) a = MatMul(logarithm, w) y = Tanh(a) }"
    samples = uniform(1, 2, 8, 8)
    samples[7, 0] = 0
    job = Job(tmp_path, net(text, w=(8, 8)), samples).quantize()
    assert any("'logarithm'" in warning and "7" in warning for warning in job.report["warnings"])


def test_weights_behind_constant_expressions_are_found(tmp_path):
    text = """(float[1,2,3,3] x) => (float[1,2,3,3] y) {
        w = Cast<to=1>(half) c = Constant<value=float[2] {0.5, -1}>() b = Identity(c) [conv] y = Conv(x, w, b) }"""
    job = Job(tmp_path, net(text, half=normal(2, 2, 1, 1).astype("e"))).quantize()
    assert [job.operand("conv", index)[0].dtype for index in (1, 2)] == [np.int8, np.int32]
    assert job.snr() > 30


def test_layers_with_and_without_a_bias_shrink_the_file(tmp_path):
    text = """(float[1,16,5,5] x) => (float[1,32,3,3] y) {
        t = Tanh(x) c = Concat<axis=1>(x, t) a = Conv(c, w1, b) d = Conv(c, w2)
        e = BatchNormalization(d, one, b, b, one) y = Add(a, e) }"""
    job = Job(tmp_path, net(text, w1=(32, 32, 3, 3), w2=(32, 32, 3, 3), b=(32,), one=np.ones(32, "f"))).quantize()
    assert job.report["size"]["after"] == job.out.stat().st_size < 0.3 * job.model.stat().st_size
    assert job.snr() > 28


def test_an_unknown_op_is_copied_and_what_precedes_it_is_quantized(tmp_path):
    text = """(float[1,8,5,5] x) => (float[1,8,5,5] y) {
        [before] a = Conv(x, w1) [strange] b = custom.Strange<options="opaque">(a) [after] y = Conv(b, w2) }"""
    model = net(text, w1=(8, 8, 1, 1), w2=(8, 8, 1, 1))
    job = Job(tmp_path, model).quantize()
    assert job.node("strange").attribute == model.graph.node[1].attribute
    assert [job.nodes[name]["precision"] for name in ("before", "strange", "after")] == ["int8", "float", "float"]
    assert job.nodes["after"]["reason"] and job.report["warnings"]
