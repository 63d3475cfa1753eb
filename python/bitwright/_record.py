"""`record`. What needs NumPy is imported on first use, so that the `bitwright` command starts without it."""

from __future__ import annotations

import numbers
import os
import pathlib
from typing import TypeVar, cast

from bitwright._error import Error
from bitwright._options import Path

Runtime = TypeVar("Runtime")


def record(session: Runtime, folder: Path, *, samples: int = 512, max_size: float = 2e9, seed: int = 0) -> Runtime:
    """A stand-in for `session` that saves the inputs of its calls in `folder`, which can then be the `data`.

    `session` is an `onnxruntime.InferenceSession`, or a LiteRT `Interpreter` or one of its signature runners.
    It keeps at most `samples` calls and `max_size` bytes of their arrays, as a draw from the whole run in which rare
    kinds of call survive, such as a decoder's first step. What the folder holds already stays.
    """
    from bitwright._recorders import recorder
    from bitwright._recording import Limits

    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise Error(f"the folder is {folder!r}; pass a path", 2)
    if not isinstance(samples, numbers.Integral) or samples < 1:
        raise Error(f"samples is {samples!r}; pass a whole number, 1 or more", 2)
    if not isinstance(max_size, numbers.Real) or not max_size > 0:
        raise Error(f"max_size is {max_size!r}; pass a number of bytes, such as 500e6", 2)
    if not isinstance(seed, numbers.Integral):
        raise Error(f"seed is {seed!r}; pass a whole number", 2)
    return cast(Runtime, recorder(session, pathlib.Path(folder), Limits(int(samples), max_size, int(seed))))
