"""Python's many kinds of data, in the forms that the native module takes: a path, arrays, texts, or an iterator."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bitwright._error import Error

if TYPE_CHECKING:
    from bitwright._commands import Data
    from bitwright._native import _Array, _Data


def native_data(data: Data | None, name: str = "data") -> _Data:
    if data is None or isinstance(data, str | os.PathLike):
        return data
    if isinstance(data, Mapping) or (_is_array(data) and not _is_array_of_text(data)):
        return _arrays(data, name, copy=False)
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        rest = iter(data)
        head = list(itertools.islice(rest, 1))
        items = itertools.chain(head, rest)
        return _texts(items, name) if head and isinstance(head[0], str) else _stream(items, name)
    raise Error(f"{name} is of type {type(data).__name__}; pass a path, an array, a dict of arrays or an iterable", 2)


def to_native(name: str, array: NDArray[Any], *, copy: bool = False) -> _Array | None:
    """None unless the elements are real numbers."""
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        return None
    array = array.astype(array.dtype.newbyteorder("="), order="C", copy=copy)
    return name, array.dtype.name, array.shape, array.reshape(-1).view(np.uint8)


def native_array(value: object) -> _Array:
    """Of one array, tensor or nested list, where nothing else will do."""
    if array := to_native("", _to_numpy(value, f"a value of type {type(value).__name__}")):
        return array
    raise Error(f"a value of type {type(value).__name__} was given where an array of real numbers is needed", 2)


def from_native(array: _Array) -> NDArray[Any]:
    _, dtype, shape, content = array
    return np.frombuffer(content, dtype).reshape(shape)


def _stream(items: Iterable[object], name: str) -> Iterator[list[_Array]]:
    for index, item in enumerate(items):
        # Copied, because a generator may fill one buffer again and again.
        yield _arrays(item, f"{name}: item {index}", copy=True)


def _texts(items: Iterable[object], name: str) -> tuple[str, ...]:
    texts = []
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise Error(f"{name}: item {index} is of type {type(item).__name__}, but the first is text; pass only text")
        try:
            texts.append(item.encode().decode())
        except UnicodeError as error:
            raise Error(f"{name}: item {index} is not valid Unicode ({error}); leave it out") from error
    return tuple(texts)


def _is_array_of_text(value: Any) -> bool:
    """Such as a column of a data frame."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return kind in ("O", "T", "U") and value.ndim == 1 and isinstance(next(iter(value), None), str)


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "detach")


def _members(item: object) -> list[tuple[str, object]]:
    if isinstance(item, Mapping):
        return [(str(name), value) for name, value in item.items()]
    if isinstance(item, tuple | list) and any(_is_array(value) for value in item):
        return [("", value) for value in item]
    return [("", item)]


def _arrays(item: object, where: str, *, copy: bool) -> list[_Array]:
    """The numeric members of `item`. Others, such as the file names that a loader adds, can feed no input."""
    arrays: list[_Array] = []
    for name, value in _members(item):
        if array := to_native(name, _to_numpy(value, f"{where}: '{name}'" if name else where), copy=copy):
            arrays.append(array)
    if not arrays:
        raise Error(f"{where} is of type {type(item).__name__} and holds no array of real numbers")
    return arrays


def _to_numpy(value: Any, where: str) -> NDArray[Any]:
    try:
        return np.asarray(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise Error(f"{where} cannot be read as a NumPy array: {error}") from error
