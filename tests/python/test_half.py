"""Computing in float16 and bfloat16. ONNX's reference evaluator is the judge, as it really computes in 16 bits."""

import json

import numpy as np
import onnx
import pytest
from nets import Job, all_nodes, command, net, normal, outputs, residual_net, session, snr
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

F32, F16, BF16 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
FP16 = ("--precision", "fp16")
LOWEST = float(np.finfo("f").min)


def types(job):
    """Of every value, as ONNX infers them without the file's own annotations."""
    model = onnx.load(job.out)
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    found = {own.name: own.type.tensor_type.elem_type for own in [*graph.input, *graph.value_info, *graph.output]}
    return found | {own.name: own.data_type for own in graph.initializer}


def reads(job, name):
    known = types(job)
    return [known[own] for own in job.node(name).input if own]


def casts(job):
    return [(node.input[0], node.attribute[0].i) for node in all_nodes(job.graph) if node.op_type == "Cast"]


def evaluated(path, **inputs):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(str(path)).run(None, inputs)[0]


def true_snr(job, **others):
    inputs = {"x": job.samples[:2], **others}
    return snr(evaluated(job.model, **inputs), evaluated(job.out, **inputs))


def dense(*lines, opset=17, **constants):
    """`a` is the output of a layer, and the lines must compute `y` of the same shape."""
    text = "(float[N,64] x) => (float[N,64] y) { [first] a = MatMul(x, w)\n" + "\n".join(lines) + "}"
    return net(text, opset, **({"w": (64, 64)} | constants))


def test_a_network_computes_in_float16_between_two_casts(tmp_path):
    job = Job(tmp_path, residual_net()).quantize(*FP16)
    assert [to for _, to in casts(job)] == [F16, F32]
    assert {own.data_type for own in job.graph.initializer} == {F16}
    assert (types(job)["x"], types(job)["y"]) == (F32, F32)
    assert {node["precision"] for node in job.nodes.values()} == {"fp16"}
    assert job.snr() > 50 and true_snr(job) > 45
    assert "float16" in command("inspect", job.out).stdout
    command("verify", job.out)


def test_weights_are_rounded_as_numpy_rounds_them(tmp_path):
    ties = (np.arange(2048, 4096) + 0.5) * 2.0 ** np.arange(-24, -8).repeat(128)
    weights = np.concatenate([ties / 2 + 2.0**-26, normal(2048)]).astype("f").reshape(64, 64)
    job = Job(tmp_path, dense("y = Relu(a)", w=weights)).quantize(*FP16, data=False)
    assert onnx.numpy_helper.to_array(job.graph.initializer[0]).tobytes() == weights.astype("e").tobytes()
    assert any("--data" in warning for warning in job.report["warnings"])


def test_casts_are_shared_and_do_not_depend_on_the_order_of_the_nodes(tmp_path):
    lines = ["[e] b = Exp(a)", "[s] c = Softmax(a)", "[m] d = MatMul(x, v)\n[sum] e = Add(a, d)"]
    seen = []
    for order in (lines, lines[::-1]):
        job = Job(tmp_path, dense(*order, "y = Sum(b, c, e)", v=(64, 64))).quantize(*FP16)
        seen.append((sorted(casts(job)), job.nodes))
        assert reads(job, "sum") == [F16, F16]
    assert seen[0] == seen[1]
    assert seen[0][0] == [("a", F32), ("e", F32), ("x", F16)]


def test_a_float32_region_has_no_hop_through_float16(tmp_path):
    model = net(
        """(float[N,64] x) => (float[N,1] y) {
            [pin_a] a = Mul(x, x)
            b = Abs(a)
            [pin_b] c = ReduceMean<axes=[1]>(b)
            [pin_c] y = Sqrt(c)
        }"""
    )
    job = Job(tmp_path, model, 400 + normal(8, 64)).quantize(*FP16, "--exclude", "pin_*")
    assert casts(job) == []
    assert job.nodes["pin_a"]["reason"] == "excluded by 'pin_*'"


def test_an_excluded_layer_keeps_its_weights_and_meets_the_others_in_float32(tmp_path):
    model = dense("[kept] b = MatMul(x, v)", "[product] y = Mul(a, b)", v=(64, 64))
    job = Job(tmp_path, model).quantize(*FP16, "--exclude", "kept")
    assert types(job)["v"] == F32 and types(job)["w"] == F16
    assert reads(job, "product") == [F32, F32]


@pytest.mark.parametrize(
    ("move", "node", "wanted"),
    [
        ("Softmax=low", "soft", F16),
        ("softmax=ANY", "soft", F16),
        ("MatMul=float32", "first", F32),
        ("MatMul=widest", "first", F32),
        ("LeakyRelu:alpha=0.1=float32", "leaky", F32),
        ("LeakyRelu:alpha=0.2=float32", "leaky", F16),
        ("Softmax:axis=1=low", "soft", F16),
    ],
)
def test_ops_move_between_the_lists(tmp_path, move, node, wanted):
    model = dense("[leaky] b = LeakyRelu<alpha=0.1>(a)", "[soft] y = Softmax<axis=1>(b)")
    job = Job(tmp_path, model).quantize(*FP16, "--half-op", move, data=False)
    assert set(reads(job, node)) == {wanted}


def test_a_target_file_changes_the_lists(tmp_path):
    target = tmp_path / "mine.json"
    target.write_text(json.dumps({"version": 1, "extends": "tensorrt", "half_ops": {"any": ["Tanh"]}}))
    job = Job(tmp_path, dense("[kept] b = Tanh(a)", "[lost] y = Relu(b)")).quantize(*FP16, "--target", target)
    assert (reads(job, "kept"), reads(job, "lost")) == ([F16], [F32])
    target.write_text(json.dumps({"version": 1, "extends": "tensorrt", "half_ops": {"low": ["Exp"]}}))
    assert "'Exp' is in 'half_ops' twice" in command("targets", target, code=1).stderr


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([*FP16, "--half-op", "Sofmax=low"], 1, "did you mean 'Softmax'"),
        ([*FP16, "--half-op", "Softmax=half"], 2, "widest"),
        ([*FP16, "--half-op", "low"], 2, "OP=LIST"),
        ([*FP16, "--half-op", "Softmax:axis=low"], 1, "OP:ATTRIBUTE=VALUE"),
        (["--half-op", "Softmax=low"], 2, "would change nothing"),
        (["--precision", "bf16", "--float-type", "fp16"], 2, "--precision fp16"),
        (["--precision", "bf16", "--convert-at-run-time"], 2, "only stores"),
    ],
)
def test_bad_options_are_named(model, tmp_path, options, code, message):
    assert message in command("quantize", model, "-o", tmp_path / "out.onnx", *options, code=code).stderr


def test_scales_and_statistics_stay_float32(tmp_path):
    model = net(
        """(float[N,4,8,8] x) => (float[N,4,16,16] y) {
            a = Conv(x, w)
            b = Relu(a)
            [norm] c = BatchNormalization(b, gain, shift, mean, variance)
            [resize] y = Resize(c, , scales)
        }""",
        w=(4, 4, 1, 1),
        gain=(4,),
        shift=(4,),
        mean=(4,),
        variance=np.float32([1e-9, 1, 2, 1e6]),
        scales=np.float32([1, 1, 2, 2]),
    )
    job = Job(tmp_path, model).quantize(*FP16)
    assert reads(job, "norm") == [F16, F32, F32, F32, F32]
    assert reads(job, "resize") == [F16, F32]
    assert job.snr() > 50


def test_positions_and_sizes_stay_exact(tmp_path):
    model = net(
        """(float[N,64] x, int64[N,1] at) => (float[N,64] y) {
            a = MatMul(x, w)
            p = Cast<to=1>(at)
            [angles] q = MatMul(p, rates)
            r = Cos(q)
            s = Mul(a, r)
            [last] y = MatMul(s, v)
        }""",
        w=(64, 64),
        v=(64, 64),
        rates=np.linspace(0, 1, 64, dtype="f")[None],
    )
    job = Job(tmp_path, model).quantize(*FP16, data=False)
    assert (reads(job, "angles"), reads(job, "last")) == ([F32, F32], [F16, F16])
    assert true_snr(job, at=np.int64([[4097], [70001]])) > 50


def test_the_models_own_casts_and_shape_readers_take_what_arrives(tmp_path):
    model = dense("s = Shape(a)", "b = Reshape(a, s)", "c = Cast<to=9>(b)", "[pick] y = Where(c, b, a)")
    job = Job(tmp_path, model).quantize(*FP16)
    assert [to for _, to in casts(job)] == [F16, TensorProto.BOOL, F32]
    assert true_snr(job) > 50


def test_bodies_compute_in_float16_behind_their_own_interface(tmp_path):
    model = dense(
        """y = Loop(steps, yes, a) <body = step (int64 i, bool go, float[N,64] h) => (bool on, float[N,64] next) {
            on = Identity(go)
            [inner] p = MatMul(h, v)
            [outer] q = Add(p, a)
            next = If(go) <then_branch = t () => (float[N,64] r) { [deep] r = Tanh(q) },
                           else_branch = e () => (float[N,64] s) { s = Identity(a) }>
        }>""",
        v=(64, 64),
        steps=np.int64(3),
        yes=np.bool_(True),
    )
    job = Job(tmp_path, model).quantize(*FP16)
    assert {job.nodes[name]["precision"] for name in ("inner", "outer", "deep")} == {"fp16"}
    assert job.snr() > 50 and true_snr(job) > 50


def test_the_interface_changes_only_when_asked(tmp_path):
    ends = ("--input-type", "float16", "--output-type", "float16")
    job = Job(tmp_path, residual_net()).quantize(*FP16, *ends)
    assert casts(job) == [] and (types(job)["x"], types(job)["y"]) == (F16, F16)
    assert snr(outputs(job.model, job.samples), outputs(job.out, job.samples.astype("e"))) > 50


@pytest.mark.parametrize("ends", [(), ("--input-type", "float16", "--output-type", "float16")])
def test_a_second_pass_changes_nothing(tmp_path, ends):
    job = Job(tmp_path, residual_net()).quantize(*FP16, *ends)
    first = job.graph
    job.model = job.out.rename(tmp_path / "half.onnx")
    job.quantize(*FP16)
    assert [node.op_type for node in job.graph.node] == [node.op_type for node in first.node]
    assert [own.raw_data for own in job.graph.initializer] == [own.raw_data for own in first.initializer]
    assert (job.graph.input, job.graph.output) == (first.input, first.output)
    assert job.quantize().report["outputs"][0]["snr_db"] > 20 and job.nodes["middle"]["precision"] == "int8"


def test_weights_may_be_cast_at_run_time(tmp_path):
    job = Job(tmp_path, dense("[second] y = MatMul(a, w)"))
    stored = outputs(job.quantize(*FP16).out, job.samples)
    assert len(job.graph.initializer) == 1
    job.quantize(*FP16, "--convert-at-run-time")
    assert [own.data_type for own in job.graph.initializer] == [F32] and len(casts(job)) == 3
    assert reads(job, "second") == [F16, F16]
    assert snr(stored, outputs(job.out, job.samples)) > 60


@pytest.mark.parametrize("mask", [LOWEST, -1e9])
@pytest.mark.parametrize("moves", [(), ("--half-op", "Softmax=low", "--half-op", "Add=low")])
def test_a_mask_stays_finite(tmp_path, mask, moves):
    model = net(
        """(float[N,64] x, float[N,64] hidden) => (float[N,64] y) {
            a = MatMul(x, w)
            [masking] m = Mul(hidden, mask)
            b = Add(a, m)
            c = Softmax(b)
            y = MatMul(c, v)
        }""",
        w=(64, 64),
        v=(64, 64),
        mask=mask,
    )
    job = Job(tmp_path, model).quantize(*FP16, *moves, data=False)
    assert job.nodes["masking"]["reason"] == "'mask' would overflow float16"
    assert true_snr(job, hidden=np.float32([[0, 1] * 32, [1] * 64])) > 50


def test_an_epsilon_does_not_vanish(tmp_path):
    model = dense("b = Abs(a)", "[guard] c = Add(b, tiny)", "d = Sqrt(c)", "y = Div(a, d)", tiny=1e-12)
    job = Job(tmp_path, model).quantize(*FP16, data=False)
    assert job.nodes["guard"]["reason"] == "'tiny' would vanish in float16"
    assert np.array_equal(evaluated(job.out, x=np.zeros((1, 64), "f")), np.zeros((1, 64)))


def test_weights_that_vanish_are_reported(tmp_path):
    weights = normal(64, 64)
    weights[0, :3] = 1e-9
    job = Job(tmp_path, dense("y = Relu(a)", w=weights)).quantize(*FP16)
    assert job.nodes["first"] | {"op": ""} == {
        "name": "first",
        "op": "",
        "precision": "fp16",
        "reason": "it loses 3 tiny weights to zero",
    }
    assert any("round to zero" in note for note in job.report["notes"])


def squaring(tmp_path):
    model = dense("[square] b = Mul(a, a)", "c = Sqrt(b)", "[last] y = MatMul(c, v)", v=(64, 64))
    return Job(tmp_path, model, 300 * normal(32, 64))


def test_samples_show_what_overflows(tmp_path):
    job = squaring(tmp_path)
    assert not np.isfinite(evaluated(job.quantize(*FP16, data=False).out, x=job.samples)).all()
    job.quantize(*FP16)
    assert "too large for float16" in job.nodes["square"]["reason"]
    assert job.nodes["first"]["precision"] == job.nodes["last"]["precision"] == "fp16"
    assert true_snr(job) > 50
    command("calibrate", job.model, "--data", job.data, "-o", tmp_path / "stats")
    assert true_snr(job.quantize(*FP16, "--stats", tmp_path / "stats", data=False)) > 50


def test_the_check_sees_the_overflow_that_the_runtime_hides(tmp_path):
    job = squaring(tmp_path)
    failed = command("quantize", job.model, "-o", job.out, *FP16, "--eval-data", job.data, code=3)
    assert "NaN or infinity" in failed.stdout + failed.stderr
    assert not job.out.exists()


def test_the_check_measures_what_the_reference_evaluator_gives(tmp_path):
    job = Job(
        tmp_path,
        dense("r = Relu(a)", "b = Add(r, big)", "y = Sub(b, big)", big=np.full((1, 1), 500, "f")),
        normal(8, 64),
    )
    job.quantize(*FP16, "--half-op", "Add=low", "--exclude", "first")
    truth = snr(evaluated(job.model, x=job.samples), evaluated(job.out, x=job.samples))
    assert truth < 30 and job.report["outputs"][0]["snr_db"] == pytest.approx(truth, abs=0.5)


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("y = ReduceMean<axes=[2,3]>(x)", 30000),
        ("y = ReduceL2<axes=[2,3]>(x)", 100),
        ("y = GlobalAveragePool(x)", 1000),
        ("y = AveragePool<kernel_shape=[12,15]>(x)", 1000),
        ("y = LayerNormalization(x, row)", 100),
        ("y = InstanceNormalization(x, pair, pair)", 30),
        ("y = Conv(x, cancelling)", 1000),
    ],
)
def test_inner_sums_count_too(tmp_path, line, level):
    constants = {"row": (15,), "pair": (2,), "cancelling": np.float32([1, -1]).repeat(180).reshape(1, 2, 12, 15)}
    used = {name: value for name, value in constants.items() if name in line}
    model = net(f"(float[N,2,12,15] x) => (float[N,C,H,W] y) {{ [sum] {line} }}", **used)
    move = ("--half-op", model.graph.node[0].op_type + "=low")
    job = Job(tmp_path, model, level + normal(4, 2, 12, 15)).quantize(*FP16, *move)
    assert job.nodes["sum"]["reason"].startswith("its inner sums")
    job = Job(tmp_path, model, normal(4, 2, 12, 15)).quantize(*FP16, *move)
    assert job.nodes["sum"]["precision"] == "fp16"


def test_an_average_of_a_large_map_is_float32_without_data(tmp_path):
    model = net(
        "(float[N,1,512,512] x) => (float[N,1,1,1] y) { a = Conv(x, w) [mean] y = GlobalAveragePool(a) }", w=(1,) * 4
    )
    job = Job(tmp_path, model, np.ones((1, 1, 512, 512))).quantize(*FP16, data=False)
    assert reads(job, "mean") == [F32]


def test_bfloat16_is_only_stored_where_there_are_no_kernels(tmp_path):
    job = Job(tmp_path, dense("y = Add(a, x)")).quantize("--precision", "bf16")
    assert types(job)["w"] == BF16 and reads(job, "first") == [F32, F32]
    assert any("computed in float32" in note for note in job.report["notes"])
    stored = onnx.numpy_helper.to_array(job.graph.initializer[0])
    assert np.array_equal(
        stored, onnx.numpy_helper.to_array(onnx.load(job.model).graph.initializer[0]).astype(stored.dtype)
    )
    assert job.snr() > 45


def test_bfloat16_computes_where_the_target_can(tmp_path):
    model = dense("[kept] b = Tanh(x)", "[product] c = Mul(a, b)", "[masked] y = Max(c, lowest)", lowest=LOWEST)
    job = Job(tmp_path, model).quantize("--precision", "bf16", "--target", "tensorrt", "--exclude", "kept")
    assert (reads(job, "first"), reads(job, "product")) == ([BF16, BF16], [F32, F32])
    assert job.nodes["masked"]["reason"] == "'lowest' would overflow bfloat16"
    assert job.report["runtime"].startswith("simulated") and 40 < job.report["outputs"][0]["snr_db"] < 60
    assert true_snr(job) > 35
    refusal = command("verify", job.out, "--target", "onnxruntime", code=3)
    assert "no bfloat16 kernel" in refusal.stdout + refusal.stderr


def test_a_bfloat16_model_is_ordinary_input(tmp_path):
    ends = ("--input-type", "bfloat16", "--output-type", "bfloat16")
    job = Job(tmp_path, residual_net()).quantize("--precision", "bf16", "--target", "tensorrt", *ends)
    assert casts(job) == [] and (types(job)["x"], types(job)["y"]) == (BF16, BF16)
    job.model = job.out.rename(tmp_path / "half.onnx")
    assert job.quantize().report["outputs"][0]["snr_db"] > 20 and job.nodes["middle"]["precision"] == "int8"


def three_layers(tmp_path):
    lines = ("b = Relu(a)", "[second] c = Gemm(b, v, bias)", "[act] d = Tanh(c)", "[third] y = MatMul(d, u)")
    return Job(tmp_path, dense(*lines, v=(64, 64), u=(64, 64), bias=(64,)))


@pytest.mark.parametrize(("precision", "least"), [("w4", 15), ("w8", 35)])
@pytest.mark.parametrize("mixed_by", ["float-type", "layer"])
def test_packed_weights_meet_float16_activations(tmp_path, precision, least, mixed_by):
    by_type = ("--precision", precision, "--float-type", "fp16")
    job = three_layers(tmp_path).quantize(
        *(by_type if mixed_by == "float-type" else (*FP16, "--layer", f"second={precision}"))
    )
    assert job.node("second").op_type == "MatMulNBits"
    assert next(own for own in job.graph.initializer if own.name == job.node("second").input[2]).data_type == F16
    assert [to for _, to in casts(job)] == [F16, F32]
    assert (job.nodes["second"]["precision"], job.nodes["act"]["precision"]) == (precision, "fp16")
    assert job.snr() > least
    listed = json.loads(command("inspect", job.out, "--json").stdout)["nodes"]
    assert next(node for node in listed if node["name"] == "second")["precision"] == precision


@pytest.mark.parametrize("target", ["onnxruntime", "onnx", "tensorrt"])
@pytest.mark.parametrize(
    ("options", "precisions"),
    [
        (["--precision", "w8", "--float-type", "fp16"], ("w8", "w8")),
        ([*FP16, "--layer", "middle=int8"], ("fp16", "int8")),
        (["--layer", "stem=fp16"], ("fp16", "int8")),
        (["--float-type", "fp16", "--exclude", "stem"], ("fp16", "int8")),
        (["--float-type", "fp16", "--layer", "stem=fp32"], ("float", "int8")),
    ],
)
def test_half_precision_mixes_with_integers(tmp_path, target, options, precisions):
    job = Job(tmp_path, residual_net()).quantize("--target", target, *options)
    assert (job.nodes["stem"]["precision"], job.nodes["middle"]["precision"]) == precisions
    assert reads(job, "stem")[:2] == [F32 if precisions[0] == "float" else F16] * 2
    assert len(set(casts(job))) == len(casts(job))
    assert job.snr(exact=True) > 25


@pytest.mark.parametrize("target", ["onnxruntime", "onnx"])
@pytest.mark.parametrize("precision", ["w4", "w8"])
def test_float16_layers_with_integer_weights_can_be_fake_quantized(tmp_path, target, precision):
    job = three_layers(tmp_path).quantize("--target", target, "--precision", precision, "--float-type", "fp16")
    fake = tmp_path / "fake.onnx"
    command("convert", job.out, "-o", fake, "--fake-quantize")
    assert {own.data_type for own in onnx.load(fake).graph.initializer} == {F16}
    inputs = {"x": job.samples[:2]}
    assert snr(session(job.out).run(None, inputs)[0], session(fake).run(None, inputs)[0]) > 45


def test_a_recurrent_layer_takes_float16(tmp_path):
    model = net(
        '(float[N,4,16] x) => (float[1,4,16] y) { [cell] "", y = LSTM<hidden_size=16>(x, w, r) }',
        w=(1, 64, 16),
        r=(1, 64, 16),
    )
    for options in (FP16, ("--precision", "w8", "--float-type", "fp16")):
        job = Job(tmp_path, model).quantize(*options)
        assert reads(job, "cell") == [F16] * 3 and job.snr() > 30


@pytest.mark.parametrize("options", [[], ["--exclude", "last"], ["--target", "tensorrt"]])
@pytest.mark.parametrize("between", ["Identity(t)", "Mul(t, third)"])
def test_a_product_may_follow_a_transposed_batch(tmp_path, between, options):
    text = f"""(float[N,4,8] x) => (float[4,N,8] y) {{
        a = MatMul(x, w) r = Reshape(a, same) t = Transpose<perm=[1,0,2]>(r) u = {between} [last] y = MatMul(u, v) }}"""
    job = Job(tmp_path, net(text, w=(8, 8), v=(8, 8), same=[0, 0, -1], third=0.3)).quantize(*FP16, *options)
    assert job.report["outputs"][0]["snr_db"] > 55


def test_bfloat16_nodes_without_weights_are_simulated_too(tmp_path):
    job = Job(tmp_path, net("(float[N,8] x) => (float[N,8] y) { y = Softmax(x) }"))
    job.quantize("--precision", "bf16", "--target", "tensorrt", "--half-op", "Softmax=low")
    assert job.report["runtime"].startswith("simulated")


def test_the_values_inside_a_spelled_out_gelu_can_be_observed(tmp_path):
    steps = "h = Mul(r, half) p = Pow(r, three) q = Mul(p, c1) s = Add(r, q) t = Mul(s, c2) u = Tanh(t) v = Add(u, one)"
    constants = {"half": 0.5, "three": 3.0, "c1": 0.044715, "c2": 0.7978845608, "one": 1.0}
    job = Job(tmp_path, dense("r = Neg(a)", steps, "g = Mul(h, v) y = MatMul(g, w)", **constants)).quantize(*FP16)
    assert true_snr(job) > 50


def test_branches_share_equal_weights(tmp_path):
    text = """(float[N,8,4] x, bool flag) => (float[N,8,4] y) { y = If(flag) <
        then_branch = t () => (float[N,8,4] a) { a = Conv(x, w) },
        else_branch = e () => (float[N,8,4] b) { b = Conv(x, w) }> }"""
    model = net(text, w=(8, 8, 1))
    for branch, name in zip(model.graph.node[0].attribute, "uv", strict=True):
        branch.g.initializer.add().CopyFrom(model.graph.initializer[0])
        branch.g.initializer[0].name = branch.g.node[0].input[1] = name
    del model.graph.initializer[:]
    job = Job(tmp_path, model).quantize(*FP16, data=False)
    assert len({node.input[1] for node in all_nodes(job.graph) if node.op_type == "Conv"}) == 1
    assert true_snr(job, flag=np.array(False)) > 50


def test_a_tied_table_is_stored_once(tmp_path):
    model = net(
        "(int64[N] x) => (float[N,256] y) { a = Gather(table, x) t = Transpose(table) y = MatMul(a, t) }",
        table=(256, 64),
    )
    onnx.save(model, tmp_path / "net.onnx")
    command("quantize", tmp_path / "net.onnx", "-o", tmp_path / "out.onnx", *FP16)
    assert (tmp_path / "out.onnx").stat().st_size < 0.52 * (tmp_path / "net.onnx").stat().st_size
    before, after = (session(tmp_path / name).run(None, {"x": np.arange(9)})[0] for name in ("net.onnx", "out.onnx"))
    assert snr(before, after) > 55
