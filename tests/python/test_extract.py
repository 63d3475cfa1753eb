"""Model files as trainable modules."""

import mxnet_files
import numpy as np
import pytest
from nets import net, normal, session
from test_bodies import branches, loop
from tflite_models import Net
from trainable_models import norm, on_runtime, onnx_net, saved

import bitwright
from bitwright import nn

SUFFIXES = [".onnx", ".tflite", ".circle"]


def gradients(model, *batch):
    model.zero_grad()
    nn.Trainer(model, nn.mse).backward(*batch)
    return {name: parameter.grad.copy() for name, parameter in model.named_parameters()}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_batch_gives_what_the_runtime_gives_sample_by_sample(tmp_path, suffix):
    path, samples = saved(tmp_path, suffix)
    np.testing.assert_allclose(nn.extract(path).eval()(samples), on_runtime(path, samples), atol=1e-4)


def test_parameters_keep_the_names_and_layouts_of_the_file(tmp_path):
    model = nn.extract(onnx_net())
    assert dict(model.named_parameters()).keys() == {"w1", "bn.gain", "bn.bias", "w2", "b2", "w3", "b3", "w4", "b4"}
    assert dict(model.named_buffers()).keys() == {"bn.mean", "bn.var"}
    assert model.w2.shape == (16, 4, 3, 3)
    lite = nn.extract(saved(tmp_path, ".tflite")[0])
    assert [name for name, _ in lite.named_parameters()] == ["w1", "b1", "w2", "b2", "w3", "b3", "w4", "b4"]
    assert lite.w2.shape == (1, 3, 3, 16)


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_gradients_match_finite_differences(tmp_path, suffix):
    path, samples = saved(tmp_path, suffix)
    model, samples = nn.extract(path).eval(), samples[:4]
    target = model(samples) + normal(4, 10)
    found = gradients(model, samples, target)
    for name, parameter in model.named_parameters():
        length = np.linalg.norm(found[name])
        start, losses = parameter.data.copy(), []
        for sign in (1, -1):
            parameter.data = start + sign * 2e-3 * found[name] / length
            losses.append(nn.mse(model(samples), target))
        parameter.data = start
        assert (losses[0] - losses[1]) / 4e-3 == pytest.approx(length, rel=0.03), name


def test_a_batch_norm_trains_with_its_own_momentum():
    samples = normal(8, 4, 8, 8)
    before = nn.extract(onnx_net(), outputs="a")(samples)
    model = nn.extract(onnx_net(), outputs="b")
    start = model.state_dict()
    after = model(samples)
    np.testing.assert_allclose(after.mean((0, 2, 3)), start["bn.bias"], atol=1e-4)
    for name, seen in {"bn.mean": before.mean((0, 2, 3)), "bn.var": before.var((0, 2, 3))}.items():
        np.testing.assert_allclose(model.state_dict()[name], 0.75 * start[name] + 0.25 * seen, atol=1e-5)

    frozen = nn.extract(onnx_net(), outputs="b", freeze_statistics=True)
    np.testing.assert_allclose(frozen(samples), frozen.eval()(samples), atol=1e-5)
    np.testing.assert_array_equal(frozen.state_dict()["bn.mean"], start["bn.mean"])


def test_dropout_keeps_its_rate_and_stops_in_evaluation():
    model = nn.extract(onnx_net(), "k", "features")
    ones = np.ones((200, 32), "f")
    assert (model(ones) == 0).mean() == pytest.approx(0.25, abs=0.02)
    np.testing.assert_array_equal(model.eval()(ones), ones)


def test_a_model_that_was_exported_in_training_mode_evaluates():
    text = """(float[N,4] x) => (float[N,4] y) {
        a, m, v = BatchNormalization<training_mode=1>(x, "n.gain", "n.bias", "n.mean", "n.var")
        y, mask = Dropout(a, rate, on)
    }"""
    parts, x = norm("n", 4), normal(3, 4)
    wanted = (x - parts["n.mean"]) / np.sqrt(parts["n.var"] + 1e-5) * parts["n.gain"] + parts["n.bias"]
    np.testing.assert_allclose(nn.extract(net(text, rate=0.5, on=np.True_, **parts)).eval()(x), wanted, atol=1e-5)


def test_an_mxnet_checkpoint_keeps_its_dropout_and_momentum(tmp_path):
    own = mxnet_files.Net()
    statistics = [own.param(name, 64, low=0.5) for name in ("gamma", "beta", "moving_mean", "moving_var")]
    own.add("BatchNorm", "bn", "data", *statistics, momentum=0.5, fix_gamma=False)
    own.add("Dropout", "drop", "bn", p=0.1)
    model, x = nn.extract(own.save(tmp_path)), normal(100, 64)
    assert (model(x) == 0).mean() == pytest.approx(0.1, abs=0.02)
    np.testing.assert_allclose(model.moving_mean.data, (own.params["moving_mean"] + x.mean(0)) / 2, atol=1e-5)


def test_only_what_training_would_have_shaped_is_a_parameter():
    text = """(float[N,4] x) => (float[N,4] y) {
        a = Sub(x, centre)
        turned = Transpose(w)
        b = MatMul(a, turned)
        c = Add(b, bias)
        d = Mul(c, gain)
        placed = Add(d, positions)
        e = Add(placed, mask)
        twin = Identity(bias)
        f = Gemm(e, w, twin)
        y = Mul(f, anchors)
    }"""
    fixed = {"centre": (4,), "mask": np.float32([0, 0, 0, -1e4]), "anchors": (4,)}
    model = nn.extract(net(text, w=(4, 4), bias=(4,), gain=(4,), positions=(2, 4), **fixed))
    assert [name for name, _ in model.named_parameters()] == ["w", "bias", "gain", "positions", "twin"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_two_sides_of_a_cut_make_the_whole(tmp_path, suffix):
    path, samples = saved(tmp_path, suffix)
    body, head = nn.extract(path, outputs="features"), nn.extract(path, inputs="features")
    assert [name for name, _ in head.named_parameters()] == ["w4", "b4"]
    np.testing.assert_allclose(nn.Sequential(body, head).eval()(samples), on_runtime(path, samples), atol=1e-4)


def test_a_graph_that_would_mix_its_samples_accumulates_their_gradients():
    text = """(float[1,6] x) => (float[1,3] y) {
        a = MatMul(x, w)
        centre = ReduceMean(a)
        y = Sub(a, centre)
    }"""
    model, x, target = nn.extract(net(text, w=(6, 3))), normal(5, 6), normal(5, 3)
    np.testing.assert_allclose(model(x).mean(1), 0, atol=1e-6)
    each = [gradients(model, x[i : i + 1], target[i : i + 1])["w"] for i in range(5)]
    np.testing.assert_allclose(gradients(model, x, target)["w"], np.mean(each, 0), atol=1e-5)


@pytest.mark.parametrize(("proto", "more"), [(branches(), {"flag": np.array(False)}), (loop(), {})])
def test_branches_and_loops_still_run(tmp_path, proto, more):
    (tmp_path / "net.onnx").write_bytes(proto.SerializeToString())
    x = normal(3, 128)
    wanted = session(tmp_path / "net.onnx").run(None, {"x": x, **more})[0]
    np.testing.assert_allclose(nn.extract(proto)(x, *more.values()), wanted, atol=1e-5)


def test_a_branch_that_is_not_taken_need_not_suit_the_input():
    text = """(float[N,M] x, bool wide) => (float[N,2] y) {
        a = If<then_branch=yes () => (float[N,2] b) { b = MatMul(x, many) },
               else_branch=no () => (float[N,2] c) { c = MatMul(x, few) }>(wide)
        y = MatMul(a, w)
    }"""
    model, x = nn.extract(net(text, many=(6, 2), few=np.eye(3, 2, dtype="f"), w=(2, 2))), normal(4, 3)
    np.testing.assert_allclose(model(x, np.False_), x[:, :2] @ model.w.data, atol=1e-6)
    assert gradients(model, (x, np.False_), normal(4, 2))["w"].any()


def test_a_layer_after_a_while_loop_trains(tmp_path):
    own = Net()
    condition, body = own.subgraph(), own.subgraph()
    count, _ = condition.input([], "int32"), condition.input([1, 4])
    condition.returns([condition.op("LESS", [count, 3], [], "bool")])
    count, state = body.input([], "int32"), body.input([1, 4])
    body.returns([body.op("ADD", [count, 1], [], "int32"), body.op("ADD", [state, state], [1, 4])])
    ends = [own.tensor([], "int32"), own.tensor([1, 4])]
    own.node("WHILE", [0, own.input([1, 4])], ends, cond_subgraph_index=1, body_subgraph_index=2)
    y = own.op("FULLY_CONNECTED", [ends[1], own.weights(2, 4, name="w"), None], [1, 2])
    model, x = nn.extract(own.save(tmp_path / "loop.tflite", [y])), normal(5, 4)
    wanted = 8 * x @ model.w.data.T
    np.testing.assert_allclose(gradients(model, x, np.zeros((5, 2)))["w"], 2 * wanted.T @ (8 * x) / 5, rtol=1e-4)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(bitwright.Error, match="no tensor named 'feature'; did you mean 'features'"):
        nn.extract(onnx_net(), inputs="feature")
    with pytest.raises(bitwright.Error, match="the outputs also need 'x'"):
        nn.extract(onnx_net(), inputs="d")
    with pytest.raises(bitwright.Error, match=r"'x' has the shape \[1,4,8,8\], which \[2,3,8,8\] does not fit"):
        nn.extract(onnx_net())(normal(2, 3, 8, 8))
    bitwright.quantize(onnx_net(), quiet=True).save(tmp_path / "int8.onnx")
    with pytest.raises(bitwright.Error, match="already quantized"):
        nn.extract(tmp_path / "int8.onnx")
