"""bitwright.record: the user's code goes on as before, and the folder holds what it sent."""

import concurrent.futures
import os
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import net, normal, session
from onnxruntime import OrtValue
from tflite_models import Net

import bitwright

A, B = normal(2, 4, seed=1), normal(2, 4, seed=2)


def recorded(folder):
    return [dict(np.load(file)) for file in sorted(folder.glob("*.npz"))]


def assert_holds(folder, *feeds):
    assert [list(own) for own in recorded(folder)] == [list(own) for own in feeds]
    for own, wanted in zip(recorded(folder), feeds, strict=True):
        for name in wanted:
            np.testing.assert_array_equal(own[name], wanted[name], strict=True)


def load(tmp_path, text):
    onnx.save(net(text), tmp_path / "net.onnx")
    return session(tmp_path / "net.onnx")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "feeds" / "net"


@pytest.fixture
def negate(tmp_path):
    return load(tmp_path, "(float[N,4] x) => (float[N,4] y) { y = Neg(x) }")


def test_stands_in_for_a_session(negate, folder):
    recorder = bitwright.record(negate, folder)
    assert isinstance(recorder, onnxruntime.InferenceSession)
    assert recorder.get_outputs()[0].name == "y"
    recorder.label = "mine"
    assert negate.label == "mine"

    np.testing.assert_array_equal(recorder.run(["y"], {"x": A})[0], -A)
    recorder.run(output_names=None, input_feed={"x": B.tolist()}, run_options=onnxruntime.RunOptions())
    [y] = recorder.run_with_ort_values(["y"], {"x": OrtValue.ortvalue_from_numpy(A)})
    np.testing.assert_array_equal(y.numpy(), -A)
    recorder.run(None, {"x": OrtValue.ortvalue_from_numpy(B)})
    recorder.run(None, {"x": np.asfortranarray(A)})
    with pytest.raises(Exception, match="INVALID_ARGUMENT"):
        recorder.run(None, {"x": A.T})
    assert_holds(folder, {"x": A}, {"x": B}, {"x": A}, {"x": B}, {"x": A})
    np.testing.assert_array_equal(bitwright.run(folder.parents[1] / "net.onnx", folder)["y"], -np.stack([A, B] * 3)[:5])


def test_a_vector_of_values(negate, folder):
    native = onnxruntime.capi._pybind_state
    feeds, fetches = native.OrtValueVector(), native.OrtValueVector()
    feeds.push_back(OrtValue.ortvalue_from_numpy(A)._get_c_value())
    cpu = onnxruntime.OrtDevice.make("cpu", 0)._get_c_device()
    recorder = bitwright.record(negate, folder)
    recorder.run_with_ortvaluevector(onnxruntime.RunOptions(), ["x"], feeds, ["y"], fetches, [cpu])
    np.testing.assert_array_equal(fetches[0].numpy(), -A)
    assert_holds(folder, {"x": A})


def test_another_process_leaves_the_files_of_the_first(negate, folder, monkeypatch):
    recorder = bitwright.record(negate, folder, samples=1)
    recorder.run(None, {"x": A})
    monkeypatch.setattr(os, "getpid", lambda: -1)  # As after a fork.
    recorder.run(None, {"x": B})
    assert_holds(folder, {"x": A}, {"x": B})


def test_an_asynchronous_run(negate, folder, tmp_path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    recorder = bitwright.record(onnxruntime.InferenceSession(tmp_path / "net.onnx", options), folder)
    done = threading.Event()
    recorder.run_async(["y"], {"x": A}, lambda outputs, event, error: event.set(), done)
    assert done.wait(60)
    assert_holds(folder, {"x": A})


@pytest.mark.parametrize("way", ["array", "value", "address"])
def test_a_binding_gives_what_its_memory_held_before_each_run(negate, folder, way):
    recorder = bitwright.record(negate, folder)
    binding = recorder.io_binding()
    x = A.copy()
    if way == "array":
        binding.bind_cpu_input("x", x)
    elif way == "value":
        binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(x))
    else:
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    recorder.run_with_iobinding(binding)
    recorder.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], A)
    assert_holds(folder, {"x": A}, {"x": -A})
    with pytest.raises(bitwright.Error, match="io_binding"):
        recorder.run_with_iobinding(negate.io_binding())


def test_any_names_and_empty_and_scalar_inputs(tmp_path, folder):
    names = ["file", "allow_pickle", "../a/b:0 é.npy"]
    model = net("(float[N,4] a, float[M,4] b, float c) => (float[K,4] y) { d = Concat<axis=0>(a, b) y = Mul(d, c) }")
    for port, name in zip(model.graph.input, names, strict=True):
        for node in model.graph.node:
            node.input[:] = [name if own == port.name else own for own in node.input]
        port.name = name
    onnx.save(model, tmp_path / "net.onnx")
    feeds = dict(zip(names, [A, B[:0], np.array(2, "f")], strict=True))
    bitwright.record(session(tmp_path / "net.onnx"), folder).run(None, feeds)
    assert_holds(folder, feeds)
    np.testing.assert_array_equal(bitwright.run(model, folder)["y"], 2 * A[None])


def test_a_long_run_is_drawn_from_evenly_and_rare_calls_survive(tmp_path, folder):
    text = "(float[N] x, float[M] past, bool[1] on) => (float[K] y) { y = Concat<axis=0>(x, past) }"
    recorder = bitwright.record(load(tmp_path, text), folder, samples=42)
    for step in range(2000):
        feeds = {"x": np.float32([step]), "past": np.zeros(int(step != 3), "f"), "on": np.array([step != 1500])}
        recorder.run(None, feeds)
    steps = [int(own["x"][0]) for own in recorded(folder)]
    assert len(steps) == len(os.listdir(folder)) == 42
    assert steps == sorted(steps)
    assert {3, 1500} <= set(steps)
    assert np.histogram(steps, 4, (0, 2000))[0].min() >= 5


def test_the_size_is_bounded_under_threads(negate, folder):
    recorder = bitwright.record(negate, folder, max_size=10 * A.nbytes)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: recorder.run(None, {"x": np.full_like(A, step)}), range(200)))
    assert len({own["x"][0, 0] for own in recorded(folder)}) == len(os.listdir(folder)) == 10


def test_what_the_folder_held_stays(negate, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bitwright.record(negate, folder).run(None, {"x": A})
    np.savez(folder / "0.npz", x=2 * A)
    (folder / "notes.txt").write_text("mine")
    recorder = bitwright.record(negate, "feeds/net", samples=1)
    monkeypatch.chdir(folder)
    for _ in range(20):
        recorder.run(None, {"x": B})
    assert_holds(folder, {"x": 2 * A}, {"x": A}, {"x": B})
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_no_file(negate, folder, monkeypatch):
    def fill_the_disk(file, *_, **__):
        file.write(b"half")
        assert not list(folder.glob("[!.]*"))
        raise OSError(28, "No space left on device")

    recorder = bitwright.record(negate, folder)
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    with pytest.raises(bitwright.Error, match="No space left"):
        recorder.run(None, {"x": A})
    assert os.listdir(folder) == []


def test_refusals(negate, folder, tmp_path):
    for arguments, options, message in [
        (("net.onnx", folder), {}, "cannot record a str"),
        ((negate, tmp_path / "net.onnx"), {}, "cannot make this folder"),
        ((negate, ""), {}, "pass a path"),
        ((negate, folder), {"samples": 0}, "1 or more"),
        ((negate, folder), {"max_size": "2GB"}, "number of bytes"),
        ((load(tmp_path, "(string[1] x) => (string[1] y) { y = Identity(x) }"), folder), {}, "'x' is tensor.string"),
    ]:
        with pytest.raises(bitwright.Error, match=message):
            bitwright.record(*arguments, **options)
    assert not folder.exists()


def subtraction(path, names):
    """The signature "main" subtracts `b` from `a`, and "../other" negates `a`."""

    def signature(key, graph, inputs, output):
        def ports(indices):
            return [schema.TensorMapT(name, index) for name, index in indices.items()]

        return schema.SignatureDefT(ports(inputs), ports({"y": output}), key, graph.index)

    model = Net()
    b, a = (model.input([None, 4]) for _ in names)
    model.graph.inputs = [a, b]
    model.graph.tensors[a].name, model.graph.tensors[b].name = names
    y = model.op("SUB", [a, b], [None, 4], name="y")
    other = model.subgraph()
    x = other.input([None, 4], name="other_a:0")
    other.returns([other.op("NEG", [x], [None, 4])])
    model.model.signatureDefs = [
        signature("main", model, {"a": a, "b": b}, y),
        signature("../other", other, {"a": x}, other.graph.outputs[0]),
    ]
    return model.save(path, [y])


@pytest.mark.parametrize("names", [("main_a:0", "main_b:0"), ("same", "same"), ("", "")])
def test_stands_in_for_an_interpreter(tmp_path, folder, names):
    path = subtraction(tmp_path / "net.tflite", names)
    recorder = bitwright.record(Interpreter(str(path)), folder)
    assert isinstance(recorder, Interpreter)
    a, b = (each["index"] for each in recorder.get_input_details())
    with pytest.raises(RuntimeError, match="not ready"):
        recorder.invoke()
    recorder.resize_tensor_input(a, A.shape)
    recorder.resize_tensor_input(b, B.shape)
    recorder.allocate_tensors()
    recorder.set_tensor(a, A)
    recorder.tensor(b)()[:] = B
    recorder.invoke()
    np.testing.assert_array_equal(recorder.get_tensor(recorder.get_output_details()[0]["index"]), A - B)
    np.testing.assert_array_equal(recorder.get_signature_runner("main")(b=A, a=B)["y"], B - A)
    np.testing.assert_array_equal(recorder.get_signature_runner("../other")(a=A)["y"], -A)

    np.testing.assert_array_equal(bitwright.run(path, folder)["y"], [A - B, B - A])
    assert_holds(folder / "signature-..%2Fother", {"other_a:0": A})


def test_a_signature_runner_and_an_empty_tensor_of_litert(tmp_path, folder):
    model = Net()
    x, past = model.input([1, 4], name="x"), model.input([None, 4], name="past")
    path = model.save(tmp_path / "cache.tflite", [model.op("CONCATENATION", [past, x], [None, 4], name="y", axis=0)])
    recorder = bitwright.record(Interpreter(str(path)), folder)
    recorder.resize_tensor_input(past, [0, 4])
    recorder.allocate_tensors()
    recorder.set_tensor(x, A[:1])
    recorder.invoke()
    assert_holds(folder, {"x": A[:1], "past": B[:0]})
    np.testing.assert_array_equal(bitwright.run(path, folder)["y"], A[:1])

    path = subtraction(tmp_path / "net.tflite", ("a:0", "b:0"))
    bitwright.record(Interpreter(str(path)).get_signature_runner("main"), tmp_path / "runner")(a=A, b=B)
    np.testing.assert_array_equal(bitwright.run(path, tmp_path / "runner")["y"], [A - B])
