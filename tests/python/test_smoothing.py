"""Dense layers that read floats: smoothing, the choice of form, and shared matrices, judged by ONNX Runtime."""

import numpy as np
import pytest
from nets import Job, command, net, normal, outputs, snr

WIDTH = 64
TOKENS = f"float[N,16,{WIDTH}]"
UNSEEN = normal(8, 16, WIDTH, seed=99)
GAIN = np.where(np.arange(WIDTH) % 32 == 3, 60, 1).astype("f")
UNSMOOTHED = ["--ranges", "minmax"]
NORMS = {
    "op": "n = LayerNormalization(x, gain, shift)",
    "spelled out": """m = ReduceMean<axes=[-1]>(x)  c = Sub(x, m)  q = Mul(c, c)  v = ReduceMean<axes=[-1]>(q)
        s = Sqrt(v)  u = Div(c, s)  g = Mul(gain, u)  n = Add(g, shift)""",
}


def weights(columns=WIDTH, seed=5):
    """Rows that meet an outlier are that much smaller, so that all channels matter alike."""
    return normal(WIDTH, columns, seed=seed) / GAIN[:, None] / 8


def block(body, norm="op", result=TOKENS, **constants):
    constants = {"gain": GAIN, "shift": GAIN * 2, "w": weights(), **constants}
    return net(f"({TOKENS} x) => ({result} y) {{ {NORMS[norm]} {body} }}", **constants)


def unseen_snr(job, *options, samples=UNSEEN, data=True):
    job.quantize(*options, data=data)
    return snr(outputs(job.model, samples), outputs(job.out, samples))


def products(job):
    return [node for node in job.report["nodes"] if node["op"] == "Mul"]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("effort", ["fast", "default"])
def test_outlier_channels_are_folded_into_the_norm(tmp_path, norm, effort):
    job = Job(tmp_path, block("[dense] a = MatMul(n, w)  y = Add(a, b)", norm, b=(WIDTH,)))
    plain = unseen_snr(job, *UNSMOOTHED)
    count = len(job.report["nodes"])
    assert unseen_snr(job, "--effort", effort) > max(plain + 20, 40)
    assert len(job.report["nodes"]) == count
    assert job.nodes["dense"]["precision"] == "int8"


def test_a_norm_that_also_feeds_a_residual_keeps_its_gain(tmp_path):
    job = Job(tmp_path, block("a = MatMul(n, w)  r = Div(n, big)  y = Add(a, r)", big=GAIN.copy(), shift=GAIN * 0))
    assert unseen_snr(job) > 38
    assert len(products(job)) == 1


def test_a_gemm_behind_reshapes_takes_the_shift_in_its_bias(tmp_path):
    body = "f = Reshape(n, flat)  a = Gemm<transB=1>(f, w)  y = Reshape(a, back)"
    job = Job(tmp_path, block(body, w=weights().T.copy(), flat=[-1, WIDTH], back=[-1, 16, WIDTH]))
    assert unseen_snr(job) > 40
    assert not products(job)


def test_a_gated_unit_is_smoothed_through_the_layer_before_it(tmp_path):
    model = net(
        f"""({TOKENS} x) => ({TOKENS} y) {{
            g = MatMul(x, gate)  s = Sigmoid(g)  u = MatMul(x, up)  h = Mul(s, u)  y = MatMul(h, down)
        }}""",
        gate=(WIDTH, WIDTH),
        up=normal(WIDTH, WIDTH, seed=3) * GAIN / 8,
        down=weights(),
    )
    job = Job(tmp_path, model)
    assert unseen_snr(job) > unseen_snr(job, *UNSMOOTHED) + 12
    assert len(products(job.quantize())) == 1


def test_weights_behind_a_transpose_and_a_cast_are_found(tmp_path):
    job = Job(
        tmp_path, block("t = Transpose(w)  f = Cast<to=1>(t)  [dense] y = MatMul(n, f)", w=weights().T.astype("d"))
    )
    assert unseen_snr(job) > 40
    assert job.nodes["dense"]["precision"] == "int8"


def test_saved_statistics_smooth_as_the_samples_do(tmp_path):
    job = Job(tmp_path, block("y = MatMul(n, w)"))
    command("calibrate", job.model, "--data", job.data, "-o", tmp_path / "saved")
    assert unseen_snr(job, "--stats", tmp_path / "saved", data=False) > 40


def test_few_rows_are_not_mistaken_for_unequal_channels(tmp_path):
    job = Job(tmp_path, net("(float[N,128] x) => (float[N,128] y) { y = MatMul(x, w) }", w=(128, 128)))
    unseen = normal(64, 128, seed=99)
    assert unseen_snr(job, samples=unseen) > unseen_snr(job, *UNSMOOTHED, samples=unseen) - 1


def chain_with_a_huge_token():
    """The first token is 300 times the others in every channel, but only where the last layer reads it."""
    layers = " ".join(f"[inner{i}] h{i + 1} = MatMul(t{i}, w{i})  t{i + 1} = Tanh(h{i + 1})" for i in range(7))
    last = "b = Mul(t7, boost)  [hit] o = MatMul(b, w)  y = Div(o, boost)"
    text = f"({TOKENS} x) => ({TOKENS} y) {{ t0 = Tanh(x) {layers} {last} }}"
    boost = np.where(np.arange(16) == 0, 300, 1).astype("f")[:, None]
    return net(text, boost=boost, w=(WIDTH, WIDTH), **{f"w{i}": (WIDTH, WIDTH) for i in range(7)})


def test_only_the_layer_with_a_huge_token_takes_the_slower_form(tmp_path):
    job = Job(tmp_path, chain_with_a_huge_token())
    assert unseen_snr(job) > 28
    assert job.nodes["hit"]["precision"] == "w8"
    assert "dB" in job.nodes["hit"]["reason"]
    assert {job.nodes[f"inner{i}"]["precision"] for i in range(7)} == {"int8"}


def test_a_huge_token_is_found_among_more_layers_than_are_weighed_one_by_one(tmp_path):
    depth = 520
    layers = " ".join(f"h{i} = MatMul(t{i}, w{i})  t{i + 1} = Sum(h{i}, x)" for i in range(depth))
    last = f"b = Mul(t{depth}, boost)  [hit] o = MatMul(b, w)  y = Div(o, boost)"
    inner = {f"w{i}": normal(16, 16, seed=i) / 16 for i in range(depth)}
    boost = np.float32([[300], [1], [1], [1]])
    text = f"(float[N,4,16] x) => (float[N,4,16] y) {{ t0 = Neg(x) {layers} {last} }}"
    job = Job(tmp_path, net(text, boost=boost, w=(16, 16), **inner), normal(8, 4, 16)).quantize("--samples", 2)
    assert [name for name, node in job.nodes.items() if node["precision"] == "w8"] == ["hit"]


def test_a_precision_that_the_user_names_for_a_layer_stays(tmp_path):
    job = Job(tmp_path, chain_with_a_huge_token()).quantize("--layer", "hit=int8", "--keep-failed")
    assert job.nodes["hit"]["precision"] == "int8"


def test_attention_and_its_mask_stay_float(tmp_path):
    model = net(
        f"""({TOKENS} x) => ({TOKENS} y) {{
            q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)  t = Transpose<perm=[0,2,1]>(k)
            [scores] s = MatMul(q, t)  d = Div(s, eight)  [masked] m = Add(d, mask)  [softmax] p = Softmax(m)
            [mix] c = MatMul(p, v)  o = MatMul(c, wo)  [residual] r = Add(o, x)  y = MatMul(r, w)
        }}""",
        eight=8.0,
        mask=np.triu(np.full((16, 16), np.finfo("f").min), 1),
        **dict.fromkeys(["wq", "wk", "wv", "wo", "w"], (WIDTH, WIDTH)),
    )
    job = Job(tmp_path, model)
    assert unseen_snr(job) > 32
    assert {job.nodes[name]["precision"] for name in ["scores", "masked", "softmax", "mix", "residual"]} == {"float"}


@pytest.mark.parametrize("precision", ["int8", "dynamic", "w8", "w4"])
@pytest.mark.parametrize("head", ["t = Transpose(table)  y = MatMul(n, t)", "y = MatMul(n, copy)"])
def test_a_tied_table_is_stored_once(tmp_path, precision, head):
    table = normal(2000, WIDTH, seed=7) / GAIN
    text = f"""(float[N,16] x) => (float[N,16,2000] y) {{
        i = Cast<to=7>(x)  e = Gather(table, i)  h = MatMul(e, w)  n = LayerNormalization(h, gain, shift)  {head}
    }}"""
    copy = {"copy": table.T.copy()} if "copy" in head else {}
    ids = np.random.default_rng(0).integers(2000, size=(40, 16)).astype("f")
    job = Job(tmp_path, net(text, table=table, w=(WIDTH, WIDTH), gain=GAIN, shift=GAIN / 4, **copy), ids[:32])
    assert unseen_snr(job, "--precision", precision, samples=ids[32:]) > (18 if precision == "w4" else 28)
    assert job.out.stat().st_size < 0.36 * table.nbytes


@pytest.mark.parametrize("reached", ["both", "one"])
def test_a_weight_that_two_branches_read_is_stored_once(tmp_path, reached):
    wide = f"float[N,16,{16 * WIDTH}]"
    body = f"""all = ReduceSum<keepdims=0>(x)  which = Greater(all, limit)
        y = If(which) <
            then_branch = first () => ({wide} a) {{ [taken] a = MatMul(n, w) }},
            else_branch = second () => ({wide} b) {{ half = Mul(n, factor)  [other] b = MatMul(half, w) }}
        >"""
    limit = 0.0 if reached == "both" else -1e6
    job = Job(tmp_path, block(body, result=wide, w=weights(16 * WIDTH), limit=limit, factor=0.5, shift=GAIN * 0))
    assert unseen_snr(job) > 35
    assert job.nodes["other"]["precision"] != "float"
    assert job.out.stat().st_size < 0.34 * weights(16 * WIDTH).nbytes


@pytest.mark.parametrize("width", [64, 100])
def test_w4_gains_from_data_also_with_a_short_last_block(tmp_path, width):
    mixing = normal(8, width, seed=4)
    samples = normal(72, 16, 8) @ mixing + normal(72, 16, width, seed=2) / 4
    job = Job(
        tmp_path, net(f"(float[N,16,{width}] x) => ({TOKENS} y) {{ y = MatMul(x, w) }}", w=(width, WIDTH)), samples[:64]
    )
    without = unseen_snr(job, "--precision", "w4", samples=samples[64:], data=False)
    assert without > 20
    assert unseen_snr(job, "--precision", "w4", samples=samples[64:]) > without + 8
