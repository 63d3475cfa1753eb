"""Runs a model file on a stock runtime, on the CPU, with its default optimisations."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It would start as onnxruntime is imported.

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], list[np.ndarray]]


def load(path: Path, threads: int, runtime: str = "") -> Run:
    """By default on the format's own runtime. Inputs and outputs are real values, also where the file's are codes."""
    return RUNTIMES[runtime or ("litert" if path.suffix == ".tflite" else "onnxruntime")](path, threads)


def input_names(path: Path) -> list[str]:
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        return [d["name"] for d in Interpreter(str(path)).get_input_details()]
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    constants = {t.name for t in graph.initializer}
    return [i.name for i in graph.input if i.name not in constants]


def _onnxruntime(path: Path, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Spinning disturbs timings.
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def _openvino(path: Path, threads: int) -> Run:
    os.environ["CI"] = "true"  # no telemetry
    import openvino

    request = openvino.Core().compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": threads}).create_infer_request()
    return lambda feed: list(request.infer(feed).values())


def _litert(path: Path, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run(feed: Feed) -> list[np.ndarray]:
        interpreter.reset_all_variables()
        for details, value in zip(inputs, feed.values(), strict=True):
            scale, zero = details["quantization"]
            if scale:
                limits = np.iinfo(details["dtype"])
                value = np.clip(np.rint(value / scale) + zero, limits.min, limits.max)
            interpreter.set_tensor(details["index"], value.astype(details["dtype"]))
        interpreter.invoke()
        return [_real(interpreter.get_tensor(d["index"]), *d["quantization"]) for d in outputs]

    return run


def _real(value: np.ndarray, scale: float, zero: int) -> np.ndarray:
    return (value.astype(np.float32) - zero) * scale if scale else value


RUNTIMES = {"onnxruntime": _onnxruntime, "openvino": _openvino, "litert": _litert}
