"""Modules from model files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bitwright import _nn
from bitwright._commands import Model, _model
from bitwright._options import Path, recipe_of


def extract(
    model: Model,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    *,
    params: Path | None = None,
    input_shape: str | Sequence[str] | Mapping[str, str | Sequence[int]] | None = None,
    freeze_statistics: bool = False,
) -> _nn.Module:
    """The part of a float model between the named tensors, as a module in training mode.

    Without names it has the model's own inputs and outputs. Parameters and buffers keep the file's names and layouts.
    With `freeze_statistics`, batch norms keep to their stored statistics in training too.
    """
    names = [inputs] if isinstance(inputs, str) else list(inputs or ())
    recipe = recipe_of({"outputs": outputs, "input_shape": input_shape})
    return _nn.extract(_model(model, params), names, recipe, freeze_statistics)
