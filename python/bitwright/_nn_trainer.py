from __future__ import annotations

import warnings
from collections.abc import Callable

from numpy.typing import ArrayLike

from bitwright import _nn
from bitwright._error import Error
from bitwright._nn_term import Term


class GradientWarning(UserWarning):
    """An op has no gradient rule, so the parameters before it learn nothing through it."""

    __module__ = "bitwright.nn"


class Trainer:
    """Runs a module forward and backward. `loss` takes the module's outputs and then a batch's targets, as terms."""

    __module__ = "bitwright.nn"

    def __init__(self, module: _nn.Module, loss: Callable[..., Term], optimizer: _nn.Optimizer | None = None) -> None:
        self.optimizer = optimizer
        self._loss = loss  # The native trainer only borrows it.
        self._native = _nn.Trainer(module, loss)
        self._warned = 0

    def backward(self, inputs: ArrayLike | tuple[ArrayLike, ...], *targets: ArrayLike, weight: float = 1) -> float:
        """Returns the loss, and adds `weight` times its gradient to each `.grad`. Several inputs come as a tuple."""
        return self._backward(inputs, targets, weight)

    def step(self, inputs: ArrayLike | tuple[ArrayLike, ...], *targets: ArrayLike) -> float:
        """backward(), and then the optimizer's step."""
        if self.optimizer is None:
            raise Error("step() needs an optimizer; pass one to Trainer, or call backward()", 2)
        loss = self._backward(inputs, targets, 1)
        self.optimizer.step()
        return loss

    def _backward(self, inputs: object, targets: tuple[object, ...], weight: float) -> float:
        loss = self._native.backward(inputs if isinstance(inputs, tuple) else (inputs,), targets, weight)
        for line in self._native.stops[self._warned :]:
            self._warned += 1
            warnings.warn(line, GradientWarning, stacklevel=3)
        return loss
