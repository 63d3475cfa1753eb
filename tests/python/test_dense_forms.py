"""The forms of dense layers, recurrent layers and tables in ONNX: what runs, and what is read back."""

import collections
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from nets import Job, all_nodes, command, net, normal, outputs, session, snr
from onnxruntime import quantization

import bitwright

TARGETS = ["onnxruntime", "onnx"]
LEAST_SNR = {"int8": 28, "dynamic": 28, "w8": 35, "w4": 15}
KERNELS = {
    "int8": {"MatMulIntegerToFloat", "QGemm", "QLinearMatMul"},
    "dynamic": {"MatMulIntegerToFloat", "DynamicQuantizeMatMul"},
    "w8": {"MatMulNBits"},
    "w4": {"MatMulNBits"},
}


def quantize(job, precision, *options):
    """Every layer gets `precision`, whichever would be chosen for it."""
    layers = [node.name for node in all_nodes(onnx.load(job.model).graph) if node.op_type in ("MatMul", "Gemm")]
    pins = [word for name in layers for word in ("--layer", f"{name}={precision}")]
    return job.quantize("--precision", precision, "--effort", "fast", *pins, *options)


def precisions(path):
    return {node.name: node.precision for node in bitwright.inspect(path).nodes}


def unoptimised(path, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    loaded = onnxruntime.InferenceSession(str(path), options)
    return np.concatenate([loaded.run(None, {"x": sample[None]})[0] for sample in samples])


def attention_like(batch="1", width=64):
    return net(
        f"""(float[{batch},6,{width}] x) => (float[{batch},6,48] y) {{
            [query] a = MatMul(x, w1)
            b = Add(a, b1)
            [key] c = MatMul(x, w2)
            d = Add(b2, c)
            e = Tanh(d)
            f = Max(b, e)
            [out] y = MatMul(f, w3)
        }}""",
        w1=(width, 80),
        b1=(80,),
        w2=(width, 80),
        b2=(80,),
        w3=(80, 48),
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("batch", ["1", "N"])
@pytest.mark.parametrize("precision", KERNELS)
def test_each_layer_runs_as_one_kernel(tmp_path, precision, batch, target):
    job = quantize(Job(tmp_path, attention_like(batch)), precision, "--target", target)
    kernels = job.kernels()
    assert sum(kernels[op] for op in KERNELS[precision]) == 3, kernels
    assert job.snr() > LEAST_SNR[precision]
    assert snr(outputs(job.model, job.samples), unoptimised(job.out, job.samples)) > LEAST_SNR[precision]
    assert {precisions(job.out)[name] for name in ("query", "key", "out")} == {precision}
    assert (target == "onnxruntime") or not any(node.domain for node in job.graph.node)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("attributes", ["transB=0", "transB=1", "transA=1, transB=1"])
@pytest.mark.parametrize("precision", ["dynamic", "w8", "w4"])
def test_gemm_with_a_short_last_block(tmp_path, precision, attributes, target):
    source = "Transpose" if "transA" in attributes else "Tanh"
    text = f"(float[N,75] x) => (float[N,33] y) {{ t = {source}(x) [fc] y = Gemm<{attributes}>(t, w, b) }}"
    model = net(text, w=(33, 75) if "transB=1" in attributes else (75, 33), b=(33,))
    job = quantize(Job(tmp_path, model), precision, "--target", target)
    assert job.snr() > LEAST_SNR[precision]
    assert precisions(job.out)["fc"] == precision
    assert "transA" in attributes or KERNELS[precision] & set(job.kernels())


@pytest.mark.parametrize(
    "options", ["--block-size 16", "--block-size 256", "--granularity channel", "--granularity tensor"]
)
@pytest.mark.parametrize("precision", ["w8", "w4"])
def test_every_granularity_is_packed(tmp_path, precision, options):
    job = quantize(Job(tmp_path, attention_like(width=100)), precision, *options.split())
    assert job.kernels()["MatMulNBits"] == 3
    assert job.snr() > LEAST_SNR[precision] - 5
    assert onnx.load(job.out).opset_import[0].version == 17


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", KERNELS)
def test_fake_quantizing_keeps_the_weights(tmp_path, precision, target):
    job = quantize(Job(tmp_path, attention_like(width=75)), precision, "--target", target)
    bitwright.convert(job.out, tmp_path / "fake.onnx", fake_quantize=True)
    onnx.checker.check_model(tmp_path / "fake.onnx", full_check=True)
    assert not any(node.domain for node in onnx.load(tmp_path / "fake.onnx").graph.node)
    assert snr(outputs(job.out, job.samples), unoptimised(tmp_path / "fake.onnx", job.samples)) > 35


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", KERNELS)
def test_a_weight_that_two_branches_read_is_stored_once(tmp_path, precision, target):
    model = net(
        """(float[1,4,128] x) => (float[1,4,128] y) {
            s = ReduceSum<keepdims=0>(x)
            c = Greater(s, zero)
            y = If(c) <
                then_branch = a () => (float[1,4,128] p) { [left] m = MatMul(x, w) p = Add(m, b) },
                else_branch = b () => (float[1,4,128] q) { t = Neg(x) [right] q = MatMul(t, w) }>
        }""",
        w=(128, 128),
        b=(128,),
        zero=0.0,
    )
    job = quantize(Job(tmp_path, model), precision, "--target", target)
    assert job.snr() > LEAST_SNR[precision]
    assert job.out.stat().st_size < 1.5 * 128 * 128
    assert sum(job.kernels()[op] for op in KERNELS[precision]) == 2


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", KERNELS)
def test_a_weight_that_three_layers_read_is_stored_once(tmp_path, precision, target):
    model = net(
        """(float[1,4,128] x) => (float[1,4,128] y) {
            [first] a = MatMul(x, w) b = Tanh(a) [second] c = MatMul(b, w) d = Tanh(c) [third] y = MatMul(d, w)
        }""",
        w=(128, 128),
    )
    job = quantize(Job(tmp_path, model), precision, "--target", target)
    assert job.snr() > LEAST_SNR[precision] - 3
    assert job.out.stat().st_size < 1.5 * 128 * 128
    assert sum(job.kernels()[op] for op in KERNELS[precision]) == 3
    assert {precisions(job.out)[name] for name in ("first", "second", "third")} == {precision}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", ["dynamic", "w8", "w4"])
def test_a_layer_in_a_loop(tmp_path, precision, target):
    model = net(
        """(float[1,64] x) => (float[1,64] y) {
            y = Loop(steps, go, x) <body = step (int64 i, bool on, float[1,64] h) => (bool more, float[1,64] g) {
                more = Identity(on) [fc] m = Gemm<transB=1>(h, w, b) g = Tanh(m)
            }>
        }""",
        w=(64, 64),
        b=(64,),
        steps=2,
        go=True,
    )
    job = quantize(Job(tmp_path, model), precision, "--target", target)
    assert job.snr() > LEAST_SNR[precision] - 3
    assert KERNELS[precision] & set(job.kernels())


@pytest.mark.parametrize("target", ["onnxruntime-vnni", "onnxruntime-arm", "onnxruntime-avx2"])
@pytest.mark.parametrize("precision", ["int8", "dynamic"])
def test_targets_for_other_hardware(tmp_path, precision, target):
    job = quantize(Job(tmp_path, attention_like()), precision, "--target", target)
    assert job.snr(exact=True) > 28


def language_model(head, width):
    table = normal(500, width)
    return net(
        """(int64[1,T] x) => (float[1,T,500] y) {
            [embed] e = Gather(table, x)
            h = Tanh(e)
            [head] y = MatMul(h, matrix)
        }""",
        table=table,
        matrix=table.T.copy() if head == "tied" else (width, 500),
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("width", [128, 100])
@pytest.mark.parametrize("head", ["tied", "own"])
@pytest.mark.parametrize("precision", ["dynamic", "w8", "w4"])
def test_tables_are_gathered_as_codes(tmp_path, precision, head, width, target):
    source, out, fake = tmp_path / "net.onnx", tmp_path / "out.onnx", tmp_path / "fake.onnx"
    onnx.save(language_model(head, width), source)
    pin = ["--layer", "head=w8"] if precision == "w4" else []
    command("quantize", source, "-o", out, "--precision", precision, "--target", target, *pin)
    onnx.checker.check_model(out, full_check=True)
    ids = np.random.default_rng(0).integers(0, 500, (4, 9))
    assert snr(outputs(source, ids), outputs(out, ids)) > LEAST_SNR[precision]
    assert snr(outputs(source, ids), unoptimised(out, ids)) > LEAST_SNR[precision]
    assert out.stat().st_size < (1.5 if head == "tied" else 2.6) * 500 * width
    assert precisions(out)["embed"] == "w8"

    session(out, tmp_path / "optimised.onnx")
    graph = onnx.load(tmp_path / "optimised.onnx").graph
    constants = {tensor.name for tensor in graph.initializer}
    assert all(node.op_type.startswith("Gather") for node in graph.node if node.input[0] in constants)
    bitwright.convert(out, fake, fake_quantize=True)
    assert snr(outputs(out, ids), outputs(fake, ids)) > 35


@pytest.mark.parametrize("base", TARGETS)
@pytest.mark.parametrize("blocks", [[], ["Gather"]])
def test_tables_of_four_bits(tmp_path, base, blocks):
    source, out, fake, target = (tmp_path / name for name in ("net.onnx", "out.onnx", "fake.onnx", "target.json"))
    own = {"tables": None, "block_ops": ["MatMul", *blocks], "ops": ["MatMul", "Gather"]}
    target.write_text(json.dumps({"extends": base, "precisions": {"w4": own | {"tables": "w4"}}}))
    onnx.save(net("(int64[1,T] x) => (float[1,T,75] y) { [embed] y = Gather(table, x) }", table=(500, 75)), source)
    command("quantize", source, "-o", out, "--precision", "w4", "--target", target)
    ids = np.random.default_rng(0).integers(0, 500, (4, 9))
    assert snr(outputs(source, ids), outputs(out, ids)) > LEAST_SNR["w4"]
    assert precisions(out)["embed"] == "w4"
    bitwright.convert(out, fake, fake_quantize=True)
    np.testing.assert_allclose(outputs(fake, ids), outputs(out, ids), atol=1e-6)


@pytest.mark.parametrize("base", TARGETS)
def test_zero_points_per_block(tmp_path, base):
    target = tmp_path / "target.json"
    weights = {"type": "uint4", "symmetric": False}
    target.write_text(json.dumps({"extends": base, "precisions": {"w4": {"weights": weights}}}))
    job = Job(tmp_path, attention_like(width=75))
    symmetric = quantize(job, "w4", "--target", base).snr()
    assert quantize(job, "w4", "--target", target).snr() > symmetric
    assert job.kernels()["MatMulNBits"] == 3


def recurrent(op):
    rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[op] * 32
    return net(
        f"""(float[N,3,40] x) => (float[N,2,3,32] y) {{
            [cell] y = {op}<hidden_size=32, direction="bidirectional">(x, w, r, b)
        }}""",
        w=normal(2, rows, 40) / 8,
        r=normal(2, rows, 32, seed=2) / 8,
        b=normal(2, 2 * rows) / 8,
    )


@pytest.mark.parametrize(
    ("op", "options", "expected"),
    [
        ("LSTM", "--precision dynamic", "dynamic"),
        ("LSTM", "--precision dynamic --granularity tensor", "dynamic"),
        ("LSTM", "--precision dynamic --target onnx", "w8"),
        ("LSTM", "--precision int8", "dynamic"),
        ("LSTM", "--precision w8", "w8"),
        ("GRU", "--precision dynamic", "w8"),
        ("RNN", "--precision w4", "w8"),
    ],
)
def test_recurrent_layers_shrink(tmp_path, op, options, expected):
    job = Job(tmp_path, recurrent(op)).quantize(*options.split())
    assert job.nodes["cell"]["precision"] == precisions(job.out)["cell"] == expected
    assert job.kernels() == {"DynamicQuantizeLSTM" if expected == "dynamic" else op: 1}
    assert job.snr() > 28
    assert job.out.stat().st_size < 0.4 * job.model.stat().st_size


def test_convolutions_run_in_float_under_dynamic(tmp_path):
    model = net("(float[N,16,20] x) => (float[N,16,18] y) { [conv] y = Conv(x, w) }", w=(16, 16, 3))
    job = Job(tmp_path, model).quantize("--precision", "dynamic")
    assert job.kernels() == {"Conv": 1}
    assert precisions(job.out)["conv"] == "w8"
    assert job.snr() > 35


@pytest.mark.parametrize("reduced", [True, False])
def test_reads_what_quantize_dynamic_writes(tmp_path, reduced):
    source, out, fake = tmp_path / "net.onnx", tmp_path / "out.onnx", tmp_path / "fake.onnx"
    onnx.save(language_model("own", 64), source)
    quantization.quantize_dynamic(source, out, per_channel=True, reduce_range=reduced)
    assert collections.Counter(precisions(out).values()) == {"w8": 1, "float": 1, "dynamic": 1}
    verdict = command("verify", out, code=0 if reduced else 3)
    assert ("saturates" in verdict.stdout + verdict.stderr) != reduced
    bitwright.convert(out, fake, fake_quantize=True)
    ids = np.arange(36).reshape(4, 9)
    assert snr(outputs(source, ids), outputs(fake, ids)) > 30


def packed_model(bits, block, zero_points):
    """MatMulNBits with random bytes, flat parameters and scales of either sign, as other tools write it."""
    random = np.random.default_rng(0)
    blocks = -(-70 // block)
    constants = {
        "w": random.integers(0, 256, (10, blocks, block * bits // 8), dtype=np.uint8),
        "s": normal(10 * blocks),
    }
    if zero_points:
        constants["z"] = random.integers(0, 256, 10 * -(-blocks * bits // 8), dtype=np.uint8)
    call = f"com.microsoft.MatMulNBits<K=70, N=10, bits={bits}, block_size={block}>(x, {', '.join(constants)})"
    model = net(f"(float[N,70] x) => (float[N,10] y) {{ [fc] y = {call} }}", **constants)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_reads_packed_layers_of_other_tools(tmp_path, bits, zero_points):
    out, fake = tmp_path / "out.onnx", tmp_path / "fake.onnx"
    onnx.save(packed_model(bits, 32, zero_points), out)
    assert precisions(out) == {"fc": f"w{bits}"}
    command("verify", out)
    bitwright.convert(out, fake, fake_quantize=True)
    assert snr(outputs(out, normal(4, 70)), outputs(fake, normal(4, 70))) > 100


def test_the_verifier_refuses_what_the_target_cannot_run(tmp_path):
    onnx.save(packed_model(4, 8, False), tmp_path / "small.onnx")
    assert "blocks of 8 must" in command("verify", tmp_path / "small.onnx", code=3).stdout
    onnx.save(packed_model(4, 32, False), tmp_path / "own.onnx")
    assert "MatMulNBits" in command("verify", tmp_path / "own.onnx", "--target", "onnx", code=3).stdout


@pytest.mark.parametrize("key", ["tables", "head", "ends", "otherwise", "forms"])
def test_a_target_names_only_its_own_precisions(tmp_path, key):
    target = tmp_path / "target.json"
    target.write_text(json.dumps({"extends": "onnx", "precisions": {"w4": {key: ["w9"] if key == "forms" else "w9"}}}))
    with pytest.raises(bitwright.Error, match=f"'{key}' of precision 'w4' names 'w9'"):
        bitwright.target_json(str(target))
