"""Layers, initializers and terms against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from bitwright import Error, nn


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f")


class Formula(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def windows(x, kernel, stride, pads, dilation=(1, 1), fill=0):
    """[batch, channels, rows, columns, *kernel]."""
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=fill)
    extent = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, extent, axis=(2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


@pytest.mark.parametrize(
    ("options", "pads"),
    [
        ({"padding": "valid"}, (0, 0, 0, 0)),
        ({"padding": (1, 2), "groups": 2, "bias": False}, (1, 2, 1, 2)),
        ({"padding": (0, 1, 2, 3), "depthwise": True, "activation": "relu"}, (0, 1, 2, 3)),
        ({"padding": "same", "activation": "relu6"}, (1, 0, 1, 1)),
        ({"padding": "same", "stride": (2, 3)}, (0, 0, 1, 1)),
        ({"padding": "same", "stride": (2, 1), "dilation": (2, 3)}, (1, 1, 2, 2)),
    ],
)
def test_conv(options, pads):
    conv = nn.Conv(4, 4, (3, 2), bias_init=nn.init.gauss(), **options)
    x = 5 * normal(2, 4, 8, 7)
    groups = 4 if "depthwise" in options else options.get("groups", 1)
    patches = windows(x, (3, 2), options.get("stride", (1, 1)), pads, options.get("dilation", (1, 1)))
    parts = zip(np.split(patches, groups, 1), np.split(conv.weight.data, groups), strict=True)
    y = np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1)
    y += conv.bias.data[:, None, None] if conv.bias is not None else 0
    limits = {"relu": (0, np.inf), "relu6": (0, 6), None: (-np.inf, np.inf)}[options.get("activation")]

    assert_allclose(conv(x), y.clip(*limits), atol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "rows", "columns"),
    [
        (3, 2, 0, (0, 9), (0, 7)),
        (3, 2, (1, 0, 2, 1), (1, 7), (0, 6)),
        (4, 2, "same", (1, 9), (1, 7)),
        (1, 2, "same", (0, 8), (0, 6)),
    ],
)
def test_conv_transpose(kernel, stride, padding, rows, columns):
    conv = nn.ConvTranspose(2, 3, kernel, stride, padding, bias_init=nn.init.constant(1))
    x = normal(1, 2, 4, 3)
    y = np.ones((1, 3, 12, 12))
    for i, j in np.ndindex(4, 3):
        patch = np.einsum("nc,coij->noij", x[:, :, i, j], conv.weight.data)
        y[:, :, i * stride : i * stride + kernel, j * stride : j * stride + kernel] += patch

    assert_allclose(conv(x), y[:, :, slice(*rows), slice(*columns)], atol=1e-5)


def test_a_transposed_weight_is_initialized_by_output():
    weight = nn.ConvTranspose(4, 6, 3, groups=2, weight_init=nn.init.positive_unitball()).weight.data

    assert_allclose(weight.reshape(2, 2, 3, 9).sum((1, 3)), np.ones((2, 3)), rtol=1e-5)


@pytest.mark.parametrize("shape", [(5,), (2, 5), (2, 3, 5)])
def test_linear(shape):
    linear, x = nn.Linear(5, 4, bias_init=nn.init.gauss()), normal(*shape)

    assert_allclose(linear(x), x @ linear.weight.data.T + linear.bias.data, atol=1e-5)


@pytest.mark.parametrize("shape", [(6, 3), (4, 3, 5), (2, 3, 4, 5)])
def test_batch_norm_uses_the_batch_and_then_its_running_statistics(shape):
    norm, x = nn.BatchNorm(3, eps=0.01, momentum=0.25), 2 * normal(*shape) + 1
    norm.weight.data, norm.bias.data = [1, 2, 3], [-1, 0, 1]
    rows = np.moveaxis(x, 1, -1).reshape(-1, 3)

    def expected(mean, variance):
        return np.moveaxis((np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + 0.01) * [1, 2, 3] + [-1, 0, 1], -1, 1)

    assert_allclose(norm(x), expected(rows.mean(0), rows.var(0)), atol=1e-5)
    for _ in range(2):
        assert_allclose(norm.eval()(x), expected(0.25 * rows.mean(0), 0.75 + 0.25 * rows.var(0)), atol=1e-5)


def test_dropout_draws_anew_for_each_use_and_each_run():
    model, x = Formula(lambda x: (model.drop(x), model.drop(x))), np.ones(20000, "f")
    model.drop = nn.Dropout(0.25)
    nn.seed(3)
    outputs = [*model(x), *model(x)]

    assert_allclose(np.unique(outputs), [0, 4 / 3])
    for a, b in itertools.combinations(outputs, 2):
        assert ((a == 0) & (b == 0)).mean() == pytest.approx(0.25**2, abs=0.01)
    nn.seed(3)
    assert_array_equal(model(x), outputs[:2])
    assert_array_equal(model.eval()(x), [x, x])


def test_layers_without_parameters():
    x = 5 * normal(2, 3, 6, 5)

    assert_array_equal(nn.ReLU()(x), x.clip(0))
    assert_array_equal(nn.ReLU6()(x), x.clip(0, 6))
    assert_array_equal(nn.Flatten()(x), x.reshape(2, -1))
    assert_allclose(nn.Softmax(1)(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), atol=1e-6)
    assert_array_equal(nn.MaxPool(2)(x), windows(x, (2, 2), (2, 2), (0, 0, 0, 0)).max((4, 5)))
    assert_array_equal(nn.MaxPool(3, 2, "same")(x), windows(x, (3, 3), (2, 2), (0, 1, 1, 1), fill=-99).max((4, 5)))
    assert_allclose(nn.AvgPool(3, 1, 1)(x), windows(x, (3, 3), (1, 1), (1, 1, 1, 1)).mean((4, 5)), atol=1e-5)
    assert_allclose(nn.GlobalAvgPool()(x), x.mean((2, 3), keepdims=True), atol=1e-5)


@pytest.mark.parametrize(("fan", "n"), [("in", 400), ("out", 1200), ("average", 800)])
def test_initializers_scale_by_their_fan(fan, n):
    nn.seed(0)
    xavier, msra = nn.init.xavier(fan)((300, 100, 2, 2)), nn.init.msra(fan)((300, 100, 2, 2))

    assert_allclose([xavier.min(), xavier.max()], [-np.sqrt(3 / n), np.sqrt(3 / n)], rtol=1e-3)
    assert msra.std() == pytest.approx(np.sqrt(2 / n), rel=0.01)


def test_methods_of_terms():
    x = normal(2, 3, 4, 5)
    model = Formula(
        lambda x: (x.flatten(2), x.transpose(-1, 1), x.amax(1, True).squeeze(1), x.clamp(0), nn.cat([x, x], 1))
    )

    assert_equal(model(x), (x.reshape(2, 3, 20), x.swapaxes(-1, 1), x.max(1), x.clip(0), np.hstack([x, x])))


def test_other_initializers():
    nn.seed(0)
    uniform, gauss = nn.init.uniform(2, 5)((9999,)), nn.init.gauss(3, 2)((9999,))

    assert_allclose([uniform.min(), uniform.max(), gauss.mean(), gauss.std()], [2, 5, 3, 2], atol=0.06)
    for tent in ([0.25, 0.75, 0.75, 0.25], [0.5, 1, 0.5]):
        assert_allclose(nn.init.bilinear()((2, 1, len(tent), len(tent)))[1, 0], np.outer(tent, tent))
    assert_array_equal(nn.Linear(2, 2, weight_init=lambda shape: np.eye(*shape)).weight.data, np.eye(2))


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (1 - x) * 2 / (3 + x**2) - -abs(x) + 1 / (x * x + 0.5),
        lambda x: np.arange(4.0) * x + np.ones((3, 3)) @ x @ np.eye(4),
        lambda x: x[1, ::-1, 1:-1],
        lambda x: x[..., None, -1],
        lambda x: x[:, [2, 0], ::2],
        lambda x: x.reshape(x.shape[0], -1).T,
        lambda x: x.sum((0, 2)) + x.mean() + x.ndim,
        lambda x: (x > 0).astype("f") + (x <= 0.5).astype("f") * (x != x[0]).astype("f"),
        lambda x: (x * 9).astype(int) * 2 + 1,
        lambda x: sum(row for row in x),
        lambda x: x * (x > 0) + (1 - (x > 1)) + x * np.array([1, 0, 2, 1]),
        lambda x: (x * 9).astype(int) / 2 + (x * 9).astype(int) * 0.5 + x.astype(float) * 2,
        lambda x: ((x * 9).astype(np.int32) + np.arange(4) > 1.5) * x,
    ],
)
def test_a_term_behaves_like_an_array(formula):
    x = normal(2, 3, 4)

    assert_allclose(Formula(formula)(x), formula(x), atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [(lambda x: x[np.arange(2), [2, 0]], "one array of indices"), (lambda x: x[x > 0], "must be integers")],
)
def test_indices_that_would_not_mean_what_they_do_in_numpy_are_refused(formula, message):
    with pytest.raises(IndexError, match=message):
        Formula(formula)(normal(2, 3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Conv(4, 6, depthwise=True), "as many outputs as inputs"),
        (lambda: nn.Conv(4, 6, groups=4), "4 groups do not divide"),
        (lambda: nn.Conv(4, 6, stride=0), "Conv: the stride must be from 1"),
        (lambda: nn.Conv(4, 6, padding="full"), "one of 'valid', 'same', not 'full'"),
        (lambda: nn.Conv(4, 6, activation="gelu"), "one of 'relu', 'relu6'"),
        (lambda: nn.Conv(1, 1, (2, 3), weight_init=nn.init.bilinear()), "square kernel"),
        (lambda: nn.Linear(2, 2, weight_init=lambda _: [1]), r"gave the shape \[1\] when asked for \[2,2\]"),
        (lambda: nn.Dropout(1), "below 1"),
        (
            lambda: nn.Sequential(nn.ReLU(), nn.Conv(3, 4))(normal(1, 8, 8, 3)),
            r"^Conv '1': it takes 3 channels.* has 8$",
        ),
        (lambda: nn.Conv(3, 4)(normal(3, 8, 8)), r"takes \[batch,channels,height,width\]"),
        (lambda: nn.Conv(3, 4, 5)(normal(1, 3, 4, 8)), "does not fit"),
        (lambda: nn.Conv(3, 4)(np.ones((1, 3, 4, 4), np.uint8)), "uint8; convert it to float32"),
        (lambda: nn.Linear(3, 4)(normal(2, 5)), "takes 3 features"),
        (lambda: nn.Linear(3, 4)("text"), "array of real numbers"),
        (lambda: nn.BatchNorm(3)(normal(1, 3)), "more than one value per channel"),
        (lambda: Formula(lambda x: x if x.sum() > 0 else -x)(normal(2)), "`if` cannot test it"),
        (lambda: Formula(lambda x: None)(normal(2)), "must return"),
        (lambda: Formula(lambda x: nn.op("Frobnicate", x))(normal(2)), "Frobnicate"),
        (lambda: Formula(lambda x: nn.Linear(2, 2)(x))(normal(2)), "a parameter that Formula does not own"),
        (lambda: nn.op("Relu", normal(2)), "only inside forward"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(Error, match=message):
        make()
