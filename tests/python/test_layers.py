import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "tools/check_layers.py"


@pytest.mark.parametrize(
    ("file", "header", "exit_code"),
    [
        ("plan/a.cpp", '"bitwright/base/text.h"', 0),
        ("base/a.h", '"bitwright/ir/graph.h"', 1),
        ("data/a.cpp", '"bitwright/runtime/session.h"', 1),
        ("formats/onnx/a.cpp", "<onnx/onnx_pb.h>", 0),
        ("runtime/a.cpp", "<onnx/onnx_pb.h>", 1),
        ("algorithms/a.cpp", '"bitwright/formats/tflite/format.h"', 1),
        ("algorithms/a_test.cpp", '"bitwright/formats/tflite/format.h"', 0),
        ("unlisted/a.cpp", "<vector>", 1),
    ],
)
def test_the_layering_check(file, header, exit_code, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"#include {header}\n")

    checked = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True)

    assert (checked.returncode, file in checked.stderr) == (exit_code, bool(exit_code))
