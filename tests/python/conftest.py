import os
import signal
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Importing onnxruntime, as the tests do, would start its telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
SANITIZED = "libclang_rt" in os.environ.get("LD_PRELOAD", "")
# These load their plug-ins in ways that a sanitizer's runtime breaks, so there they count as not installed.
if SANITIZED:
    sys.modules.update(onert=None, openvino=None)


def pytest_runtest_setup(item):
    if SANITIZED and (mark := item.get_closest_marker("unsanitized")):
        pytest.skip(f"under a sanitizer: {mark.args[0]}")


@pytest.fixture
def proto():
    """Two convolutions with random weights."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[N,3,8,8] x) => (float[N,8,4,4] y) {
            [first] a = Conv(x, w1)
            b = Relu(a)
            [second] y = Conv(b, w2)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"w1": (16, 3, 3, 3), "w2": (8, 16, 3, 3)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.2, shape).astype("f"), name))
    return model


@pytest.fixture
def model(proto, tmp_path):
    onnx.save(proto, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.fixture
def samples():
    return np.random.default_rng(1).normal(size=(32, 3, 8, 8)).astype("f")


@pytest.fixture
def samples_file(samples, tmp_path):
    np.savez(tmp_path / "samples.npz", x=samples)
    return tmp_path / "samples.npz"
