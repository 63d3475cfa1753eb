"""A full disk, a kill in the middle of a write, and runs that write one path at once.

formats/onnx/replace_test.cpp has the moments between the renames of a model and its data.
"""

import concurrent.futures
import contextlib
import resource
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from language_models import genai_folder
from nets import PROGRAM, net
from tflite_models import Net

import bitwright


def onnx_model(folder):
    text = "(float[N,64] x) => (float[N,64] y) { a = MatMul(x, first) y = MatMul(a, second) }"
    onnx.save(net(text, first=(64, 256), second=(256, 64)), folder / "net.onnx")
    return folder / "net.onnx"


def tflite_model(folder):
    own = Net()
    y = own.op("FULLY_CONNECTED", [own.input([1, 256]), own.weights(64, 256), None], [1, 64])
    return own.save(folder / "net.tflite", [y])


# The model, the result's name and the options that lay it out.
LAYOUTS = {
    "onnx": (onnx_model, "m.onnx", {}),
    "external data": (onnx_model, "m.onnx", {"external_data": "weights"}),
    "shards": (onnx_model, "m.onnx", {"shard_size": 20_000}),
    "tflite": (tflite_model, "m.tflite", {}),
    "folder": (lambda folder: genai_folder(folder / "float"), "m", {}),
}
PRECISIONS = ["w8", "fp16-weights"]
ROOM = 6000  # bytes; less than either result's weights


class Saves:
    """Two results of one model. The first lies at `path`, in a folder of its own."""

    def __init__(self, folder, layout):
        make, name, self.options = LAYOUTS[layout]
        self.model, self.path = make(folder), folder / "out" / name
        self.results = [bitwright.quantize(self.model, precision=p, no_check=True, **self.options) for p in PRECISIONS]
        self.path.parent.mkdir()
        self.results[0].save(self.path)


@pytest.fixture(params=LAYOUTS)
def saves(request, tmp_path):
    return Saves(tmp_path, request.param)


def content(folder, hidden=True):
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if hidden or not name.startswith(".")}


@contextlib.contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_leaves_the_old_result_and_nothing_else(saves):
    before = content(saves.path.parent)
    for room in 0, ROOM:
        with pytest.raises(bitwright.Error, match=r"cannot write it.*has room"), room_for(room):
            saves.results[1].save(saves.path)
        assert content(saves.path.parent) == before


def test_a_kill_leaves_the_old_result_and_hinders_no_later_run(saves):
    script = f"""if True:
        import resource, signal, sys, bitwright
        result = bitwright.quantize(sys.argv[1], precision={PRECISIONS[1]!r}, no_check=True, **{saves.options})
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM}, {ROOM}))
        result.save(sys.argv[2])"""
    before = content(saves.path.parent)
    assert subprocess.run([sys.executable, "-c", script, saves.model, saves.path]).returncode == -signal.SIGXFSZ
    assert content(saves.path.parent, hidden=False) == before
    saves.results[1].save(saves.path)
    assert content(saves.path.parent, hidden=False) != before


def test_runs_at_once_all_succeed_and_leave_one_whole_result(saves):
    wholes = []
    for result in reversed(saves.results):
        result.save(saves.path)
        wholes.append(content(saves.path.parent))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            list(pool.map(lambda result: result.save(saves.path), saves.results * 2))
            assert content(saves.path.parent) in wholes


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    saves = Saves(tmp_path, "onnx")
    saves.path.chmod(0o600)
    saves.results[1].save(saves.path)
    assert saves.path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("action", "output"), [("quantize", "o.onnx"), ("convert", "o.onnx"), ("run", "o.npz"), ("calibrate", "o.stats")]
)
def test_a_command_says_that_there_is_no_room(tmp_path, action, output):
    model = onnx_model(tmp_path)
    np.save(tmp_path / "x.npy", np.ones((64, 64), "f"))
    (tmp_path / output).write_text("old")
    before = content(tmp_path)
    data = [] if action == "convert" else ["--data", tmp_path / "x.npy"]
    with room_for(ROOM):
        done = subprocess.run([*PROGRAM, action, model, "-o", tmp_path / output, *data], capture_output=True, text=True)
    assert done.returncode == 1
    assert "room" in done.stderr
    assert content(tmp_path) == before
