"""The data layouts of Samsung ONE and ONNX Runtime. The model returns its inputs, so the outputs show what was read."""

import subprocess
import sys

import h5py
import numpy as np
import onnx
import onnx.parser
import pytest
from nets import command, normal

import bitwright

COUNT = 12  # past 10, where the order of names and of numbers differ
X = normal(COUNT, 1, 2, 3)
N = np.arange(COUNT * 2, dtype="int32").reshape(COUNT, 1, 2)


@pytest.fixture
def model(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        echo (float[B,2,3] x, int32[B,2] n) => (float[B,2,3] x2, int32[B,2] n2) { x2 = Identity(x) n2 = Identity(n) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "echo.onnx")
    return tmp_path / "echo.onnx"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def assert_read(model, data):
    result = bitwright.run(model, data, threads=3)
    np.testing.assert_array_equal(result["x2"], X[:, 0])
    np.testing.assert_array_equal(result["n2"], N[:, 0])


def refusal(model, data):
    with pytest.raises(bitwright.Error) as raised:
        bitwright.run(model, data)
    return str(raised.value)


def save_hdf5(path, raw=False):
    with h5py.File(path, "w") as file:
        group = file.create_group("value")
        if raw:
            group.attrs["rawData"] = "1"
        for i in range(COUNT):
            for k, array in enumerate([X[i], N[i]]):
                group[f"{i}/{k}"] = np.frombuffer(array.tobytes(), "uint8") if raw else array
    return path


@pytest.mark.parametrize(("name", "raw"), [("a.h5", False), ("a.HDF5", True)])
def test_hdf5(model, tmp_path, name, raw):
    assert_read(model, save_hdf5(tmp_path / name, raw))


def test_the_command_reads_hdf5(model, tmp_path):
    command("run", model, "--data", save_hdf5(tmp_path / "a.h5"), "-o", tmp_path / "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["x2"], X[:, 0])


@pytest.mark.parametrize(
    ("member", "content", "expected"),
    [
        ("value", None, "no group /value"),
        ("value/3", None, "no group /value/3"),
        ("value/3/1", None, "a.h5[3]: it has 1 dataset"),
        ("value/3/0", normal(1, 3, 2), "a.h5[3]: the array has shape [1,3,2]"),
        ("value/3/0", X[0] * np.nan, "NaN"),
        ("value/3/0", "text", "not numbers"),
    ],
)
def test_a_flaw_in_hdf5_is_named(model, tmp_path, member, content, expected):
    with h5py.File(save_hdf5(tmp_path / "a.h5"), "a") as file:
        del file[member]
        if content is not None:
            file[member] = content
    assert expected in refusal(model, tmp_path / "a.h5")


def test_a_cut_hdf5_file_is_named(model, tmp_path):
    path = save_hdf5(tmp_path / "a.h5")
    path.write_bytes(path.read_bytes()[:3000])
    assert "a.h5: it cannot be read as HDF5" in refusal(model, path)


def test_hdf5_without_h5py_says_what_to_install(model, tmp_path):
    script = "import sys; sys.modules['h5py'] = None; import bitwright; bitwright.run(*sys.argv[1:])"
    done = subprocess.run([sys.executable, "-c", script, model, save_hdf5(tmp_path / "a.h5")], capture_output=True)
    assert b"bitwright[hdf5]" in done.stderr.splitlines()[-1]


def save_raw(folder, name="{:02}.bin"):
    for i in reversed(range(COUNT)):
        (folder / name.format(i)).write_bytes(X[i].tobytes() + N[i].tobytes())
    return [name.format(i) for i in range(COUNT)]


def test_a_folder_of_raw_files(model, folder):
    save_raw(folder)
    (folder / ".DS_Store").write_bytes(b"\0")
    assert_read(model, folder)
    (folder / "07.bin").write_bytes(bytes(31))
    line = refusal(model, folder)
    assert "07.bin: it has 31 bytes" in line and "needs 32" in line


@pytest.mark.parametrize(
    "spell",
    [
        "\n".join,
        lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n",
        lambda lines: "\n \n".join(f" {line}\t".replace(".x ", ".x\t ") for line in lines),
        lambda lines: "\n".join('"' + line.replace(" ", '" "') + '"' for line in lines),
        "\r".join,
        lambda lines: "\r\n".join(f"..\\data\\{line}" for line in lines),
    ],
    ids=["plain", "windows", "blanks", "quoted", "returns", "backslashes"],
)
def test_a_list_with_a_file_per_input(model, folder, spell):
    for i in range(COUNT):
        X[i].tofile(folder / f"{i}.x")
        N[i].tofile(folder / f"{i}.n")
    (folder / "list.txt").write_bytes(spell([f"{i}.x {i}.n" for i in range(COUNT)]).encode())
    assert_read(model, folder / "list.txt")


def test_a_list_may_name_files_from_the_working_folder(model, folder, tmp_path, monkeypatch):
    names = save_raw(folder, "my sample {}")
    (tmp_path / "list.txt").write_text("\n".join(names))
    assert "list.txt, line 1: there is no file" in refusal(model, tmp_path / "list.txt")
    monkeypatch.chdir(folder)
    assert_read(model, tmp_path / "list.txt")
    (tmp_path / names[2]).write_bytes(bytes(32))
    assert "line 3: 'my sample 2' is one file beside the list and another" in refusal(model, tmp_path / "list.txt")


def test_a_line_with_too_many_files_is_named(model, folder):
    (folder / "list.txt").write_text(" ".join(save_raw(folder)[:3]))
    assert "line 1: it names 3 files" in refusal(model, folder / "list.txt")


@pytest.mark.parametrize("names", [("", ""), ("first", "second"), ("n", "x")])
def test_onnx_test_data_sets(model, folder, names):
    for i in range(COUNT):
        (own := folder / f"test_data_set_{i}").mkdir()
        arrays = [N[i], X[i]] if names[0] == "n" else [X[i], N[i]]
        for k, (array, name) in enumerate(zip(arrays, names, strict=True)):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), own / f"input_{k}.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(X[0]), own / "output_0.pb")
    assert_read(model, folder)
    np.testing.assert_array_equal(bitwright.run(model, folder / "test_data_set_4")["x2"], X[4])
    (folder / "test_data_set_5/input_0.pb").write_bytes(b"not a tensor")
    assert "test_data_set_5: a .pb file holds no ONNX tensor" in refusal(model, folder)
