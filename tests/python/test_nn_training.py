"""Losses, gradients and optimizers, against formulas in NumPy and against PyTorch."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from bitwright import Error, nn

RANDOM = np.random.default_rng(0)
LOGITS, TEACHER = RANDOM.normal(size=(2, 5, 4))
LABELS = np.array([0, 3, 1, 1, 2])
ONE_HOT = np.eye(4)[LABELS]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def kl(p, q):
    return p * np.log(p / q)


class Offset(nn.Module):
    def __init__(self, values):
        super().__init__()
        self.offset = nn.Parameter(values)

    def forward(self, x):
        return x + self.offset


LOSSES = {
    "labels": (nn.cross_entropy, LOGITS, [LABELS.astype(np.uint8)], lambda y: -ONE_HOT * np.log(softmax(y))),
    "soft": (nn.cross_entropy, LOGITS, [softmax(TEACHER)], lambda y: -softmax(TEACHER) * np.log(softmax(y))),
    "log": (nn.log_loss, softmax(LOGITS), [LABELS], lambda y: -ONE_HOT * np.log(y)),
    "kl": (nn.kl_divergence, softmax(LOGITS), [softmax(TEACHER)], lambda y: kl(y, softmax(TEACHER))),
    "mse": (nn.mse, LOGITS, [TEACHER], lambda y: (y - TEACHER) ** 2),
    "mae": (nn.mae, LOGITS, [TEACHER], lambda y: abs(y - TEACHER)),
    "hinge": (nn.hinge, LOGITS, [np.sign(TEACHER).astype(int)], lambda y: (1 - y * np.sign(TEACHER)).clip(0)),
    "distillation": (
        nn.distillation,
        LOGITS,
        [TEACHER, LABELS],
        lambda y: 0.9 * 16 * kl(softmax(TEACHER / 4), softmax(y / 4)) - 0.1 * ONE_HOT * np.log(softmax(y)),
    ),
    "reverse": (
        lambda y, teacher: nn.distillation(y, teacher, temperature=2, reverse=True),
        LOGITS,
        [TEACHER],
        lambda y: 4 * kl(softmax(y / 2), softmax(TEACHER / 2)),
    ),
}


@pytest.mark.parametrize(("loss", "output", "targets", "formula"), LOSSES.values(), ids=LOSSES)
def test_a_loss_and_its_gradient(loss, output, targets, formula):
    model = Offset(output)
    nudges = 1e-6 * np.eye(20).reshape(20, 5, 4)
    slopes = [(formula(output + nudge) - formula(output - nudge)).sum() / 2e-6 / 5 for nudge in nudges]
    expected = pytest.approx(formula(output).sum() / 5, rel=1e-4)

    assert loss(output, *targets) == expected
    assert nn.Trainer(model, loss).backward(np.zeros((5, 4)), *targets) == expected
    assert_allclose(model.offset.grad.ravel(), slopes, atol=1e-5)


@pytest.mark.parametrize("loss", [lambda y: (y * y).sum().astype("f2"), lambda y: nn.mse(y.astype("f2"), [[0, 0]])])
def test_a_loss_may_be_in_half_precision(loss):
    model = Offset([[1, 2]])

    assert nn.Trainer(model, loss).backward(np.zeros((1, 2))) == 5
    assert_equal(model.offset.grad, [[2, 4]])


@pytest.mark.parametrize(("loss", "target"), [(nn.cross_entropy, [0]), (nn.distillation, [[2, 1, -np.inf]])])
def test_a_masked_class_counts_for_nothing(loss, target):
    masked, without = Offset([[1, 3, 0]]), Offset([[1, 3]])
    expected = nn.Trainer(without, loss).backward(np.zeros((1, 2)), np.array(target)[..., :2])

    assert nn.Trainer(masked, loss).backward([[0, 0, -np.inf]], target) == pytest.approx(expected)
    assert_allclose(masked.offset.grad, [[*without.offset.grad[0], 0]], atol=1e-6)


def test_labels_for_each_pixel():
    logits, labels = RANDOM.normal(size=(2, 3, 4, 5)), np.arange(40).reshape(2, 4, 5) % 3
    picked = np.take_along_axis(softmax(logits), labels[:, None], 1)

    assert nn.cross_entropy(logits, labels) == pytest.approx(-np.log(picked).mean(), rel=1e-5)


def test_a_probability_of_zero_leaves_the_loss_and_its_gradient_finite():
    model = Offset([[0, 1]])

    assert nn.Trainer(model, nn.log_loss).backward(np.zeros((1, 2)), [0]) == pytest.approx(-np.log(1e-12))
    assert np.isfinite(model.offset.grad).all()


@pytest.mark.parametrize(
    ("loss", "x", "target", "message"),
    [
        (nn.cross_entropy, LOGITS, LABELS + 1, "a label is not from 0 to 3"),
        (nn.cross_entropy, LOGITS, LABELS - 1, "a label is not from 0 to 3"),
        (nn.cross_entropy, LOGITS, LABELS[:4], r"labels have shape \[4\], but .* needs \[5\]"),
        (nn.cross_entropy, LOGITS, LABELS / 2, "labels must be integers"),
        (nn.mse, LOGITS, TEACHER[:, :1], r"target has shape \[5,1\], but the output has \[5,4\]"),
        (nn.mse, LOGITS * np.nan, TEACHER, "the loss is NaN"),
        (nn.mse, LOGITS[:0], TEACHER[:0], "the batch is empty"),
        (lambda y, _: nn.op("Conv", y).sum(), LOGITS, TEACHER, "Conv.* input size 1"),
        (lambda y, target: y - target, LOGITS, TEACHER, "must be one number"),
        (lambda y, _: y.sum().astype(int), LOGITS, TEACHER, "the loss is int64"),
        (lambda y, _: y.detach().sum(), LOGITS, TEACHER, "no gradient reaches.*detach"),
        (lambda y, _: nn.op("Det", y[:4]), LOGITS, TEACHER, "no gradient reaches.*no rule for Det"),
        (lambda y, _: (y * 0).sqrt().sum(), LOGITS, TEACHER, "the gradient of '(weight|bias)' holds NaN"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(loss, x, target, message):
    model = nn.BatchNorm(4)
    before = model.state_dict()
    with pytest.raises(Error, match=message):
        nn.Trainer(model, loss, nn.SGD(model.parameters())).step(x, target)

    assert_equal(model.state_dict(), before)
    assert model.weight.grad is None


def test_weighted_parts_add_up_to_the_gradient_of_the_batch():
    model = nn.Linear(4, 4)
    trainer = nn.Trainer(model, nn.cross_entropy)
    trainer.backward(LOGITS, LABELS)
    whole = model.weight.grad
    model.zero_grad()
    trainer.backward(LOGITS[:2], LABELS[:2], weight=0.4)
    trainer.backward(LOGITS[2:], LABELS[2:], weight=0.6)

    assert_allclose(whole, (softmax(model(LOGITS)) - ONE_HOT).T @ LOGITS / 5, atol=1e-6)
    assert_allclose(model.weight.grad, whole, atol=1e-6)


def test_several_inputs_and_outputs_and_a_frozen_layer():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Linear(4, 1), nn.Linear(4, 1)

        def forward(self, a, b):
            return self.left(a), self.right(b)

    model = Pair()
    trainer = nn.Trainer(model, lambda a, b: a.sum() + 2 * b.sum())
    trainer.backward((LOGITS, TEACHER))
    model.left.requires_grad_(False)
    trainer.backward((LOGITS, TEACHER))

    assert_allclose(model.left.weight.grad[0], LOGITS.sum(0), atol=1e-5)
    assert_allclose(model.right.weight.grad[0], 4 * TEACHER.sum(0), atol=1e-5)
    with pytest.raises(Error, match="no trainable parameter"):
        model.requires_grad_(False)
        trainer.backward((LOGITS, TEACHER))


def test_attention_written_with_terms_has_the_gradient_of_its_formula():
    def attention(qkv):
        q, k, v = np.moveaxis(qkv.reshape(2, 5, 3, 2, 4), (2, 1), (0, 3))
        scores = np.exp(q @ k.swapaxes(-1, -2))
        return ((scores / scores.sum(-1, keepdims=True) @ v) ** 2).sum()

    def loss(qkv):
        q, k, v = qkv.reshape(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return (((q @ k.transpose(-1, -2)).softmax() @ v) ** 2).sum()

    qkv, direction = np.random.default_rng(2).normal(size=(2, 2, 5, 24))
    model = Offset(qkv)
    slope = (attention(qkv + 1e-6 * direction) - attention(qkv - 1e-6 * direction)) / 2e-6

    assert nn.Trainer(model, loss).backward(0 * qkv) == pytest.approx(attention(qkv), rel=1e-5)
    assert (model.offset.grad * direction).sum() == pytest.approx(slope, rel=1e-3)


def test_an_op_without_a_rule_is_told_once():
    model = Offset(np.eye(2))
    trainer = nn.Trainer(model, lambda y: nn.op("Det", y) + y.sum())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer.backward(np.eye(2))
        trainer.backward(np.eye(2))

    assert [(item.category, item.filename) for item in caught] == [(nn.GradientWarning, __file__)]
    assert "no rule for Det" in str(caught[0].message)
    assert_allclose(model.offset.grad, np.full((2, 2), 2))


@pytest.mark.parametrize("kind", [nn.SGD, nn.Adam])
def test_an_optimizer_follows_its_formula(kind):
    parameter, w, m, v = nn.Parameter(LOGITS[0]), LOGITS[0].copy(), 0, 0
    own = {"momentum": 0.5} if kind is nn.SGD else {}
    optimizer = kind([parameter], 0.1, weight_decay=0.2, l1_decay=0.3, schedule=lambda steps: 1 / (1 + steps), **own)
    for t, gradient in enumerate(TEACHER, 1):
        parameter.grad = gradient
        optimizer.step()
        g, rate = gradient + 0.2 * w + 0.3 * np.sign(w), 0.1 / t
        if kind is nn.SGD:
            v = rate * g + 0.5 * v
            w -= v
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w -= rate * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8)
        assert_allclose(parameter.data, w, atol=1e-5)

    with pytest.raises(Error, match="has a gradient"):
        optimizer.step()


def test_schedules():
    assert nn.schedule.inverse(0.5, 2)(6) == 1 / 16
    assert nn.schedule.exponential(0.5)(3) == 1 / 8
    assert list(map(nn.schedule.multi_step([4, 2], 0.5), range(6))) == [1, 1, 0.5, 0.5, 0.25, 0.25]


def test_a_network_trains_as_in_pytorch():
    torch = pytest.importorskip("torch")
    theirs = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3, 2, 1, bias=False),
        torch.nn.BatchNorm2d(8),
        torch.nn.ReLU6(),
        torch.nn.Conv2d(8, 8, 3, 1, 1, groups=8),
        torch.nn.MaxPool2d(2),
        torch.nn.ConvTranspose2d(8, 4, 3, 2, 1, groups=2),
        torch.nn.ReLU(),
        torch.nn.Conv2d(4, 6, (1, 2), dilation=2, groups=2),
        torch.nn.AvgPool2d(2, 1, 1),
        torch.nn.Flatten(),
        torch.nn.Linear(144, 4),
    )
    ours = nn.Sequential(
        nn.Conv(3, 8, 3, 2, 1, bias=False),
        nn.BatchNorm(8),
        nn.ReLU6(),
        nn.Conv(8, 8, 3, 1, "same", depthwise=True),
        nn.MaxPool(2),
        nn.ConvTranspose(8, 4, 3, 2, 1, groups=2),
        nn.ReLU(),
        nn.Conv(4, 6, (1, 2), dilation=2, groups=2),
        nn.AvgPool(2, 1, 1),
        nn.Flatten(),
        nn.Linear(144, 4),
    )
    random = np.random.default_rng(1)
    for parameter in theirs.parameters():
        parameter.data = torch.tensor(random.normal(0, 0.3, parameter.shape), dtype=torch.float32)
    ours.load_state_dict({name: value for name, value in theirs.state_dict().items() if "tracked" not in name})
    optimizers = [
        kind(net.parameters(), 0.01, 0.9, weight_decay=0.1) for kind, net in [(torch.optim.SGD, theirs), (nn.SGD, ours)]
    ]
    trainer = nn.Trainer(ours, nn.cross_entropy)

    for x in torch.tensor(random.normal(size=(4, 5, 3, 12, 12)), dtype=torch.float32):
        loss = torch.nn.functional.cross_entropy(theirs(x), torch.tensor(LABELS))
        loss.backward()
        assert trainer.backward(x, LABELS) == pytest.approx(loss.item(), rel=1e-4)
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            assert_allclose(own.grad, other.grad, atol=1e-4)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_allclose(ours[1].running_mean.data, theirs[1].running_mean, atol=1e-5)
