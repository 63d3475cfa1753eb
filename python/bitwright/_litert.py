"""Runs .tflite files on LiteRT, for the native library. It calls from several threads at once."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import threading
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bitwright._data import from_native, to_native
from bitwright._error import Error

if TYPE_CHECKING:
    from bitwright._native import _Array

_STDERR = 2
_silence = threading.Lock()


def load(path: os.PathLike[str], name: str, stateful: bool) -> Model | None:
    return Model(path, name, stateful) if importlib.util.find_spec("ai_edge_litert") else None


class Model:
    """Lends each run an interpreter that no other thread holds."""

    def __init__(self, path: os.PathLike[str], name: str, stateful: bool) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                import ai_edge_litert.interpreter
        except (ImportError, OSError) as error:
            raise Error(f"LiteRT cannot be imported ({error}); install ai-edge-litert again") from error
        self.runtime = f"LiteRT {ai_edge_litert.__version__}"
        self._interpreter = ai_edge_litert.interpreter.Interpreter
        self._path = os.fsencode(path)
        self._name = name
        self._stateful = stateful
        self._idle = [self._open()]

    def run(self, inputs: list[_Array]) -> list[_Array | None]:
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = self._open()
        with self._failing("run"):
            outputs = instance.run([from_native(array) for array in inputs])
        if not self._stateful:
            self._idle.append(instance)
        return [to_native("", array) for array in outputs]

    def _open(self) -> _Instance:
        with self._failing("load"):
            with _silenced():
                interpreter = self._interpreter(model_path=self._path, num_threads=1)
            return _Instance(interpreter)

    @contextlib.contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise Error(f"{self.runtime} cannot {verb} {self._name}: {' '.join(str(error).split())}") from error


class _Instance:
    def __init__(self, interpreter: Any) -> None:
        inputs = interpreter.get_input_details()
        self._interpreter = interpreter
        self._inputs = [details["index"] for details in inputs]
        self._outputs = [details["index"] for details in interpreter.get_output_details()]
        self._shapes: list[tuple[int, ...]] | None = None
        # The file holds 1 for an open size, which the ops need not accept. For a batch they do.
        if not any(-1 in details["shape_signature"][1:] for details in inputs):
            self._allocate([tuple(details["shape"]) for details in inputs])

    def run(self, inputs: list[Any]) -> list[Any]:
        shapes = [array.shape for array in inputs]
        if shapes != self._shapes:
            self._allocate(shapes)
        self._interpreter.reset_all_variables()
        for index, array in zip(self._inputs, inputs, strict=True):
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()
        return [np.asarray(self._interpreter.get_tensor(index)) for index in self._outputs]

    def _allocate(self, shapes: list[tuple[int, ...]]) -> None:
        with _silenced():
            for details, shape in zip(self._interpreter.get_input_details(), shapes, strict=True):
                if tuple(details["shape"]) != shape:
                    self._interpreter.resize_tensor_input(details["index"], shape)
            self._interpreter.allocate_tensors()
        self._shapes = shapes


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT prints notices while it loads a model, and has no setting against that. Failures also come as errors."""
    with _silence, open(os.devnull, "wb") as sink:
        saved = os.dup(_STDERR)
        try:
            os.dup2(sink.fileno(), _STDERR)
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
