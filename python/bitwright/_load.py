"""Loads the native module, and tells it where ONNX Runtime is."""

import importlib.util
import os

__all__ = ["find_onnxruntime", "native"]

# OpenBLAS starts its threads as it loads, and they spin. bitwright never uses them.
_THREADS = "OPENBLAS_NUM_THREADS"
_users_threads = os.environ.get(_THREADS)
os.environ[_THREADS] = "1"
try:
    import bitwright._native as native
finally:
    if _users_threads is None:
        del os.environ[_THREADS]
    else:
        os.environ[_THREADS] = _users_threads


def find_onnxruntime() -> str | None:
    """The shared library of the installed onnxruntime package, found without the cost of importing it."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return None
    with os.scandir(os.path.join(os.path.dirname(spec.origin), "capi")) as files:
        return next((file.path for file in files if file.name.startswith("libonnxruntime.so")), None)


if _library := find_onnxruntime():
    native.use_onnxruntime(_library)
