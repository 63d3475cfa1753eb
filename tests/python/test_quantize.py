"""What `quantize` writes, as ONNX Runtime sees it."""

import numpy as np
import onnx
import pytest
from nets import Job, command, net, normal, outputs, residual_net, session, snr


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, residual_net())


@pytest.mark.parametrize(
    ("options", "least"),
    [
        *[(f"--target {name}", 28) for name in ("onnxruntime", "onnxruntime-avx2", "onnx")],
        ("--precision uint8", 28),
        ("--precision int16", 35),
        ("--precision w8", 35),
        ("--granularity tensor", 28),
        ("--placement full", 28),
        *[(f"--ranges {name}", 25) for name in ("minmax", "mse", "percentile:99.99", "moving-average")],
        ("--layer middle=int16 --layer last=w8 --layer head=uint8", 28),
    ],
)
def test_the_result_is_accurate(job, options, least):
    assert job.quantize(*options.split()).snr() > least
    assert job.operand("middle", 1)[0].itemsize == 1
    assert all(node["reason"] for node in job.report["nodes"] if node["precision"] == "float")


@pytest.mark.parametrize(
    ("target", "activations"), [("onnxruntime-arm", np.int8), ("onnxruntime-vnni", np.uint8), ("tensorrt", np.int8)]
)
def test_targets_for_other_hardware_use_whole_weights(job, target, activations):
    assert job.quantize("--target", target, "--effort", "fast", "--keep-failed").snr(exact=True) > 28
    assert job.operand("middle", 0)[2].dtype == activations
    assert (np.abs(job.operand("middle", 1)[0]).max(axis=(1, 2, 3)) == 127).all()


@pytest.mark.parametrize("options", ["", "--target onnx", "--precision uint8", "--granularity tensor"])
def test_the_runtime_fuses_everything(job, options):
    assert job.quantize(*options.split()).kernels() == {
        "QuantizeLinear": 1,
        "QLinearConv": 3,
        "QLinearAdd": 1,
        "MaxPool": 1,
        "QLinearGlobalAveragePool": 1,
        "Flatten": 1,
        "QGemm": 1,
    }


@pytest.mark.parametrize("choice", ["--exclude middle", "--layer middle=w8"])
@pytest.mark.parametrize(
    "between",
    [
        "b = Identity(a)",
        "b = Relu(a)",
        "b = MaxPool<kernel_shape=[2,2]>(a)",
        "b = Resize(a, , twice)",
        "b = Transpose<perm=[0,1,3,2]>(a)",
        "r = Relu(a) b = MaxPool<kernel_shape=[2,2]>(r)",
    ],
)
def test_a_layer_left_in_float_stays_so_on_the_runtime(tmp_path, choice, between):
    text = f"""(float[1,8,6,6] x) => (float[1,8,H,W] y) {{
        a = Conv(x, w1) {between} [middle] c = Conv(b, w2, bias) d = Relu(c) y = Conv(d, w3) }}"""
    weights = dict.fromkeys(["w1", "w2", "w3"], (8, 8, 1, 1))
    job = Job(tmp_path, net(text, **weights, bias=(8,), twice=np.float32([1, 1, 2, 2])))
    kernels = job.quantize(*choice.split()).kernels()
    assert (kernels["QLinearConv"], kernels["Conv"]) == (2, 1)
    assert job.snr() > 25


@pytest.mark.parametrize(("low", "high", "fused"), [(0.0, 6.0, True), (-1.0, 1.0, True), (0.5, 2.0, False)])
def test_a_clip_that_holds_zero_is_fused(tmp_path, low, high, fused):
    text = "(float[1,8,6,6] x) => (float[1,8,6,6] y) { a = Conv(x, w1) b = Clip(a, low, high) y = Conv(b, w2) }"
    job = Job(tmp_path, net(text, w1=normal(8, 8, 1, 1), w2=(8, 8, 1, 1), low=low, high=high))
    kernels = job.quantize().kernels()
    assert (kernels["QLinearConv"], kernels["Clip"]) == (2, 0 if fused else 1)
    assert job.snr() > 25


@pytest.mark.parametrize("name", ["uint8", "int8", "uint16", "int16", "float16"])
def test_inputs_and_outputs_take_the_type_asked_for(job, name):
    job.quantize("--input-type", name, "--output-type", f"y={name}")
    x = job.samples
    if name != "float16":
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in job.graph.initializer}
        first = next(node for node in job.graph.node if "x" in node.input)
        last = next(node for node in job.graph.node if "y" in node.output)
        x = np.round(x / constants[first.input[1]]) + constants[first.input[2]]
        x = x.clip(np.iinfo(name).min, np.iinfo(name).max)
    y = outputs(job.out, x.astype(name))
    assert y.dtype == name
    if name != "float16":
        y = (y.astype("f") - constants[last.input[2]]) * constants[last.input[1]]
    assert snr(outputs(job.model, job.samples), y) > 25


def test_a_split_with_an_unused_output_stays_on_codes(tmp_path):
    text = "(float[1,8,6,6] x) => (float[1,8,6,6] y) { a = Conv(x, w1) b, c = Split<axis=1>(a) y = Conv(b, w2) }"
    job = Job(tmp_path, net(text, w1=(8, 8, 1, 1), w2=(8, 4, 1, 1)))
    assert job.quantize().kernels()["DequantizeLinear"] == 1


def test_an_alias_is_reported_as_what_it_stands_for(job):
    assert job.quantize("--layer", "middle=w8a8").nodes["middle"]["precision"] == "int8"


def test_a_shape_is_frozen_and_the_model_is_cut(job):
    loaded = session(job.quantize("--input-shape", "x=1x8x8x8", "--outputs", "g,b").out)
    assert [own.shape for own in loaded.get_inputs()] == [[1, 8, 8, 8]]
    assert [(own.name, own.shape) for own in loaded.get_outputs()] == [("g", [1, 16, 4, 4]), ("b", [1, 16, 8, 8])]
    assert "head" not in job.nodes


def test_layers_inside_a_loop_are_quantized(tmp_path):
    text = """(float[1,16] x) => (float[1,16] y) {
        y = Loop(steps, , x) <body = step (int64 i, bool go, float[1,16] h) => (bool more, float[1,16] next) {
            more = Identity(go) [inner] a = MatMul(h, w) next = Tanh(a) }> }"""
    job = Job(tmp_path, net(text, w=(16, 16), steps=np.int64(3))).quantize()
    assert job.nodes["inner"]["precision"] in {"int8", "dynamic"}
    assert job.snr() > 25


def test_a_branch_that_no_sample_takes_stays_float(tmp_path):
    text = """(float[1,16] x) => (float[1,16] y) {
        a = MatMul(x, w1) top = ReduceMax<keepdims=0>(x) usual = Less(top, hundred)
        y = If(usual) <then_branch = yes () => (float[1,16] b) { [taken] b = MatMul(a, w2) },
                       else_branch = no () => (float[1,16] d) { c = Tanh(a) [unseen] d = MatMul(c, w3) }> }"""
    job = Job(tmp_path, net(text, w1=(16, 16), w2=(16, 16), w3=(16, 16), hundred=100.0)).quantize()
    assert job.nodes["taken"]["precision"] == "int8"
    assert "no sample reached" in job.nodes["unseen"]["reason"]
    assert job.snr() > 25


def test_a_layer_that_a_branch_returns_is_quantized(tmp_path):
    text = """(float[1,8,4,4] x) => (float[1,8,4,4] y) {
        a = Conv(x, w1) mean = ReduceMean<keepdims=0>(x) up = Less(zero, mean)
        y = If(up) <then_branch = yes () => (float[1,8,4,4] b) { b = Conv(a, w2) },
                    else_branch = no () => (float[1,8,4,4] c) { c = Identity(a) }> }"""
    job = Job(tmp_path, net(text, w1=(8, 8, 1, 1), w2=(8, 8, 1, 1), zero=0.0)).quantize()
    assert job.kernels()["Conv"] == 0
    assert job.snr() > 25


def test_a_constant_that_two_branches_transpose_is_stored_once(tmp_path):
    text = """(float[1,64] x) => (float[64,64] y) {
        a = MatMul(x, w) mean = ReduceMean<keepdims=0>(x) up = Less(zero, mean)
        y = If(up) <then_branch = yes () => (float[64,64] c) { b = Transpose(table) c = Sub(a, b) },
                    else_branch = no () => (float[64,64] e) { d = Transpose(table) e = Sub(d, a) }> }"""
    job = Job(tmp_path, net(text, w=(64, 64), table=(64, 64), zero=0.0)).quantize()
    assert job.out.stat().st_size < 0.7 * job.model.stat().st_size
    assert job.snr() > 25


def test_any_thread_count_gives_the_same_bytes(job):
    assert job.quantize("--threads", 1).out.read_bytes() == job.quantize("--threads", 4).out.read_bytes()


def test_merged_statistics_equal_one_pass(job, tmp_path):
    for name, part in {"a": job.samples[:11], "b": job.samples[11:], "all": job.samples}.items():
        np.save(tmp_path / f"{name}.npy", part)
        command("calibrate", job.model, "--data", tmp_path / f"{name}.npy", "-o", tmp_path / name)
    direct = job.quantize("--effort", "fast", "--eval-data", job.data).out.read_bytes()
    fast = job.snr()

    def from_statistics(*names, effort="fast"):
        options = [word for name in names for word in ("--stats", tmp_path / name)]
        return job.quantize("--effort", effort, *options, data=False).out.read_bytes()

    assert from_statistics("all") == direct
    assert from_statistics("a", "b") == direct
    assert from_statistics("a") != direct
    # Moments are sums of floats, which depend on their order in the last digits.
    from_statistics("all", effort="default")
    whole = job.snr()
    from_statistics("a", "b", effort="default")
    assert job.snr() == pytest.approx(whole, abs=0.5)
    assert whole > fast


def test_external_data_is_replaced_and_inputs_are_kept(job, tmp_path):
    onnx.save(residual_net(), job.model, save_as_external_data=True, location="net.data", size_threshold=0)
    inputs = [job.model, job.data, tmp_path / "net.data"]
    before = [path.read_bytes() for path in inputs]
    files = [job.out, tmp_path / "out.data"]
    job.quantize("--external-data", "out.data")
    first = [path.read_bytes() for path in files]
    job.quantize("--external-data", "out.data")
    assert [path.read_bytes() for path in files] == first
    assert job.report["size"]["after"] == sum(map(len, first))
    assert job.snr() > 28
    command("quantize", job.model, "-o", job.out, "--external-data", "net.data", code=1)
    assert [path.read_bytes() for path in inputs] == before
