"""The tree of modules: parts, modes, clones and files."""

import copy
import gc
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from bitwright import Error, nn

ROOT = Path(__file__).parents[2]
X = np.random.default_rng(0).normal(size=(6, 3)).astype("f")


class Tied(nn.Module):
    def __init__(self, width=3):
        super().__init__()
        self.gain = nn.Parameter(np.ones(width))
        self.layers = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(2))
        self.layers[1].weight = self.layers[0].weight
        self.norm = nn.BatchNorm(width)
        self.shift = 0.0

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return self.gain * self.norm(x) + self.shift


def test_parts_come_in_order_and_once():
    model = Tied()

    assert list(dict(model.named_parameters())) == ["gain", "layers.0.weight", "norm.weight", "norm.bias"]
    assert list(dict(model.named_buffers())) == ["norm.running_mean", "norm.running_var"]
    assert [module.type for module in model.modules()] == ["Tied", "Sequential", "Linear", "Linear", "BatchNorm"]
    assert not any(module.training for module in model.eval().modules())
    assert "    1: Linear(weight=[3,3])\n" in repr(model)


@pytest.mark.parametrize("clone", [Tied.clone, copy.deepcopy])
def test_a_clone_is_equal_separate_and_still_tied(clone):
    model = Tied()
    model.shift, model.name = 2.0, "tied"
    model(X)
    model.gain.requires_grad = False
    twin, before = clone(model.eval()), model(X)

    assert (type(twin), twin.name, twin.training, twin.gain.requires_grad) == (Tied, "tied", False, False)
    assert_array_equal(twin(X), before)
    assert twin.layers[0].weight is twin.layers[1].weight
    for part in twin.parameters() + twin.buffers():
        part.data += 1
    assert_array_equal(model(X), before)
    assert not np.allclose(twin(X), before)


def test_forward_is_traced_again_only_after_a_change():
    traced = []

    class Counting(nn.Linear):
        def forward(self, x):
            traced.append(x.shape[0])
            self.last = x
            return super().forward(x) * self.factor

    model = nn.Sequential(Counting(3, 1, weight_init=np.ones))
    model[0].factor = 2
    for rows in (6, 2, 6, 2):
        assert_allclose(model(X[:rows])[:, 0], 2 * X[:rows].sum(1), atol=1e-6)
    model[0].weight.data[0, 1:] = 0
    assert_allclose(model(X), 2 * X[:, :1])
    assert traced == [6, 2]

    model[0].factor = 3
    assert_allclose(model(X), 3 * X[:, :1])
    model.append(nn.ReLU())
    assert_allclose(model(X), 3 * X[:, :1].clip(0))


def test_a_module_updates_its_buffer():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", np.zeros(3))

        def forward(self, x):
            if self.training:
                self.update_buffer("total", self.total + x.sum(0))
            return x

    total = Total()
    twice = nn.Sequential(total, total)
    twice(X)
    twice.eval()(X)

    assert_allclose(total.total.data, 2 * X.sum(0), atol=1e-6)
    assert total.parameters() == []


def test_saved_parameters_load_into_another_module(tmp_path):
    model, other = Tied(), Tied()
    model(X)
    model.save(tmp_path / "saved")
    other.load(tmp_path / "saved")

    assert (tmp_path / "saved").read_bytes().startswith(b"bitwright parameters 1\n")
    assert_equal(other.state_dict(), model.state_dict())


def test_a_load_that_does_not_fit_changes_nothing(tmp_path):
    model = Tied()
    before = model.state_dict()
    Tied(4).save(tmp_path / "wider")
    nn.Linear(2, 2).save(tmp_path / "other")
    (tmp_path / "cut").write_bytes((tmp_path / "wider").read_bytes()[:-9])
    (tmp_path / "text").write_text("weights")
    messages = {
        "wider": r"'gain' has shape \[4\], but the module's has \[3\]",
        "other": "there are no values for 'gain', .* and 3 more; the module has no 'bias', 'weight'",
        "cut": "it ends too early",
        "text": "not a bitwright parameters file",
    }

    for name, message in messages.items():
        with pytest.raises(Error, match=f"{name}: {message}"):
            model.load(tmp_path / name)
    with pytest.raises(Error, match=r"'norm\.weight' has shape"):
        model.load_state_dict({**Tied().state_dict(), "norm.weight": [1]})
    assert_equal(model.state_dict(), before)


def test_wrong_assignments_are_refused():
    class Forgetful(nn.Module):
        def __init__(self):
            self.dense = nn.Linear(1, 1)

    model = Tied()
    with pytest.raises(AttributeError, match=r"super\(\)"):
        Forgetful()
    with pytest.raises(TypeError, match=r"assign to its \.data"):
        model.gain = np.ones(3)
    with pytest.raises(AttributeError, match="choose another name"):
        model.train = nn.ReLU()
    with pytest.raises(Error, match="must form a tree"):
        model.norm.parent = model
    with pytest.raises(Error, match=r"shape \[3\] cannot take values of shape \[2\]"):
        model.gain.data = [1, 2]


def test_a_term_cannot_outlive_its_trace():
    class Keeping(nn.Module):
        def forward(self, x):
            self.first = getattr(self, "first", x)
            return x + self.first

    model = Keeping()
    model(X)
    with pytest.raises(Error, match="kept from another call"):
        model(X[:2])


def test_a_module_that_holds_its_trainer_is_freed_and_its_arrays_stay():
    class Holder:
        def __init__(self):
            self.model = Tied()
            self.trainer = nn.Trainer(self.model, lambda y: y.sum() * self.model.gain.sum())

    holder = Holder()
    holder.trainer.backward(X)
    model, data, grad = weakref.ref(holder.model), holder.model.gain.data, holder.model.norm.bias.grad
    del holder
    gc.collect()

    assert model() is None
    assert_allclose([data, grad], [[1, 1, 1], [18, 18, 18]])


def test_threads_may_share_a_module():
    model = Tied().eval()
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda i: model(X[: 1 + i % 6]), range(24)))

    for output in outputs:
        assert_allclose(output, model(X)[: len(output)], atol=1e-6)


def test_the_stub_declares_what_the_native_module_has():
    stub = (ROOT / "python/bitwright/_nn.pyi").read_text()
    declared = set(re.findall(r"^(?:class|def) ([A-Za-z]\w*)", stub, re.MULTILINE))

    assert declared == {name for name in vars(sys.modules["bitwright._nn"]) if name[0] != "_"}


def test_the_manuals_examples_learn_and_repeat(tmp_path):
    script = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/modules.md").read_text(), re.DOTALL))
    script += "print(accuracy, (student(images).argmax(1) == labels).mean(), loss)"
    first, second = (
        subprocess.run([sys.executable, "-Werror", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        for _ in range(2)
    )

    assert first.stderr == ""
    assert first.stdout == second.stdout
    assert min(map(float, first.stdout.split()[:2])) > 0.9
