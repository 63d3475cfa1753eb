"""One function per command. NumPy is imported on first use, so that the `bitwright` command starts without it."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from bitwright._error import Error
from bitwright._load import native
from bitwright._options import (
    CalibrateOptions,
    CompareOptions,
    DataOptions,
    Path,
    QuantizeOptions,
    TrainOptions,
    recipe_and_quiet,
    recipe_of,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class Array(Protocol):
    def __array__(self) -> Any: ...


Model: TypeAlias = Path | bytes | ModelProto
Data: TypeAlias = Path | Array | Mapping[str, Any] | Iterable[Any]
Labels: TypeAlias = Path | Array | Sequence[int]
Metric: TypeAlias = Callable[[str], float]


def quantize(
    model: Model,
    data: Data | None = None,
    *,
    eval_data: Data | None = None,
    labels: Labels | None = None,
    metric: Metric | None = None,
    params: Path | None = None,
    **options: Unpack[QuantizeOptions],
) -> native.Result:
    """Quantizes `model` and checks the result, on `eval_data` or else on a share that is kept out of `data`.

    `model` is a path, the bytes of a file or an `onnx.ModelProto`, and is never changed. `data` is a path, an array or
    a dict of arrays whose first axis counts samples, or an iterable of samples or batches, which is read once.
    `params` names the weights of an MXNet symbol, in place of the newest beside it.
    `max_drop` is about `labels`, those of `eval_data` or else of `data`, or about `metric`, which scores the model file
    at a path, higher being better.
    Raises `Error`, with its `report` set if the result failed the check or missed its budget.
    """
    return native.quantize(
        _model(model, params),
        _data(data),
        _data(eval_data, "eval_data"),
        *_task(labels, metric),
        *recipe_and_quiet(options),
    )


def train(
    model: Model,
    data: Data,
    *,
    labels: Labels | None = None,
    metric: Metric | None = None,
    eval_data: Data | None = None,
    params: Path | None = None,
    **options: Unpack[TrainOptions],
) -> native.Result:
    """Starts from the result of `quantize`, learns to match the float model on `data`, and keeps the best epoch.

    `labels` adds cross-entropy. It is a file, or the samples' classes in their order.
    """
    return native.train(
        _model(model, params),
        _data(data),
        _data(eval_data, "eval_data"),
        *_task(labels, metric),
        *recipe_and_quiet(options),
    )


def calibrate(
    model: Model, data: Data, output: Path, *, params: Path | None = None, **options: Unpack[CalibrateOptions]
) -> int:
    """Writes statistics for `quantize(stats=...)` to `output`, and returns the number of samples."""
    return native.calibrate(_model(model, params), _data(data), output, *recipe_and_quiet(options))


def compare(
    reference: Model,
    other: Model,
    data: Data,
    *,
    labels: Labels | None = None,
    metric: Metric | None = None,
    params: Path | None = None,
    **options: Unpack[CompareOptions],
) -> native.Report:
    """Measures `other` against `reference`. Raises `Error` if it has collapsed or misses a budget."""
    return native.compare(
        _model(reference, params), _model(other), _data(data), *_task(labels, metric), *recipe_and_quiet(options)
    )


def run(
    model: Model, data: Data, *, params: Path | None = None, **options: Unpack[DataOptions]
) -> dict[str, NDArray[Any]]:
    """The model's outputs by name. The first axis counts samples; quantized outputs come as real numbers."""
    from bitwright._data import from_native

    outputs = native.run(_model(model, params), _data(data), *recipe_and_quiet(options))
    return {array[0]: from_native(array) for array in outputs}


def inspect(model: Model, *, params: Path | None = None) -> native.Inspection:
    """The inputs, outputs, ops, precisions, scales and sizes of `model`."""
    return native.inspect(_model(model, params))


def verify(model: Model, target: Path | None = None, *, params: Path | None = None) -> native.Verification:
    """Holds a quantized model against the rules of a target, given by name or as a JSON file."""
    return native.verify(_model(model, params), os.fspath(target or ""))


def convert(
    model: Model,
    output: Path,
    *,
    params: Path | None = None,
    fake_quantize: bool = False,
    input_shape: str | Sequence[str] | Mapping[str, str | Sequence[int]] | None = None,
    outputs: str | Sequence[str] | None = None,
    external_data: str | None = None,
) -> None:
    """Writes `model` in the format that the suffix of `output` names."""
    recipe = recipe_of({"input_shape": input_shape, "outputs": outputs, "external_data": external_data})
    native.convert(_model(model, params), output, recipe, bool(fake_quantize))


def edit(
    model: Model,
    output: Path,
    *,
    params: Path | None = None,
    requantize: str | None = None,
    force_qparam: Mapping[str, tuple[float, int]] | Iterable[tuple[str, float, int]] = (),
    copy_qparam: Iterable[tuple[str, str]] = (),
    input_type: str | Sequence[str] | Mapping[str, str] | None = None,
    output_type: str | Sequence[str] | Mapping[str, str] | None = None,
    target: Path | None = None,
) -> list[str]:
    """Changes the types and scales of a quantized model, and returns the target's rules that it broke already."""
    try:
        if isinstance(force_qparam, Mapping):
            force_qparam = [(name, scale, zero) for name, (scale, zero) in force_qparam.items()]
        forced = [(str(name), float(scale), operator.index(zero)) for name, scale, zero in force_qparam]
        copied = [(str(source), str(destination)) for source, destination in copy_qparam]
    except (TypeError, ValueError) as error:
        forms = "force_qparam is a list of (name, scale, zero point), and copy_qparam a list of (source, destination)"
        raise Error(f"{forms}: {error}", 2) from error
    recipe = recipe_of({"input_type": input_type, "output_type": output_type, "target": target})
    return native.edit(_model(model, params), output, recipe, requantize or "", forced, copied)


def targets() -> list[native.TargetSummary]:
    """The built-in targets."""
    return native.targets()


def target_json(name: str) -> str:
    """A built-in target as a JSON file, ready to edit."""
    return native.target_json(name)


def _model(model: Model, params: Path | None = None) -> native._Model:
    if params is not None:
        if not isinstance(model, str | os.PathLike) or not isinstance(params, str | os.PathLike):
            raise Error("params is the path of a .params file, and goes with the path of an MXNet -symbol.json file", 2)
        return model, params
    if isinstance(model, str | os.PathLike | bytes):
        return model
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise Error(f"the model is of type {type(model).__name__}; pass a path, bytes or an onnx.ModelProto", 2)


def _task(labels: Labels | None, metric: Metric | None) -> tuple[native._Data, native._Metric]:
    import numpy as np

    classes = _data(np.asarray(labels) if isinstance(labels, list | tuple | range) else labels, "labels")
    if metric is None:
        return classes, None
    if not callable(metric):
        raise Error(f"the metric is of type {type(metric).__name__}; pass a function of a model's path", 2)

    def score(path: os.PathLike[str]) -> float:
        value = metric(os.fspath(path))
        if not hasattr(value, "__float__"):
            raise Error(f"the metric returned a {type(value).__name__}; it must return one number", 2)
        return float(value)

    return classes, score


def _data(data: Data | None, name: str = "data") -> native._Data:
    from bitwright._data import native_data

    return native_data(data, name)
