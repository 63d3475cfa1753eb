"""Ranges that are saved, edited and applied again, and those that are left to the runtime."""

import csv
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import test_tflite_quantize as lite
from nets import Job, command, net, normal, outputs, residual_net, snr


def mxnet_like() -> onnx.ModelProto:
    """Its nodes have names that its tensors do not."""
    text = """(float[N,8,8,8] x) => (float[N,10] y) {
        [conv0] a = Conv<pads=[1,1,1,1]>(x, w1, b1)
        [bn0] b = BatchNormalization(a, gain, b2, b1, gain)
        [relu0] c = Relu(b)
        [drop0] d = Dropout(c)
        [conv1] e = Conv(d, w2, b2)
        [pool0] f = AveragePool<kernel_shape=[4,4], strides=[4,4]>(e)
        [flat0] g = Flatten(f)
        [fc0] y = Gemm<transB=1>(g, w3) }"""
    return net(text, w1=(16, 8, 3, 3), w2=(16, 16, 1, 1), w3=(10, 64), b1=(16,), b2=(16,), gain=np.ones(16, "f"))


@pytest.fixture
def job(tmp_path: Path) -> Job:
    return Job(tmp_path, residual_net())


def table(job: Job, text: str, name: str = "table.csv") -> Path:
    (job.folder / name).write_bytes(text.encode())
    return job.folder / name


def read(path: Path) -> dict[str, tuple[float, float]]:
    if path.suffix == ".json":
        content = json.loads(path.read_text())
        assert content["version"] == 1
        return {name: tuple(ends) for name, ends in content["ranges"].items()}
    title, header, *rows = csv.reader(path.read_text().splitlines())
    assert (title, header) == (["# bitwright range table 1"], ["tensor", "min", "max"])
    return {name: (float(low), float(high)) for name, low, high in rows}


def grids(job: Job) -> dict[str, tuple[float, int]]:
    """The scale and zero point of each tensor that a QuantizeLinear reads."""
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in job.graph.initializer}
    nodes = [node for node in job.graph.node if node.op_type == "QuantizeLinear" and node.input[1] in constants]
    return {node.input[0]: (constants[node.input[1]].item(), constants[node.input[2]].item()) for node in nodes}


def grid(low: float, high: float) -> object:
    return pytest.approx(((high - low) / 255, round(-low * 255 / (high - low))))


def refusal(job: Job, *options: object, code: int = 1) -> str:
    message = command("quantize", job.model, "-o", job.out, *options, code=code).stderr
    assert not job.out.exists()
    return message


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("table.csv", ""),
        ("table.json", "--placement full"),
        ("table.csv", "--activation-type auto"),
        ("table.csv", "--activation-type int8"),
        ("table.csv", "--target tensorrt"),
        ("table.csv", "--precision int16"),
    ],
)
def test_a_saved_table_gives_the_same_ranges_again(job: Job, name: str, options: str) -> None:
    first, second = job.folder / name, job.folder / f"again-{name}"
    saved = grids(job.quantize("--save-range-table", first, *options.split()))
    before = outputs(job.out, job.samples, exact=True)
    assert len(saved) >= 5
    assert grids(job.quantize("--range-table", first, *options.split())) == saved
    # The scales are promised, not the bytes: a corrected bias may end one code away.
    assert snr(before, outputs(job.out, job.samples, exact=True)) > 45
    assert (
        grids(job.quantize("--range-table", first, "--save-range-table", second, *options.split(), data=False)) == saved
    )
    assert not any("no effect" in warning for warning in job.report["warnings"])
    assert second.read_text() == first.read_text()
    assert job.snr(exact="tensorrt" in options) > 25


def test_naive_ranges_are_the_extremes_of_the_data(job: Job) -> None:
    job.quantize("--ranges", "minmax", "--eval-data", job.data, "--save-range-table", job.folder / "table.csv")
    assert np.float32(read(job.folder / "table.csv")["x"]).tolist() == [job.samples.min(), job.samples.max()]


def test_a_listed_tensor_is_not_equalised(tmp_path: Path) -> None:
    gains = np.float32(0.7) ** np.arange(16, dtype="f")
    text = "(float[N,8,4,4] x) => (float[N,16,4,4] y) { a = Conv(x, w1) b = Relu(a) [next] y = Conv(b, w2) }"
    w1 = normal(16, 8, 1, 1) * gains[:, None, None, None]
    job = Job(tmp_path, net(text, w1=w1, w2=normal(16, 16, 1, 1) / gains[:, None, None]))

    def error_of_b() -> float:
        result = onnx.load(job.out)
        result.graph.output[0].name = job.node("next").input[0]
        onnx.save(result, tmp_path / "cut.onnx")
        exact = np.maximum(np.einsum("oi,nihw->nohw", w1[:, :, 0, 0], job.samples), 0)
        return np.abs(outputs(tmp_path / "cut.onnx", job.samples) - exact).max()

    job.quantize("--range-table", table(job, "x,-5,5"))
    assert error_of_b() > 0.5
    job.quantize("--range-table", table(job, "x,-5,5\nb,0,12"))
    assert grids(job)["b"] == grid(0, 12)
    assert error_of_b() < 0.15


def test_a_listed_tensor_is_not_smoothed(tmp_path: Path) -> None:
    text = "(float[N,16,32] x) => (float[N,16,32] y) { a = LayerNormalization(x, gain, shift) y = MatMul(a, w) }"
    gain = np.where(np.arange(32) == 3, 40, 1).astype("f")
    job = Job(tmp_path, net(text, gain=gain, shift=(32,), w=(32, 32)))
    job.quantize("--range-table", table(job, "a,-150,160"))
    assert grids(job)["a"] == grid(-150, 160)
    stored = next(tensor for tensor in job.graph.initializer if tensor.name == "gain")
    assert (onnx.numpy_helper.to_array(stored) == gain).all()


@pytest.mark.parametrize("data", [False, True])
def test_a_table_as_mxnet_names_it(tmp_path: Path, data: bool) -> None:
    job = Job(tmp_path, mxnet_like())
    ranges = {"conv0_data": [-4, 5], "conv0_output": [-9, 9], "bn0_output": [-7, 6], "conv1_output": [-3, 4]}
    job.quantize("--range-table", table(job, json.dumps(ranges), "table.json"), data=data)
    found = grids(job)
    assert [found["x"], found["c"], found["e"]] == [grid(-4, 5), grid(0, 6), grid(-3, 4)]
    assert (found["f"] == grid(-3, 4)) != data
    assert any("1 range of" in warning and "'conv0_output'" in warning for warning in job.report["warnings"])
    assert job.kernels()["QLinearConv"] == 2
    assert job.snr() > 25


def test_a_copy_that_was_dropped_stands_for_its_source(tmp_path: Path) -> None:
    job = Job(tmp_path, mxnet_like())
    assert grids(job.quantize("--range-table", table(job, "drop0_output,0,7")))["c"] == grid(0, 7)


def test_an_input_of_a_concat_keeps_its_listed_range(tmp_path: Path) -> None:
    text = """(float[N,8,4,4] x) => (float[N,8,4,4] y) {
        a = Conv(x, w1) b = Conv(x, w2) c = Concat<axis=1>(a, b) y = Conv(c, w3) }"""
    job = Job(tmp_path, net(text, w1=(8, 8, 1, 1), w2=(8, 8, 1, 1), w3=(8, 16, 1, 1)))
    found = grids(job.quantize("--range-table", table(job, "x,-4,5\na,-5,6\nb,-7,4\ny,-4,5"), data=False))
    assert [found["a"], found["b"], found["c"]] == [grid(-5, 6), grid(-7, 4), grid(-7, 6)]


@pytest.mark.parametrize("options", ["", "--activation-type int8", "--activation-type auto", "--target onnx"])
def test_without_data_an_unlisted_tensor_gets_its_range_at_run_time(job: Job, options: str) -> None:
    job.quantize("--save-range-table", job.folder / "all.csv", *options.split())
    ranges = read(job.folder / "all.csv")
    whole = grids(job)
    for missing in ranges:
        rows = "".join(f"{name},{low},{high}\n" for name, (low, high) in ranges.items() if name != missing)
        job.quantize("--range-table", table(job, rows), *options.split(), data=False)
        assert job.snr() > 25, missing
        assert all(job.nodes[name]["precision"] in ("int8", "dynamic") for name in ("stem", "middle", "last", "head"))
        assert (job.nodes["stem"]["precision"] == "dynamic") == (missing == "x")
        assert missing == "x" or grids(job)["x"] == whole["x"]
        assert job.kernels()["Conv"] == 0 or "--activation-type" in options, missing
    command("verify", job.out)


@pytest.mark.parametrize("options", ["", "--granularity tensor", "--placement full", "--target onnx"])
@pytest.mark.parametrize("data", [False, True])
def test_ranges_at_run_time_follow_the_input(job: Job, options: str, data: bool) -> None:
    job.quantize("--ranges", "run-time", *options.split(), data=data)
    assert not grids(job)
    assert job.kernels()["ConvInteger"] == 3
    assert job.snr() > 30
    job.samples *= 20
    assert job.snr() > 20
    command("verify", job.out)


@pytest.mark.parametrize(
    "text",
    [
        "x,-4.5,5",
        "\ufeff# bitwright range table 1,,\r\n\r\nTensor , MIN, Max\r\n x , -4.5 , +5e0 ,\r\n,,\r\n",
        'My ranges\nmax;note;name;min\n5;"a; b";"x";-4,5\n',
        "x\t\u22124.5\t5\r",
        '{"version": 1, "ranges": {"x": [-4.5, 5]}}',
    ],
)
def test_a_table_as_people_save_it(job: Job, text: str) -> None:
    assert grids(job.quantize("--range-table", table(job, text), data=False))["x"] == grid(-4.5, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,-1,1\nstem_outptu,0,1", "line 2: the model has no tensor 'stem_outptu'"),
        ("x,one,1", "line 1: 'one' in the range of 'x' is not a number"),
        ("x,nan,1", "give a finite number"),
        ("x,-1,inf", "give a finite number"),
        ("x,2,1", "is reversed"),
        ("x,-1", "has 2 cells"),
        ("tensor,min,max\nx,-1,5,2,5", "has 5 cells"),
        ("x;-1;1,234", "decimals or thousands"),
        ("x;-1,5;1.234", "decimals or thousands"),
        ("x,-1,1\nx,-2,2", "listed twice"),
        ("# bitwright range table 2\nx,-1,1", "has version 2"),
        ("", "is empty"),
        ("x\0,\0", "not UTF-8"),
        ('{"x": [2, 1]}', "is reversed"),
        ('{"x": [1]}', "write two numbers"),
        ('{"x": [-1, 1], "x": [-2, 2]}', "listed twice"),
        ('{"version": 2, "ranges": {}}', "has version 2"),
        ('{"x": [-1, 1', "not valid JSON"),
        pytest.param('{"x": ' + "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_table_is_refused(job: Job, text: str, message: str) -> None:
    assert message in refusal(job, "--range-table", table(job, text))


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_any_name_survives_a_table_and_is_no_formula(tmp_path: Path, suffix: str) -> None:
    model = residual_net()
    names = {"b": '=1+"a", b;\nc', "c": "#c", "e": "'é "}
    for node in model.graph.node:
        for ends in (node.input, node.output):
            ends[:] = [names.get(name, name) for name in ends]
    job, path = Job(tmp_path, model), tmp_path / f"table{suffix}"
    saved = grids(job.quantize("--save-range-table", path))
    assert grids(job.quantize("--range-table", path, data=False)) == saved
    assert suffix == ".json" or "\n\"'=1+" in path.read_text()


def test_options_that_cannot_be_honoured_are_refused(job: Job) -> None:
    path = table(job, "x,-4,4")
    assert "w8 does not have" in refusal(job, "--range-table", path, "--precision", "w8", code=2)
    assert "w8 does not have" in refusal(job, "--save-range-table", job.folder / "new.csv", code=2)
    assert "needs samples" in refusal(job, "--range-table", path, "--ranges", "entropy", code=2)
    assert "would overwrite an input" in refusal(job, "--range-table", path, "--save-range-table", path)
    assert "on the target tensorrt" in refusal(job, "--ranges", "run-time", "--target", "tensorrt")
    assert "in the precision int16" in refusal(job, "--ranges", "run-time", "--precision", "int16")
    assert "needs a range" in refusal(job, "--ranges", "run-time", "--input-type", "uint8")


def test_tables_in_tflite(tmp_path: Path) -> None:
    model, samples, path = lite.small_cnn(tmp_path / "net.tflite"), normal(32, 8, 8, 8), tmp_path / "table.json"
    exact = lite.real_outputs(model, samples)
    lite.quantized(model, "--save-range-table", path, "--ranges", "entropy", data=samples)
    ranges = read(path)
    for missing in ["", *ranges]:
        path.write_text(json.dumps({name: ends for name, ends in ranges.items() if name != missing}))
        output, report = lite.quantized(model, "--range-table", path)
        assert any(node["precision"] == "dynamic" for node in report["nodes"]) == bool(missing)
        assert snr(exact, lite.real_outputs(output, samples)) > 20, missing
    assert "cannot quantize weights" in lite.quantized(model, "--convert-at-run-time", code=1)
    assert "has no uint8" in lite.quantized(model, "--activation-type", "auto", data=samples, code=1)
