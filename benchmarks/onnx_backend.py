#!/usr/bin/env python3
"""Takes the test cases of the `onnx` package through bitwright, and counts how each stage ends.

Exits with 1 on a fault: a crash, a hang, a file that does not load, or wrong outputs that nothing warned of.
"""

import argparse
import collections
import contextlib
import copy
import fnmatch
import json
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests

import bitwright

KINDS = ["node", "simple", "pytorch-converted", "pytorch-operator"]
QUANTIZING: dict[str, Any] = {
    "prepare": {"precision": "w8", "exclude": "*"},
    "w8": {"precision": "w8"},
    "int8": {"precision": "int8", "placement": "full"},
    "fp16": {"precision": "fp16"},
}
STAGES = ["read", "run", *QUANTIZING]
ENDS = ["right", "warned", "refused", "unjudged", "fault"]
LEAST_DB = 10  # Under this, the report must warn.
MOST_FLIPS = 0.1
MOST_SECONDS = 60
OLDEST_OPSET = 7  # ONNX Runtime promises nothing before it.


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict[str, Any]
    expected: list[Any]


def feeds(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def as_arrays(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_arrays(member) for member in value]
    return value if value is None else np.asarray(value)


def stored(path: Path, value: onnx.ValueInfoProto) -> Any:
    if value.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return onnx.load_tensor(path)


def cases_of(kind: str) -> Iterator[Case]:
    """Nothing for a kind that this release of `onnx` does not hold."""
    if kind != "node" and not Path(DATA_DIR, kind).is_dir():
        return
    with warnings.catch_warnings(action="ignore"):
        tests = sorted(load_model_tests(kind=kind), key=lambda test: test.name)
    for test in tests:
        if test.model and test.data_sets:
            model, (inputs, outputs) = test.model, test.data_sets[0]
        else:
            model, folder = onnx.load(f"{test.model_dir}/model.onnx"), Path(f"{test.model_dir}/test_data_set_0")
            inputs = [stored(folder / f"input_{i}.pb", value) for i, value in enumerate(feeds(model))]
            outputs = [stored(folder / f"output_{i}.pb", value) for i, value in enumerate(model.graph.output)]
        named = {value.name: as_arrays(array) for value, array in zip(feeds(model), inputs, strict=True)}
        yield Case(f"{kind}/{test.name}", model, named, as_arrays(list(outputs)))


def frozen(case: Case) -> Case | None:
    """With its tensor inputs after the first as constants, as a layer's weights would be."""
    names = [value.name for value in feeds(case.model)[1:] if value.type.HasField("tensor_type")]
    if not names:
        return None
    model = copy.deepcopy(case.model)
    model.ir_version = max(model.ir_version, 4)  # Before that, constants had to be inputs too.
    model.graph.initializer.extend(numpy_helper.from_array(case.inputs[name], name) for name in names)
    del model.graph.input[:]
    model.graph.input.extend(value for value in case.model.graph.input if value.name not in names)
    inputs = {name: array for name, array in case.inputs.items() if name not in names}
    return Case(f"{case.name}/frozen", model, inputs, case.expected)


def oldest(case: Case) -> Case | None:
    """Under the oldest opset in which ONNX's checker accepts it, from where bitwright has to raise it again."""
    model = copy.deepcopy(case.model)
    model.ir_version = min(model.ir_version, 10)
    for opset in model.opset_import:
        for version in range(OLDEST_OPSET, 0 if opset.domain else opset.version):
            opset.version = version
            with contextlib.suppress(onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
                onnx.checker.check_model(model, full_check=True)
                return Case(f"{case.name.removesuffix('/frozen')}/oldest", model, case.inputs, case.expected)
    return None


def variants(case: Case) -> list[Case]:
    with_constants = frozen(case)
    return [own for own in (case, with_constants, oldest(with_constants or case)) if own]


def outputs_of(path: Path, case: Case) -> list[Any] | str:
    """What ONNX Runtime computes, or its complaint."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return list(onnxruntime.InferenceSession(path, options).run(None, case.inputs))
    except Exception as error:  # The runtime's errors have no common base.
        return str(error)


def agree(expected: Any, actual: Any, rounded: bool = False) -> bool:
    """To ONNX's own tolerance; if `rounded`, as well as a report without warnings promises."""
    if isinstance(expected, list):
        same_length = isinstance(actual, list) and len(expected) == len(actual)
        return same_length and all(agree(*pair, rounded) for pair in zip(expected, actual, strict=True))
    if expected is None or actual is None or expected.shape != actual.shape:
        return expected is actual
    if expected.dtype.kind in "biuOU":
        return bool(np.sum(expected != actual) <= rounded * MOST_FLIPS * expected.size)
    expected, actual = expected.astype("d"), actual.astype("d")
    if np.allclose(actual, expected, rtol=1e-3, atol=1e-5, equal_nan=True):
        return True
    finite = np.isfinite(expected)
    noise = np.sum((actual[finite] - expected[finite]) ** 2)
    return rounded and bool(noise <= np.sum(expected[finite] ** 2) / 10 ** (LEAST_DB / 10))


def takes_numbers(case: Case) -> bool:
    return bool(case.inputs) and all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in case.inputs.values())


def attempt(stage: str, case: Case, source: Path, judged: bool) -> tuple[str, str]:
    """`judged` says that ONNX Runtime can run the case as it came."""
    written, data, cautions = source.with_name("out.onnx"), source.with_name("data"), []
    if stage == "run":
        arrays = list(bitwright.run(source, data, threads=1).values())
        if any(node.op_type == "QuantizeLinear" for node in case.model.graph.node):
            return "unjudged", ""  # Codes come as the real numbers that they stand for.
        # The axis that counts samples stands before an output's own, or in place of a batch of one.
        pairs = zip(arrays, case.expected, strict=True)
        actual: Any = [array if array.shape == np.shape(own) else array[0] for array, own in pairs]
    else:
        if stage == "read":
            bitwright.convert(source, written)
        else:
            samples = data if stage == "int8" or (judged and stage != "prepare" and takes_numbers(case)) else None
            result = bitwright.quantize(source, samples, threads=1, **QUANTIZING[stage])
            result.save(written)
            cautions = [line for line in result.report.warnings if line.startswith("output ")]
        actual = outputs_of(written, case) if judged else None
    if not judged:
        return "unjudged", ""
    if isinstance(actual, str):
        return "fault", actual
    if agree(case.expected, actual, rounded=stage in ("w8", "int8", "fp16")):
        return "right", ""
    return ("warned", cautions[0]) if cautions and stage != "prepare" else ("fault", "wrong outputs")


def is_refusal(error: bitwright.Error) -> bool:
    """The check stops a result that does not load or breaks a rule, but that is still bitwright's fault."""
    if "implementation for QuantizeLinear" in str(error):  # The runtime loads some opsets that it cannot quantize in.
        return True
    return "the result" not in str(error) and (error.exit_code != 3 or "its check: output " in str(error))


def try_case(case: Case, stages: list[str]) -> dict[str, tuple[str, str]]:
    signal.alarm(MOST_SECONDS)
    ends = {}
    with tempfile.TemporaryDirectory() as name, np.errstate(all="ignore"):
        source, data = Path(name, "model.onnx"), Path(name, "data")
        onnx.save(case.model, source)
        data.mkdir()
        for index, (key, array) in enumerate(case.inputs.items()):
            if isinstance(array, np.ndarray):
                onnx.save_tensor(numpy_helper.from_array(array, key), data / f"input_{index}.pb")
        before = outputs_of(source, case)
        is_random = any(node.op_type.startswith(("Bernoulli", "Random")) for node in case.model.graph.node)
        judged = not isinstance(before, str) and not is_random
        if judged and not agree(case.expected, before):  # An older opset may mean something else.
            case.expected = list(before)
        for stage in stages:
            try:
                ends[stage] = attempt(stage, case, source, judged)
            except bitwright.Error as error:
                ends[stage] = "refused" if is_refusal(error) else "fault", str(error).replace(f"{name}/", "")
            except Exception as error:
                ends[stage] = "fault", repr(error)
    signal.alarm(0)
    return ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], help="cases to take, such as 'node/test_conv*'")
    parser.add_argument("--skip", default="", metavar="GLOB", help="cases to leave out, such as '*_expanded*'")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument(
        "--log", type=argparse.FileType("w"), default=os.devnull, help="gets a line of JSON for each case"
    )
    args = parser.parse_args()
    originals = [case for kind in KINDS for case in cases_of(kind)]
    chosen = [case for case in originals if any(fnmatch.fnmatch(case.name, glob) for glob in args.globs)]
    cases = [own for case in chosen if not fnmatch.fnmatch(case.name, args.skip) for own in variants(case)]
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    worker = ProcessPoolExecutor(1)
    for case in cases:
        try:
            ends = worker.submit(try_case, case, args.stages).result()
        except BrokenExecutor:
            ends = dict.fromkeys(args.stages, ("fault", "a crash or a hang in one of the stages"))
            worker = ProcessPoolExecutor(1)
        print(json.dumps({"case": case.name, **ends}), file=args.log, flush=True)
        for stage, (end, message) in ends.items():
            counts[stage, end] += 1
            if end == "fault":
                print(f"{case.name}, {stage}: {message}", flush=True)
    worker.shutdown()
    kinds = collections.Counter(case.name.split("/")[2 if case.name.count("/") > 1 else 0] for case in cases)
    print(json.dumps({"onnx": onnx.__version__, "onnxruntime": onnxruntime.__version__, **kinds}))
    for stage in args.stages:
        print(json.dumps({"stage": stage, **{end: counts[stage, end] for end in ENDS}}))
    sys.exit(any(end == "fault" for _, end in counts))


if __name__ == "__main__":
    main()
