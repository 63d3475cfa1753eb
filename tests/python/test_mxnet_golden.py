"""Checkpoints against the outputs that MXNet itself gave."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import bitwright

DATA = os.environ.get("BITWRIGHT_DATA")
GOLDEN = Path(DATA or "", "golden/mxnet")
CASES = sorted(path.stem for path in GOLDEN.glob("*.npz")) if DATA else [None]

pytestmark = pytest.mark.skipif(not DATA, reason="BITWRIGHT_DATA is not set")


def symbol_of(case):
    own = GOLDEN / f"{case}-symbol.json"
    return own if own.exists() else Path(DATA, "models/mxnet", f"{case.removesuffix('_large')}-symbol.json")


def arrays_of(case):
    with np.load(GOLDEN / f"{case}.npz") as file:
        inputs = {name[3:]: file[name] for name in file if name.startswith("in_")}
        return inputs, [file[f"out_{i}"] for i in range(len(file) - len(inputs))]


def check(model, inputs, expected):
    session = onnxruntime.InferenceSession(model)
    assert {port.name for port in session.get_inputs()} == set(inputs)
    for port, found, wanted in zip(session.get_outputs(), session.run(None, inputs), expected, strict=True):
        assert found.shape == wanted.shape, port.name
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * max(1, abs(wanted).max()), err_msg=port.name)


@pytest.mark.parametrize("case", CASES)
def test_converts_without_shapes(case, tmp_path):
    bitwright.convert(symbol_of(case), tmp_path / "model.onnx")
    check(tmp_path / "model.onnx", *arrays_of(case))


@pytest.mark.parametrize("case", CASES)
def test_converts_with_shapes(case, tmp_path):
    inputs, expected = arrays_of(case)
    shapes = {name: array.shape for name, array in inputs.items()}
    bitwright.convert(symbol_of(case), tmp_path / "model.onnx", input_shape=shapes)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    check(tmp_path / "model.onnx", inputs, expected)


@pytest.mark.parametrize("case", CASES)
def test_preparing_for_quantization_keeps_the_outputs(case, tmp_path):
    inputs, expected = arrays_of(case)
    data = {name: array[None] for name, array in inputs.items()}
    bitwright.quantize(symbol_of(case), data, exclude="*", effort="fast", quiet=True).save(tmp_path / "model.onnx")
    if case == "embedding_sequence":  # Quantizing drops its round trip through float16.
        expected[4] = inputs["data"]
    check(tmp_path / "model.onnx", inputs, expected)
