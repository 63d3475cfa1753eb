"""Modules from model files, their quantization, and files from modules."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from bitwright import _nn
from bitwright._commands import Model, _model
from bitwright._error import Error
from bitwright._options import Path, recipe_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from bitwright._nn import _Sizes


class Quantization(TypedDict, total=False):
    weight_bits: int
    activation_bits: int
    ranges: Literal["moving-average", "maximum", "learned"]
    momentum: float
    target: Path
    placement: str
    exclude: str | Sequence[str]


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


def quantized(module: _nn.Module, *examples: ArrayLike, **options: Unpack[Quantization]) -> _nn.Module:
    """A module that computes what `module` will as integers. It holds `module` as `.model`, and shares its parameters.

    `examples` give the types and shapes of the inputs. An extracted module needs none, and neither does a convolution
    or a Sequential that starts with one.
    """
    return _nn.quantized(module, _native(options), examples)


def quantized_conv(in_channels: int, out_channels: int, kernel_size: _Sizes = 1, **options: Any) -> _nn.Module:
    """A new quantized convolution. It takes the options of Conv and those of quantized()."""
    conv, quantization = _apart(options)
    return _nn.quantized(_nn.Conv(in_channels, out_channels, kernel_size, **conv), quantization, ())


def quantized_conv_from(weight: ArrayLike, bias: ArrayLike | None = None, **options: Any) -> _nn.Module:
    """The same with given weights, of shape [out, in / groups, height, width]."""
    conv, quantization = _apart(options)
    groups = conv.get("groups", 1)
    return _nn.quantized_conv(weight, bias, _nn.Conv(groups, groups, **conv), quantization)


def export(module: _nn.Module, path: Path, *examples: ArrayLike) -> None:
    """Writes what `module` computes in evaluation mode, replacing `path` atomically.

    An extracted module, quantized or not, has the format of its model, and any other is ONNX. `examples` are as for
    quantized(), whose result needs none.
    """
    _nn.export(module, path, examples)


def _apart(options: Mapping[str, Any]) -> tuple[dict[str, Any], _nn.Quantization]:
    others = {name: value for name, value in options.items() if name not in Quantization.__annotations__}
    return others, _native({name: value for name, value in options.items() if name not in others})


def _native(options: Mapping[str, object]) -> _nn.Quantization:
    native = _nn.Quantization()
    for name, value in options.items():
        if name not in Quantization.__annotations__:
            raise Error(f"there is no option {name!r}; choose among {', '.join(Quantization.__annotations__)}", 2)
        plain = os.fspath(value) if isinstance(value, os.PathLike) else value
        try:
            setattr(native, name, [plain] if name == "exclude" and isinstance(plain, str) else plain)
        except TypeError:
            raise Error(f"{name} cannot be {value!r}", 2) from None
    return native
