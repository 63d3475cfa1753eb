"""Quantization-aware training of modules: what is rounded, to which steps, and with which gradients."""

import numpy as np
import pytest
from nets import net, normal
from trainable_models import onnx_net

import bitwright
from bitwright import nn

ANY_CPU = "onnxruntime-vnni"  # Its weights have all 8 bits.


def rounded(x, low, high, bits):
    scale = (high - low) / (2**bits - 1)
    zero = np.round(-low / scale)
    return scale * (np.clip(np.round(x / scale) + zero, 0, 2**bits - 1) - zero)


def rounded_weights(weight, bits):
    scale = abs(weight).max((1, 2, 3), keepdims=True) / (2 ** (bits - 1) - 1)
    return scale * np.round(weight / scale)


def ranges(model):
    return [value for name, value in model.state_dict().items() if name.endswith(".range")]


def passing(**options):
    """Rounds its input, and then its output."""
    return nn.quantized_conv_from(np.ones((1, 1, 1, 1), "f"), **options)


def image(*values):
    return np.float32(values).reshape(1, 1, 1, -1)


@pytest.mark.parametrize(("weight_bits", "activation_bits"), [(8, 8), (4, 6), (2, 3), (7, 2)])
def test_a_training_step_computes_the_formulas(weight_bits, activation_bits):
    weight, bias, x = normal(6, 5, 1, 1), normal(6), normal(4, 5, 7, 7, seed=2)
    options = {"weight_bits": weight_bits, "activation_bits": activation_bits, "target": ANY_CPU}
    model = nn.quantized_conv_from(weight, bias, activation="relu", **options)
    inputs = rounded(x, x.min(), x.max(), activation_bits)
    y = np.einsum("oi,nihw->nohw", rounded_weights(weight, weight_bits)[..., 0, 0], inputs) + bias[:, None, None]
    assert np.isclose(model(x), rounded(y.clip(0), 0, y.max(), activation_bits), atol=1e-4).mean() > 0.998


def test_the_gradient_goes_straight_through_and_not_through_the_scale():
    weight, x = normal(3, 5, 1, 1), normal(4, 5, 2, 2, seed=2)
    model = nn.quantized_conv_from(weight, weight_bits=3)
    nn.Trainer(model, lambda y: y.sum()).backward(x)
    wanted = rounded(x, x.min(), x.max(), 8).sum((0, 2, 3))
    np.testing.assert_allclose(model.model.weight.grad[..., 0, 0], np.tile(wanted, (3, 1)), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"ranges": "maximum"}, [-4, 6]),
        ({"momentum": 0.25}, [-3.25, 3]),
        ({}, [-3.97, 2.04]),
    ],
)
def test_ranges_follow_both_ends_and_rest_in_evaluation(options, wanted):
    model = passing(**options)
    model(image(-4, 2))
    model(image(-1, 6))
    model.eval()(image(-50, 50))
    np.testing.assert_allclose(ranges(model)[0], wanted, atol=1e-5)


def test_values_that_share_a_scale_get_the_range_of_them_all():
    text = """(float[N,8,1,4] x) => (float[N,8,1,4] y) {
        a = Conv(x, up)
        b = Conv(x, down)
        c = Concat<axis=1>(a, b)
        y = Conv(c, w)
    }"""
    one = np.eye(8, dtype="f")[..., None, None]
    model = nn.quantized(nn.extract(net(text, up=3 * one, down=-2 * one, w=(8, 16, 1, 1))))
    model(np.ones((1, 8, 1, 4), "f"))
    np.testing.assert_allclose(ranges(model)[:2], [[0, 1], [-2, 3]], atol=1e-5)
    assert len(ranges(model)) == 3


@pytest.mark.parametrize("tracking", ["moving-average", "maximum", "learned"])
def test_zeros_stay_zeros(tmp_path, tracking):
    model = nn.quantized_conv(2, 2, weight_init=nn.init.constant(0), ranges=tracking)
    zeros = np.zeros((1, 2, 3, 3), "f")
    nn.Trainer(model, nn.mse, nn.SGD(model.parameters())).step(zeros, zeros)
    nn.export(model, tmp_path / "zeros.onnx")
    assert not model.eval()(zeros).any()
    assert not bitwright.run(tmp_path / "zeros.onnx", zeros, quiet=True)["output"].any()


def test_learned_steps_alone_lower_the_error():
    x = np.random.default_rng(0).laplace(size=(8, 16, 6, 6)).astype("f")
    conv = nn.Conv(16, 8, 3)
    wanted, errors = conv(x), {}
    for tracking in ("maximum", "learned"):
        model = nn.quantized(conv.requires_grad_(False), weight_bits=3, activation_bits=3, ranges=tracking)
        errors[tracking] = nn.mse(model(x), wanted)
    trainer = nn.Trainer(model, nn.mse, nn.Adam(model.parameters(), 0.003))
    for _ in range(40):
        trainer.step(x, wanted)
    assert nn.mse(model.eval()(x), wanted) < 0.9 * errors["learned"] < 0.9 * errors["maximum"]


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        ("b = LeakyRelu<alpha=0.5>(a)", ""),
        ("b = Clip(a, low, high)", ""),
        ("b = Relu(a)", ", float[N,8,4,4] a"),
        ("r = Relu(a)\n b = Sub(r, a)", ""),
    ],
)
def test_fusing_changes_nothing_but_the_rounding(tail, outputs):
    text = f"(float[N,8,4,4] x) => (float[N,8,4,4] y{outputs}) {{ a = Conv(x, w)\n {tail}\n y = Conv(b, v) }}"
    model, x = nn.extract(net(text, w=(8, 8, 1, 1), v=(8, 8, 1, 1), low=-0.5, high=1.5)), normal(4, 8, 4, 4)
    np.testing.assert_allclose(nn.quantized(model)(x), model(x), atol=0.1)


def test_a_convolution_keeps_its_own_activation_ahead_of_a_batch_norm():
    model, x = nn.Sequential(nn.Conv(8, 8, activation="relu"), nn.BatchNorm(8)), normal(4, 8, 4, 4)
    assert model(x).min() < -0.5
    np.testing.assert_allclose(nn.quantized(model)(x), model(x), atol=0.15)


def test_a_direct_convolution_takes_all_its_options():
    model = nn.quantized_conv(4, 6, 3, stride=2, groups=2, bias=False, weight_init=nn.init.constant(0.5), weight_bits=4)
    assert [name for name, _ in model.named_parameters()] == ["model.weight"]
    np.testing.assert_allclose(model(np.ones((1, 4, 5, 5), "f")), np.full((1, 6, 2, 2), 9), rtol=1e-5)
    depthwise = nn.quantized_conv_from(np.ones((3, 1, 2, 2)), np.arange(3), depthwise=True)
    np.testing.assert_allclose(depthwise(np.ones((1, 3, 2, 2), "f")).ravel(), [4, 5, 6], atol=0.03)


def test_an_excluded_layer_stays_float():
    x = normal(4, 4, 8, 8)
    model = nn.quantized(nn.extract(onnx_net(), outputs="d"), activation_bits=2, exclude="grouped")
    assert len(np.unique(model(x))) > 1000
    assert len(np.unique(nn.quantized(nn.extract(onnx_net(), outputs="d"), activation_bits=2)(x))) <= 4


def test_ranges_and_steps_are_cloned_saved_and_loaded(tmp_path):
    def fresh():
        return nn.quantized(nn.extract(onnx_net()), activation_bits=4, ranges="learned")

    model, x = fresh(), normal(8, 4, 8, 8)
    nn.Trainer(model, nn.mse, nn.Adam(model.parameters(), 0.01)).step(x, normal(8, 10))
    wanted = model.eval()(x)
    model.save(tmp_path / "state")
    twin, loaded = model.clone(), fresh().eval()
    loaded.load(tmp_path / "state")
    model.train()(5 * x)
    np.testing.assert_array_equal(twin(x), wanted)
    np.testing.assert_array_equal(loaded(x), wanted)


def test_nodes_that_differ_between_the_modes_are_not_confused():
    class Noisy(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv(8, 8), nn.Conv(8, 8)

        def forward(self, x):
            y = self.first(x)
            return self.second(y + self.first(y + 1 if self.training else y))

    x = normal(1, 8, 2, 2)
    with pytest.raises(bitwright.Error, match="2 nodes named '/Add' here, and 1 when it was quantized"):
        nn.quantized(Noisy(), x)(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_bits": 1}, "weight_bits must be"),
        ({"activation_bits": 9}, "activation_bits must be"),
        ({"weight_bits": "4"}, "weight_bits cannot be '4'"),
        ({"ranges": "median"}, "ranges must be moving-average, maximum or learned"),
        ({"bits": 4}, "there is no option 'bits'"),
        ({"target": "litert"}, "the target litert is for tflite"),
        ({"exclude": "*"}, "no layer that the target onnxruntime can quantize"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(bitwright.Error, match=message):
        nn.quantized(nn.Conv(2, 2), **options)


def test_other_mistakes_are_named():
    with pytest.raises(bitwright.Error, match="give an example of each"):
        nn.quantized(nn.Linear(2, 2))
    with pytest.raises(bitwright.Error, match="'0' is quantized already"):
        nn.quantized(nn.Sequential(passing()))
    with pytest.raises(bitwright.Error, match="ranges of the activations are not known yet"):
        passing().eval()(image(1))
