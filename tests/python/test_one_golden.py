"""The values that Samsung ONE's own tests expect."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from circle_files import Circle, save_samples
from nets import command

DATA = os.environ.get("BITWRIGHT_DATA")
CASES = sorted(Path(DATA, "golden/circle").glob("*.*.*")) if DATA else [None]

pytestmark = pytest.mark.skipif(not DATA, reason="BITWRIGHT_DATA is not set")


def check(path, expected):
    model = Circle(path)
    for name, fields in expected.items():
        tensor = model[name]
        for field, wanted in fields.items():
            found = np.asarray(getattr(tensor, field))
            assert found.size > 0, f"{name} has no {field}"
            # ONE's own allowances: its files disagree among themselves about ties.
            steps = 5 if tensor.dtype == "int64" else 1
            tolerance = {"rtol": 0, "atol": steps} if found.dtype.kind in "iu" else {"rtol": 1e-5}
            np.testing.assert_allclose(
                found.astype("d"), np.broadcast_to(wanted, found.shape), err_msg=f"{name} {field}", **tolerance
            )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case and case.name)
def test_each_step_gives_ones_values(case, tmp_path):
    expected = json.loads((case / "expected.json").read_text())
    model, start = case / "model.circle", expected["starts_from"]
    types = ["float32", expected["dtype"], expected["granularity"]]
    config = ["--config", case / expected["config"]] if "config" in expected else []
    if start == "weights":
        command("circle-quantizer", "--quantize_weights", *types, model, tmp_path / "wo_quantization")
    else:
        rounded, recorded = tmp_path / "fake_quantization", tmp_path / "record_minmax"
        command("circle-quantizer", "--quantize_dequantize_weights", *types, *config, model, rounded)
        if start == "inputs":
            arrays = np.load(case / "inputs.npz")
            data = save_samples(tmp_path / "data", *(arrays["in_" + tensor.name] for tensor in Circle(model).inputs))
            command("record-minmax", "--input_model", rounded, "--output_model", recorded, *data)
        ranged = recorded if start == "inputs" else model
        command("circle-quantizer", "--quantize_with_minmax", *types, *config, ranged, tmp_path / "quantization")
    for stage, tensors in expected["stages"].items():
        check(tmp_path / stage, tensors)
