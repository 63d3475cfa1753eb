"""Stand-ins for ONNX Runtime's and LiteRT's objects, which pass each call that succeeds on to a Recording."""

from __future__ import annotations

import ctypes
import math
import urllib.parse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitwright._error import Error
from bitwright._recording import Feeds, Limits, Recording

# The tensors that --data can feed, by ONNX Runtime's names.
_ONNX_TYPES = {f"tensor({name})": name for name in ("bool", "float16", "double")} | {"tensor(float)": "float32"}
_ONNX_TYPES |= {f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def recorder(original: Any, folder: Path, limits: Limits) -> object:
    """By what the object can do, as TensorFlow and tflite-runtime have interpreters of their own."""
    if hasattr(original, "run") and hasattr(original, "get_inputs"):
        return _Session(original, folder, limits)
    if hasattr(original, "get_input_details") and (hasattr(original, "invoke") or callable(original)):
        details = original.get_input_details()
        for each in details.values() if isinstance(details, Mapping) else details:
            if np.dtype(each["dtype"]).kind not in "biuf":
                raise _unfeedable(each["name"], np.dtype(each["dtype"]).name)
        return (_SignatureRunner if callable(original) else _Interpreter)(original, Recording(folder, limits))
    raise Error(
        f"cannot record a {type(original).__name__}; pass an onnxruntime.InferenceSession, "
        "or a LiteRT Interpreter or one of its signature runners",
        2,
    )


def _unfeedable(name: str, type_name: str) -> Error:
    return Error(f"input '{name}' is {type_name}, which --data cannot feed, so the model cannot be recorded")


class _StandIn:
    """Has the attributes of the original, and passes isinstance() for its class."""

    __slots__ = ("__weakref__", "_original")

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_original"), name)

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            setattr(self._original, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._original)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._original.__class__


class _Session(_StandIn):
    __slots__ = ("_dtypes", "_recording")

    def __init__(self, session: Any, folder: Path, limits: Limits) -> None:
        super().__init__(session)
        for each in session.get_inputs():
            if each.type not in _ONNX_TYPES:
                raise _unfeedable(each.name, each.type)
        self._dtypes = {each.name: _ONNX_TYPES[each.type] for each in session.get_inputs()}
        self._recording = Recording(folder, limits)

    def run(self, output_names: Any, input_feed: Any, *rest: Any, **options: Any) -> Any:
        return self._recorded(self._original.run(output_names, input_feed, *rest, **options), input_feed)

    def run_async(self, output_names: Any, input_feed: Any, *rest: Any, **options: Any) -> Any:
        # Copied first, because the callback may fill the buffers again before this returns.
        feeds = {name: self._array(name, value).copy() for name, value in input_feed.items() if name in self._dtypes}
        return self._recorded(self._original.run_async(output_names, input_feed, *rest, **options), feeds)

    def run_with_ort_values(self, output_names: Any, input_dict_ort_values: Any, *rest: Any, **options: Any) -> Any:
        outputs = self._original.run_with_ort_values(output_names, input_dict_ort_values, *rest, **options)
        return self._recorded(outputs, input_dict_ort_values)

    def run_with_ortvaluevector(self, run_options: Any, feed_names: Any, feeds: Any, *rest: Any, **options: Any) -> Any:
        outputs = self._original.run_with_ortvaluevector(run_options, feed_names, feeds, *rest, **options)
        return self._recorded(outputs, {name: feeds[i] for i, name in enumerate(feed_names)})

    def io_binding(self) -> _Binding:
        return _Binding(self._original.io_binding(), self._dtypes)

    def run_with_iobinding(self, iobinding: Any, *rest: Any, **options: Any) -> Any:
        if not isinstance(iobinding, _Binding):
            raise Error("this binding does not show its inputs; make it with io_binding() of the recording session", 2)
        feeds = iobinding.copy_inputs()  # First, because an output may be bound to the same memory.
        return self._recorded(self._original.run_with_iobinding(iobinding, *rest, **options), feeds)

    def _array(self, name: str, value: Any) -> NDArray[Any]:
        return np.asarray(value.numpy() if hasattr(value, "numpy") else value, self._dtypes[name])

    def _recorded(self, outputs: Any, feeds: Mapping[str, Any]) -> Any:
        self._recording.add({name: self._array(name, feeds[name]) for name in self._dtypes})
        return outputs


class _Binding(_StandIn):
    """Keeps where each input is, since its elements may change between runs without being bound again."""

    __slots__ = ("_dtypes", "_readers")

    def __init__(self, binding: Any, dtypes: Mapping[str, str]) -> None:
        super().__init__(binding)
        self._dtypes = dtypes
        self._readers: dict[str, Callable[[], Any]] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._original.bind_cpu_input(name, arr_on_cpu)
        array = np.asarray(arr_on_cpu, order="C")  # The runtime too copies only what is in another order.
        self._readers[name] = lambda: array

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._original.bind_ortvalue_input(name, ortvalue)
        self._readers[name] = ortvalue.numpy

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
    ) -> None:
        if device_type != "cpu":
            raise Error(f"input '{name}' is an address on {device_type}, which cannot be read; record on the CPU", 2)
        self._original.bind_input(name, device_type, device_id, element_type, shape, buffer_ptr)
        sizes = tuple(shape)

        def read() -> NDArray[Any]:
            dtype = np.dtype(self._dtypes[name])
            memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(buffer_ptr)
            return np.frombuffer(bytes(memory), dtype).reshape(sizes)

        self._readers[name] = read

    def clear_binding_inputs(self) -> None:
        self._original.clear_binding_inputs()
        self._readers.clear()

    def copy_inputs(self) -> Feeds:
        return {name: np.array(read()) for name, read in self._readers.items() if name in self._dtypes}


def _by_tensor_name(details: list[Any], arrays: list[NDArray[Any]]) -> Feeds:
    """TFLite's names need not be unique or present. NumPy's names for positional arrays bind in order."""
    names = [each["name"] for each in details]
    if not all(names) or len(set(names)) < len(names):
        names = [f"arr_{i}" for i in range(len(names))]
    return dict(zip(names, arrays, strict=True))


class _Interpreter(_StandIn):
    __slots__ = ("_others", "_recording")

    def __init__(self, interpreter: Any, recording: Recording) -> None:
        super().__init__(interpreter)
        self._recording = recording
        self._others: dict[str, Recording] = {}

    def invoke(self) -> Any:
        # Read from the interpreter, as tensor() writes there directly; and first, as a run may reuse their memory.
        details = self._original.get_input_details()
        try:
            arrays = [self._tensor(each) for each in details]
        except ValueError:
            self._original.invoke()  # It has its own words for tensors that are not allocated.
            raise
        result = self._original.invoke()
        self._recording.add(_by_tensor_name(details, arrays))
        return result

    def get_signature_runner(self, signature_key: str | None = None) -> _SignatureRunner:
        runner = self._original.get_signature_runner(signature_key)
        main = self._original.get_input_details()
        if _identities(runner.get_input_details().values()) == _identities(main):
            return _SignatureRunner(runner, self._recording, [each["index"] for each in main])
        key = signature_key or next(iter(self._original.get_signature_list()))
        if key not in self._others:
            folder = self._recording.folder / f"signature-{urllib.parse.quote(key, safe='')}"
            self._others[key] = Recording(folder, self._recording.limits)
        return _SignatureRunner(runner, self._others[key])

    def _tensor(self, details: Any) -> NDArray[Any]:
        if 0 in details["shape"]:  # get_tensor() refuses these.
            return np.zeros(details["shape"], details["dtype"])
        return np.asarray(self._original.get_tensor(details["index"]))


def _identities(details: Any) -> set[object]:
    return {(each["index"], each["name"], tuple(each["shape"])) for each in details}


class _SignatureRunner(_StandIn):
    """Saves under the tensors' names, which are not the signature's."""

    __slots__ = ("_inputs", "_recording")

    def __init__(self, runner: Any, recording: Recording, order: list[int] | None = None) -> None:
        super().__init__(runner)
        self._recording = recording
        inputs = runner.get_input_details().items()
        self._inputs = dict(sorted(inputs, key=lambda own: order.index(own[1]["index"]) if order else own[1]["index"]))

    def __call__(self, /, **feeds: Any) -> Any:
        outputs = self._original(**feeds)
        arrays = [np.asarray(feeds[name]) for name in self._inputs]
        self._recording.add(_by_tensor_name(list(self._inputs.values()), arrays))
        return outputs
