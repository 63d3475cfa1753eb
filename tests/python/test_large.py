"""What changes for models with many weights, and for those with external data."""

import itertools
import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from nets import PROGRAM, command, net, normal, outputs, snr


def test_a_model_that_is_checked_alone_gets_the_right_figures(tmp_path):
    model, out, report = tmp_path / "model.onnx", tmp_path / "out.onnx", tmp_path / "report.json"
    text = "(float[1,2048] x) => (float[1,17000] y) { y = MatMul(x, w) }"
    onnx.save(net(text, w=np.tile(normal(2048, 1000), 17)), model)  # 133 MB
    samples = normal(4, 2048, seed=2)
    np.save(tmp_path / "x.npy", samples)
    options = ["--precision", "fp16-weights", "--effort", "fast", "--eval-data", tmp_path / "x.npy"]
    command("quantize", model, "-o", out, "--report", report, *options)
    measured = snr(outputs(model, samples), outputs(out, samples))
    assert measured > 60
    assert json.loads(report.read_text())["outputs"][0]["snr_db"] == pytest.approx(measured, abs=0.1)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_transposed_weight_is_folded(tmp_path, order):
    weight = normal(37, 5, 101)
    text = f"(float[1] x) => (float[A,B,C] y) {{ t = Transpose<perm={list(order)}>(w) y = Add(x, t) }}"
    onnx.save(net(text, w=weight), tmp_path / "model.onnx")
    command("quantize", tmp_path / "model.onnx", "-o", tmp_path / "out.onnx")
    assert "Transpose" not in [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node]
    assert np.array_equal(outputs(tmp_path / "out.onnx", np.zeros(1, "f")), weight.transpose(order))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace to stop the command between two renames")
def test_a_kill_between_renames_leaves_a_whole_model(tmp_path):
    text = "(float[1,64] x) => (float[1,64] y) { a = MatMul(x, w) y = Add(a, b) }"
    onnx.save(net(text, w=normal(64, 64), b=normal(64)), tmp_path / "old.onnx")
    onnx.save(net(text, w=normal(64, 64, seed=2), b=normal(64, seed=2)), tmp_path / "new.onnx")
    samples, out = normal(2, 64), tmp_path / "out" / "out.onnx"
    old, new = (outputs(tmp_path / name, samples) for name in ("old.onnx", "new.onnx"))
    options = ["-o", str(out), "--external-data", "out.data"]
    for renames in itertools.count(1):
        shutil.rmtree(out.parent, ignore_errors=True)
        out.parent.mkdir()
        command("convert", tmp_path / "old.onnx", *options)
        strace = ["strace", "-o", tmp_path / "log", "-e", f"inject=/^rename:signal=KILL:when={renames}"]
        done = subprocess.run([*strace, *PROGRAM, "convert", tmp_path / "new.onnx", *options], check=False)
        left = outputs(out, samples)
        if done.returncode == 0:
            break
        assert done.returncode == -9
        assert np.allclose(left, old) or np.allclose(left, new)
    assert renames > 2
    assert np.allclose(left, new)
    assert sorted(path.name for path in out.parent.iterdir()) == ["out.data", "out.onnx"]
