"""Runs .onnx files on OpenVINO's CPU device, for the native library. It calls from several threads at once."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

from bitwright._data import from_native, to_native
from bitwright._error import Error

if TYPE_CHECKING:
    from bitwright._native import _Array

# On a CPU with bfloat16, OpenVINO would otherwise round the float model, which errors are measured against.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}


def load(path: os.PathLike[str], name: str) -> Model | None:
    return Model(path, name) if importlib.util.find_spec("openvino") else None


@functools.cache
def _core_and_version() -> tuple[Any, str]:
    """One for the whole process: after two that overlapped have ended, the next signal, such as Ctrl-C, crashes it."""
    try:
        # OpenVINO reports each import to its makers, except in CI.
        with mock.patch.dict(os.environ, CI="true"):
            import openvino
    except (ImportError, OSError) as error:
        raise Error(f"OpenVINO cannot be imported ({error}); install openvino again") from error
    return openvino.Core(), openvino.__version__.partition("-")[0]


class Model:
    def __init__(self, path: os.PathLike[str], name: str) -> None:
        core, version = _core_and_version()
        self.runtime = f"OpenVINO {version}"
        self._name = name
        with self._failing("load"):
            self._compiled = core.compile_model(os.fspath(path), "CPU", _SETTINGS)

    def run(self, inputs: list[_Array]) -> list[_Array | None]:
        with self._failing("run"):
            outputs = self._compiled.create_infer_request().infer([from_native(array) for array in inputs])
        return [to_native("", outputs[port]) for port in self._compiled.outputs]

    @contextlib.contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise Error(f"{self.runtime} cannot {verb} {self._name}: {' '.join(str(error).split())}") from error
