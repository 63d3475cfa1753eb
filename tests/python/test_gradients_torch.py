"""The gradients of whole models, exported to ONNX and extracted, against PyTorch's."""

import copy

import numpy as np
import pytest

from bitwright import nn

torch = pytest.importorskip("torch")
layers = torch.nn
pytestmark = pytest.mark.filterwarnings("error::bitwright.nn.GradientWarning")


def normed_conv(inputs, outputs, kernel, stride=1, groups=1):
    conv = layers.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, layers.BatchNorm2d(outputs)]


class Residual(layers.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class SqueezeExcite(layers.Sequential):
    def __init__(self, channels):
        squeeze = [layers.AdaptiveAvgPool2d(1), layers.Conv2d(channels, 4, 1), layers.ReLU()]
        super().__init__(*squeeze, layers.Conv2d(4, channels, 1), layers.Hardsigmoid())

    def forward(self, x):
        return x * super().forward(x)


def residual_net():
    return layers.Sequential(
        *normed_conv(3, 8, 5, 2), layers.ReLU(), layers.MaxPool2d(3, 2, 1),
        Residual(*normed_conv(8, 8, 3), layers.ReLU(), *normed_conv(8, 8, 3)), layers.ReLU(),
        layers.AvgPool2d(3, 1, 1), *normed_conv(8, 12, 3, 2), layers.ReLU(),
        layers.AdaptiveAvgPool2d(1), layers.Flatten(), layers.Linear(12, 5),
    )  # fmt: skip


def mobile_net():
    return layers.Sequential(
        *normed_conv(3, 8, 3, 2), layers.Hardswish(),
        Residual(
            *normed_conv(8, 16, 1), layers.ReLU6(), *normed_conv(16, 16, 5, groups=16), layers.Hardswish(),
            SqueezeExcite(16), *normed_conv(16, 8, 1),
        ),
        *normed_conv(8, 8, 3, 2, groups=8), layers.SiLU(),
        layers.AdaptiveAvgPool2d(1), layers.Flatten(), layers.Linear(8, 5),
    )  # fmt: skip


def decoder():
    return layers.Sequential(
        layers.Conv2d(3, 8, 3, 2, 1, padding_mode="reflect"), layers.GroupNorm(2, 8), layers.PReLU(8),
        layers.Upsample(scale_factor=1.5, mode="bilinear"), layers.ConvTranspose2d(8, 8, 3, 2, 1, 1), layers.ELU(),
        layers.PixelShuffle(2), layers.Upsample(scale_factor=2), layers.Conv2d(2, 3, 3), layers.Tanh(),
    )  # fmt: skip


class Attention(layers.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = layers.Linear(width, 3 * width)
        self.out = layers.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        heads = layers.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(heads.transpose(1, 2).flatten(2))


def transformer(width=16):
    def block():
        attention = Residual(layers.LayerNorm(width), Attention(width))
        widen = [layers.LayerNorm(width), layers.Linear(width, 24), layers.GELU()]
        return [attention, Residual(*widen, layers.Linear(24, width))]

    head = [layers.LayerNorm(width), layers.Linear(width, 11)]
    return layers.Sequential(layers.Embedding(11, width), *block(), *block(), *head)


def randomised(net):
    """So that no gain is 1, no offset 0, and no two tensors are equal."""
    with torch.no_grad():
        for tensor in net.state_dict().values():
            if tensor.is_floating_point() and tensor.ndim == 1:
                tensor += 0.4 * torch.rand_like(tensor) - 0.2
    return net


def export(net, batch, path, opset, open_batch):
    """Without the exporter's optimiser, which would fold the batch norms and rename the weights."""
    shapes = ({0: torch.export.Dim("batch")},) if open_batch else None
    torch.onnx.export(net.eval(), (batch,), path, opset_version=opset, dynamic_shapes=shapes, optimize=False)
    return path


@pytest.mark.parametrize(
    ("make", "opset", "open_batch"),
    [
        (residual_net, 18, False),
        (mobile_net, 18, True),
        (decoder, 21, False),
        (transformer, 18, True),
        (transformer, 23, False),
    ],
)
def test_every_gradient_is_pytorchs(make, opset, open_batch, tmp_path):
    pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    net = randomised(make())
    batch = torch.randint(11, (4, 7)) if make is transformer else torch.randn(4, 3, 20, 20)
    target = torch.randn_like(net.eval()(batch))
    module = nn.extract(export(net, batch, tmp_path / "net.onnx", opset, open_batch))
    found = dict(module.named_parameters())
    assert sorted(found) == sorted(dict(net.named_parameters()))

    for training in (False, True):
        exact = copy.deepcopy(net).double().train(training)
        expected = (exact(batch.double() if batch.is_floating_point() else batch) - target).square().mean()
        expected.backward()
        module.train(training).zero_grad()
        loss = nn.Trainer(module, lambda y, t: ((y - t) ** 2).mean()).backward(batch.numpy(), target.numpy())

        assert loss == pytest.approx(expected.item(), rel=1e-5)
        # Some gradients are zero but for rounding, so each error is set against the largest gradient of all.
        largest = max(parameter.grad.abs().max().item() for parameter in exact.parameters())
        for name, parameter in exact.named_parameters():
            np.testing.assert_allclose(found[name].grad, parameter.grad, rtol=1e-4, atol=2e-6 * largest, err_msg=name)
