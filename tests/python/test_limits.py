"""Past each limit of docs/limits.md the command refuses at once: it runs under caps on memory and on CPU time."""

import io
import os
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import onnx
import pytest
from nets import PROGRAM, net, normal
from tflite_models import Net

pytestmark = pytest.mark.unsanitized("its shadow memory passes the cap")

MEMORY = 1 << 30
CPU_SECONDS = 10
DOUBLING = " ".join(f"c{i + 1} = Concat<axis=0>(c{i}, c{i})" for i in range(40))


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(line, code=1):
    """All that the command prints, on one line. Each thread would reserve memory."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    arguments = [*PROGRAM, *line.split(), "--threads", "1"]
    done = subprocess.run(arguments, preexec_fn=cap, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", normal(8, 8))
    save_summing("h = Neg(a)")
    return tmp_path


def save_summing(nodes, **constants):
    """A model that adds the sum of `h` to its layer's output `a`."""
    graph = f"a = MatMul(x, w) {nodes} sum = ReduceSum<keepdims=0>(h) y = Add(a, sum)"
    model = net(f"(float[1,8] x) => (float[1,8] y) {{ {graph} }}", w=(8, 8), **constants)
    onnx.save(model, "m.onnx")
    return model


def save_hollow(name, size, start=b""):
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(len(start) + size)


def npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


@pytest.mark.parametrize(
    ("nodes", "constants", "limit"),
    [
        ("h = ConstantOfShape(n)", {"n": [300_000, 300_000]}, "64.00 GB"),
        ("h = Expand(a, n)", {"n": [10**10, 8]}, "64.00 GB"),
        ("k = Range(zero, end, one) h = Add(k, k)", {"zero": 0.0, "end": 1e11, "one": 1.0}, "64.00 GB"),
        (DOUBLING + " h = Neg(c40)", {"c0": (2, 64)}, "64.00 GB"),
        ("k = ConstantOfShape<value=int64[1]{1}>(n) h = Expand(a, k)", {"n": [10**9]}, "64;"),
    ],
    ids=["filled", "expanded", "a long vector", "a doubled constant", "axes"],
)
def test_a_small_model_that_computes_a_huge_tensor(nodes, constants, limit):
    save_summing(nodes, **constants)
    assert f"limit of {limit}" in capped("quantize m.onnx -o o.onnx --data x.npy")
    assert f"limit of {limit}" in capped("run m.onnx -o o.npz --data x.npy")


def test_a_doubled_shape_is_neither_followed_nor_folded():
    save_summing(f"c0 = Shape(a) {DOUBLING} h = Cast<to=1>(c40)")
    capped("quantize m.onnx -o o.onnx --no-check", code=0)
    assert os.path.getsize("o.onnx") < 10_000_000


def test_a_long_vector_within_the_limit_costs_nothing():
    onnx.save(net("(float[100000000] x) => (float[100000000] y) { a = Add(x, x) y = Mul(a, k) }", k=2.0), "m.onnx")
    capped("quantize m.onnx -o o.onnx --precision fp16", code=0)


def test_without_data_a_huge_input_is_quantized_and_not_run(folder):
    sizes = [100_000, 100_000, 64]
    onnx.save(net(f"(float{sizes} x) => (float{sizes} y) {{ y = MatMul(x, w) }}", w=(64, 64)), "m.onnx")
    lite = Net()
    y = lite.op("FULLY_CONNECTED", [lite.input(sizes), lite.weights(64, 64), None], sizes, keep_num_dims=True)
    lite.save(folder / "m.tflite", [y])
    for suffix in "onnx", "tflite":
        assert "limit of 64.00 GB" in capped(f"quantize m.{suffix} -o o.{suffix}", code=0)


def test_a_small_tflite_model_that_computes_a_huge_tensor(folder):
    lite = Net()
    a = lite.op("FULLY_CONNECTED", [lite.input([1, 8]), lite.weights(8, 8), None], [1, 8])
    h = lite.op("FILL", [[300_000, 300_000], 1.0], [300_000, 300_000])
    lite.save(folder / "m.tflite", [lite.op("ADD", [a, lite.op("SUM", [h, [0, 1]], [])], [1, 8])])
    assert "limit of 64.00 GB" in capped("quantize m.tflite -o o.tflite --data x.npy")
    assert "limit of 64.00 GB" in capped("run m.tflite -o o.npz --data x.npy")


def test_a_huge_sparse_constant():
    model = save_summing("h = Neg(sparse)")
    parts = onnx.numpy_helper.from_array(normal(1), "sparse"), onnx.numpy_helper.from_array(np.array([3]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [300_000, 300_000]))
    onnx.save(model, "m.onnx")
    assert "limit" in capped("quantize m.onnx -o o.onnx --data x.npy")


def field(number, content):
    """A message as a field of another, in protobuf's wire format, whose library refuses to nest so deeply."""
    size, length = len(content), b""
    while size >= 0x80:
        size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


@pytest.mark.parametrize(
    ("level", "outer"), [((6, 5, 1), (7,)), ((1, 4), (2, 13, 7))], ids=["subgraphs", "sequences of sequences"]
)
def test_deep_nesting_in_onnx(folder, level, outer):
    content = b""
    for number in level * 5000 + outer:
        content = field(number, content)
    (folder / "m.onnx").write_bytes((folder / "m.onnx").read_bytes() + content)
    assert "limit of 32" in capped("quantize m.onnx -o o.onnx")


def test_deep_calls_in_tflite(folder):
    lite = Net()
    graphs = [lite, *(lite.subgraph() for _ in range(500))]
    for graph, inner in zip(graphs, [*graphs[1:], None], strict=True):
        x = graph.input([1], "bool")
        branches = {"then_subgraph_index": inner.index, "else_subgraph_index": inner.index} if inner else {}
        graph.returns([graph.op("IF", [x, x], [1], "bool", **branches) if inner else x])
    lite.save(folder / "m.tflite", lite.graph.outputs)
    assert "limit of 32" in capped("quantize m.tflite -o o.tflite")


@pytest.mark.parametrize(
    ("name", "line", "code"),
    [
        ("r.json", "quantize m.onnx -o o.onnx --recipe r.json", 2),
        ("t.json", "quantize m.onnx -o o.onnx --target t.json", 1),
        ("t.json", "quantize m.onnx -o o.onnx --range-table t.json", 1),
        ("hub/config.json", "quantize hub -o o", 1),
        ("m-symbol.json", "quantize m-symbol.json --params x.npy -o o.onnx", 1),
    ],
    ids=["recipe", "target", "range table", "folder", "symbol"],
)
def test_deep_or_huge_json(folder, name, line, code):
    (folder / "hub").mkdir()
    (folder / "hub/model.onnx").write_bytes((folder / "m.onnx").read_bytes())
    (folder / name).write_text('{\n"a": ' + "[" * 500_000)
    assert "line 2: nested too deeply, past the limit of 64" in capped(line, code)
    save_hollow(name, 10**10)
    assert "10.00 GB, which is over the limit" in capped(line)


def test_an_object_with_many_keys_is_read_in_linear_time(folder):
    (folder / "r.json").write_text("{" + ",".join(f'"k{i}": 0' for i in range(300_000)) + "}")
    assert "k0" in capped("quantize m.onnx -o o.onnx --recipe r.json", code=2)


@pytest.mark.parametrize("options", ["--data big.txt", "--data x.npy --max-drop 1 --labels big.txt"])
def test_a_huge_list(options):
    save_hollow("big.txt", 10**10)
    assert "over the limit of 256.0 MB" in capped(f"quantize m.onnx -o o.onnx {options}")


@pytest.mark.parametrize(("shape", "limit"), [((1, 10**9), "2.00 GB"), ((2 * 10**8, 1), "100000000")])
def test_a_huge_sample_or_too_many(shape, limit):
    onnx.save(net("(float[1,N] x) => (float[1,N] y) { y = Neg(x) }"), "m.onnx")
    save_hollow("x.npy", 4 * shape[0] * shape[1], npy_header(shape))
    assert f"over the limit of {limit}" in capped("run m.onnx -o o.npz --data x.npy")


def test_an_archive_that_unpacks_to_too_much():
    onnx.save(net("(float[1,N] x) => (float[1,N] y) { y = Neg(x) }"), "m.onnx")
    header = npy_header((10**5, 10**6))
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header + bytes(100_000))
        archive.getinfo("x.npy").file_size = len(header) + 4 * 10**11
    assert "over the limit of 64.00 GB" in capped("run m.onnx -o o.npz --data x.npz")


def png(side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(100))]
    framed = (struct.pack(">I", len(own) - 4) + own + struct.pack(">I", zlib.crc32(own)) for own in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg(side):
    frame = b"\xff\xc2" + struct.pack(">HBHHBBBB", 11, 8, side, side, 1, 1, 0x11, 0)
    return b"\xff\xd8" + frame + b"\xff\xda" + struct.pack(">HBBBBBB", 8, 1, 1, 0, 0, 0, 0)


@pytest.mark.parametrize("content", [png(60_000), jpeg(60_000)], ids=["png", "jpeg"])
def test_a_huge_image(folder, content):
    onnx.save(net("(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Neg(x) }"), "m.onnx")
    (folder / "a.png").write_bytes(content)
    assert "60000x60000 pixels are over the limit" in capped("run m.onnx -o o.npz --data a.png")
