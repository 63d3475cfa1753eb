"""The flags, files and exit codes of Samsung ONE's programs, and their results on ONE's runtime."""

import os
import re

import numpy as np
import pytest
from circle_files import Circle, save_circle, save_samples
from nets import command, normal, snr
from tflite_models import Net, run_litert

SAMPLES = normal(20, 1, 4, 4, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with two convolutions in net.circle and net.tflite, and their samples in data/."""
    net = Net()
    y = net.input([1, 4, 4, 3], name="x")
    for name, depth in [("a", 3), ("y", 8)]:
        operands = [y, net.weights(8, 3, 3, depth, name=name + "_w"), net.weights(8, name=name + "_b")]
        y = net.op("CONV_2D", operands, [1, 4, 4, 8], name=name, stride_w=1, stride_h=1)
    net.save(tmp_path / "net.tflite", [y])
    save_circle(net, tmp_path / "net.circle", [y])
    save_samples(tmp_path / "data", SAMPLES)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(line, code=0):
    return command(*line.split(), code=code)


def quantize(flags="", output="q"):
    return run(f"one-quantize -i net.circle -o {output} -d data -f dir {flags}")


def record(flags, output="r"):
    return run(f"record-minmax --input_model net.circle --output_model {output} {flags}")


def float_outputs(folder):
    return np.array([run_litert(folder / "net.tflite", [sample])[0] for sample in SAMPLES])


def test_one_quantize_is_the_three_steps(folder):
    quantize("--granularity channel --save_intermediate")
    run("circle-quantizer --quantize_dequantize_weights FLOAT32 uint8 Channel net.circle 1")
    run("record-minmax --input_model 1 --output_model 2 --input_data data --input_data_format dir")
    run("circle-quantizer --quantize_with_minmax float32 uint8 channel 2 3")
    for kept, step in [("net.weights_fake_quant.circle", "1"), ("net.minmax_recorded.circle", "2"), ("q", "3")]:
        assert (folder / kept).read_bytes() == (folder / step).read_bytes()
    assert "20 samples" in (folder / "q.log").read_text()

    rounded, result = Circle(folder / "2")["a_w"], Circle(folder / "q")
    assert rounded.grid == ("float32", *result["a_w"].grid[1:])
    assert rounded.min == pytest.approx(-np.multiply(rounded.scale, rounded.zero_point))
    assert not any(tensor.min for tensor in result.tensors)


def test_percentiles_and_the_moving_average(folder):
    low, high = SAMPLES.reshape(20, -1).min(1), SAMPLES.reshape(20, -1).max(1)
    record("--input_data data --input_data_format dir --min_percentile 10 --max_percentile 70")
    x = Circle(folder / "r")["x"]
    assert x.min + x.max == pytest.approx([np.percentile(low, 10), np.percentile(high, 70)])
    record(
        "--input_data data --input_data_format dir --mode moving_average --moving_avg_batch 15 --moving_avg_const 0.25"
    )
    assert Circle(folder / "r")["x"].max == pytest.approx([0.75 * high[:15].max() + 0.25 * high[15:].max()])


def test_a_list_and_any_thread_count_record_the_same(folder):
    (folder / "list").write_text("".join(f"{path}\n" for path in sorted((folder / "data").iterdir())))
    record("--input_data data --input_data_format directory --mode moving_average --num_threads 1")
    record("--input_data list --input_data_format list --mode moving_average --num_threads 4", "other")
    assert (folder / "r").read_bytes() == (folder / "other").read_bytes()


@pytest.mark.skipif("BITWRIGHT_PROGRAM" in os.environ, reason="only the Python package reads HDF5")
def test_hdf5_is_the_default_format(folder):
    h5py = pytest.importorskip("h5py")
    with h5py.File(folder / "samples", "w") as file:
        for index, sample in enumerate(SAMPLES):
            file[f"value/{index}/0"] = sample
    record("--input_data data --input_data_format directory")
    record("--input_data samples", "other")
    assert (folder / "r").read_bytes() == (folder / "other").read_bytes()


def test_random_samples_are_announced_and_repeatable(folder):
    assert "random" in record("").stderr
    record("", "other")
    assert (folder / "r").read_bytes() == (folder / "other").read_bytes()
    assert 4 < Circle(folder / "r")["x"].max[0] < 5


def test_flags_win_over_the_configuration_file(folder):
    (folder / "q.json").write_text(
        '{"default_quantization_dtype": "int16", "default_granularity": "channel", "layers": []}'
    )
    text = """\ufeff[onecc]\none-quantize=True\n[DEFAULT]\ninput_path=net.circle\n\n# a remark\n[one-quantize]
        output_path = my model\ninput_data: data\ninput_data_format=dir\nquant_config=q.json\nsave_min_max=False\n"""
    (folder / "one.cfg").write_text(text, encoding="utf-8", newline="\r\n")
    run("one-quantize -C one.cfg")
    run("one-quantize -C one.cfg --quantized_dtype uint8 -o q")
    assert (Circle(folder / "my model")["y"].dtype, Circle(folder / "q")["y"].dtype) == ("int16", "uint8")
    assert not Circle(folder / "q")["y"].min

    (folder / "one.cfg").write_text("[one-quantize]\rgranulatiry=channel\r")
    assert re.search("line 2.*'granularity'", run("one-quantize -C one.cfg", 255).stderr)


def test_weights_alone_add_no_operator(folder):
    run("circle-quantizer --quantize_weights float32 int16 channel net.circle q")
    model = Circle(folder / "q")
    assert model.ops == ["CONV_2D"] * 2
    assert [tensor.dtype for tensor in model.nodes[0][1]] == ["float32", "int16", "float32"]


def test_forcing_and_copying_keep_biases_right(folder):
    quantize()
    run("circle-quantizer --force_quantparam x 0.05 100 --force_quantparam y 0.5 3 q forced")
    run("one-quantize -i forced -o copied --copy_quantparam --src_tensor_name x --dst_tensor_name a")
    before, after = Circle(folder / "q"), Circle(folder / "copied")
    assert after["a"].grid == after["x"].grid == ("uint8", [np.float32(0.05)], [100])
    assert after["y"].grid == ("uint8", [0.5], [3])
    (scale,) = after["y_b"].scale
    assert scale == pytest.approx(0.05 * after["y_w"].scale[0])
    np.testing.assert_allclose(after["y_b"].weights * scale, before["y_b"].weights * before["y_b"].scale, atol=scale)


def test_forcing_runs_the_verifier(folder):
    net = Net()
    save_circle(net, folder / "net.circle", [net.op("TANH", [net.input([1, 48])], [1, 48], name="y")])
    quantize()
    assert "fails verification" in run("circle-quantizer --force_quantparam y 0.5 3 q forced", 255).stderr


def test_requantizing_moves_every_code(folder):
    net = Net()
    x, y = (net.tensor([1, 2], "int8", name, scale=0.5, zero_point=-3) for name in "xy")
    net.graph.inputs = [x]
    net.node("ADD", [x, net.constant(np.int8([[-128, 127]]), name="c", scale=0.25)], [y])
    save_circle(net, folder / "int8", [y])
    run("circle-quantizer --requantize int8 uint8 int8 q")
    model = Circle(folder / "q")
    assert (model["y"].grid, model["c"].weights.tolist()) == (("uint8", [0.5], [125]), [[0, 255]])


def test_the_metrics_are_those_of_the_fake_quantized_model(folder):
    printed = quantize("--evaluate_result --test_data data").stdout
    run("circle-quantizer --fake_quantize q fake.circle")
    fake = Circle(folder / "fake.circle")
    assert {tensor.dtype for op, ins, outs in fake.nodes if op == "CONV_2D" for tensor in ins + outs} == {"float32"}
    np.save("x.npy", SAMPLES)
    run("run fake.circle --data x.npy -o y.npz")
    a, b = (y.reshape(20, -1) for y in [float_outputs(folder), *np.load("y.npz").values()])
    tops = [np.argsort(-y, kind="stable")[:, :5] for y in (a, b)]
    expected = {
        "MAE": abs(a - b).mean(),
        "MAPE": abs((a - b) / a).mean() * 100,
        "MSE": ((a - b) ** 2).mean(),
        "MPEIR": (abs(a - b).max(1) / np.ptp(a, axis=1)).mean(),
        "Mean Top-1 match ratio": (tops[0][:, 0] == tops[1][:, 0]).mean(),
        "Mean Top-5 match ratio": np.mean([np.isin(*pair) for pair in zip(*tops, strict=True)]),
    }
    found = {name: float(value) for name, value in re.findall(r"(.+) for y is ([^%\n]+)", printed)}
    assert found == pytest.approx(expected, rel=1e-2)
    assert quantize("--evaluate_result --test_data data --print_mse").stdout.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("circle-quantizer net.circle out", 255, "exactly one"),
        ("circle-quantizer --fake_quantize --requantize int8 uint8 net.circle out", 255, "exactly one"),
        ("circle-quantizer --requantize uint8 int8 net.circle out", 255, "from int8 to uint8"),
        ("circle-quantizer --quantize_with_minmax float32 int16 layer net.circle out", 255, "channel"),
        ("circle-quantizer --quantize_with_minmax float32 uint8 layer net.circle out", 255, "record-minmax"),
        ("circle-quantizer --quantize_weights float32 uint8 channel net.circle out", 255, "int8 or int16"),
        ("circle-quantizer --force_quantparam x 0,5 0 net.circle out", 255, "'0,5' is not a number"),
        ("circle-quantizer --fake_quantize net.tflite out", 255, "not a Circle file"),
        ("circle-quantizer --fake_quantize net.circle net.circle", 255, "replace an input"),
        ("record-minmax --input_model net.circle", 255, "--output_model"),
        ("record-minmax --input_model net.circle --output_model out --input_data gone", 255, "gone"),
        ("record-minmax --input_model net.circle --output_model out --max_percentile 101", 255, "0 to 100"),
        ("one-quantize -i net.circle", 2, "--output_path"),
        ("one-quantize -i net.circle -o out --granulatiry layer", 2, "--granulatiry"),
        ("one-quantize -i net.circle -o out --force_quantparam --tensor_name x --scale 1", 2, "same number"),
        ("one-quantize -i gone -o out", 255, "gone"),
    ],
)
def test_a_refusal_is_one_line_and_keeps_the_output(folder, line, code, words):
    (folder / "out").write_text("earlier")
    (message,) = run(line, code).stderr.splitlines()
    assert words in message
    assert (folder / "out").read_text() == "earlier"


@pytest.mark.parametrize("granularity", ["layer", "channel"])
def test_ones_runtime_runs_the_result(folder, granularity):
    infer = pytest.importorskip("onert.infer")
    quantize(f"--granularity {granularity} --input_type float32 --output_type float32", "q.circle")
    session = infer.session(str(folder / "q.circle"))
    found = np.array([session.infer([sample])[0].copy() for sample in SAMPLES])
    assert snr(float_outputs(folder), found) > 30
