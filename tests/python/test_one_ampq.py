"""ONE's automatic mix of uint8 and int16: one-quantize's --ampq, and circle-mpqsolver."""

import json

import numpy as np
import pytest
from circle_files import Circle, save_circle, save_samples
from nets import command, normal
from tflite_models import Net, run_litert

SAMPLES = normal(20, 1, 16)
LAYERS = [f"layer{i}" for i in range(6)]
PATTERNS = "--u8_layernorm_with_s16_variance --u8_softmax_with_s16_sub_exp"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_samples(tmp_path / "data", SAMPLES)
    save_chain(tmp_path, 1)
    return tmp_path


def save_chain(folder, weak):
    """Six dense layers. The `weak` one writes a large constant channel, which the next ignores."""
    net = Net()
    y = net.input([1, 16], name="x")
    for index, name in enumerate(LAYERS):
        weight, bias = np.linalg.qr(net.random.normal(size=(16, 16)))[0].astype("f"), np.zeros(16, "f")
        bias[0] = 100 * (index == weak)
        weight[:, 0] *= index != weak + 1
        y = net.op("FULLY_CONNECTED", [y, weight, bias], [1, 16], name=name)
    net.save(folder / "net.tflite", [y])
    save_circle(net, folder / "net.circle", [y])


def run(line, code=0):
    return command(*line.split(), code=code)


def ampq(flags="", code=0):
    return run(f"one-quantize -i net.circle -o q -d data -f dir --ampq {flags}", code)


def int16_layers(path):
    return [outs[0].name for op, _, outs in Circle(path).nodes if op != "QUANTIZE" and outs[0].dtype == "int16"]


def error_of(folder, name):
    """Against LiteRT's run of the float model."""
    run(f"circle-quantizer --fake_quantize {name} fake.circle")
    np.save("x.npy", SAMPLES)
    run("run fake.circle --data x.npy -o y.npz")
    (found,) = np.load("y.npz").values()
    expected = np.array([run_litert(folder / "net.tflite", [sample])[0] for sample in SAMPLES])
    return abs(found.reshape(expected.shape) - expected).mean()


@pytest.mark.parametrize(("side", "step"), [("i16_front", 1), ("i16_back", -1)])
@pytest.mark.parametrize("ratio", [0.1, 0.5])
def test_bisection_takes_the_fewest_layers_that_meet_the_budget(folder, side, step, ratio):
    ampq(f"--ampq_algorithm bisection --bisection_type {side} --ampq_qerror_ratio {ratio} --save_intermediate")

    def error_with(names):
        layers = [{"names": names, "dtype": "int16", "granularity": "channel"}]
        (folder / "c.json").write_text(json.dumps({"layers": layers}))
        run(
            "circle-quantizer --quantize_with_minmax float32 uint8 channel --config c.json net.minmax_recorded.circle c"
        )
        return error_of(folder, "c")

    chosen = int16_layers(folder / "q")[::step]
    budget = ratio * error_with([]) + (1 - ratio) * error_with(LAYERS)
    assert chosen == LAYERS[::step][: len(chosen)]
    assert error_of(folder, "q") <= budget < error_with(chosen[:-1])
    assert [end.dtype for end in Circle(folder / "q").inputs + Circle(folder / "q").outputs] == ["uint8"] * 2


@pytest.mark.parametrize(("weak", "expected"), [(0, LAYERS[:2]), (4, LAYERS[4:])])
def test_auto_takes_the_end_that_needs_fewer_layers(folder, weak, expected):
    save_chain(folder, weak)
    assert "int16 layers: 2 of 6" in ampq().stdout
    assert int16_layers(folder / "q") == expected


def test_a_visq_file_chooses_the_end(folder):
    (folder / "v.json").write_text('\ufeff{"error": [{"layer0": 0.1, "layer5": 2}]}\r\n', encoding="utf-8")
    ampq("--ampq_bisection_visq v.json")
    assert int16_layers(folder / "q") == LAYERS[1:]
    for text, words in [('{"error": [{"other": 1}]}', "none of the model's layers"), ("[1]", "not a file of visq")]:
        (folder / "v.json").write_text(text)
        assert words in ampq("--ampq_bisection_visq v.json", 255).stderr


def test_a_ratio_of_one_is_plain_uint8(folder):
    ampq("--ampq_qerror_ratio 1")
    assert Circle(folder / "q").ops == ["FULLY_CONNECTED"] * 6
    assert int16_layers(folder / "q") == []


def test_the_section_the_solver_and_the_saved_mix_give_one_result(folder):
    (folder / "one.cfg").write_text(
        "[one-quantize]\ninput_path=net.circle\noutput_path=q\ninput_data=data\ninput_data_format=dir\n"
        "ampq=True\nampq_qerror_ratio=0.2\nbisection_type=i16_back\noutput_type=int16\nsave_intermediate=True\n"
    )
    run("one-quantize -C one.cfg")
    run(
        "circle-mpqsolver --input_model net.minmax_recorded.circle --output_model solved --data data --data_format dir "
        "--bisection false --qerror_ratio 0.2 --output_dtype int16"
    )
    run(
        "circle-quantizer --quantize_with_minmax float32 uint8 channel --config FinalConfiguration.mpq.json "
        "--output_type int16 net.minmax_recorded.circle replayed"
    )
    assert int16_layers(folder / "q") == LAYERS[1:]
    assert (folder / "q").read_bytes() == (folder / "solved").read_bytes() == (folder / "replayed").read_bytes()


def save_patterns(folder, centred):
    """A layer norm and a softmax, spelt out. Unless `centred`, each subtracts something else."""
    net = Net()
    x = net.input([1, 16], name="x")

    def reduced(op, value, name=None):
        return net.op(op, [value, [-1]], [1, 1], name=name, keep_dims=True)

    difference = net.op("SUB", [x, reduced("MEAN" if centred else "REDUCE_MAX", x)], [1, 16])
    variance = reduced("MEAN", net.op("MUL", [difference, difference], [1, 16], name="square"), "variance")
    root = net.op("RSQRT", [net.op("ADD", [variance, [1e-3]], [1, 1], name="shifted")], [1, 1], name="root")
    y = net.op("MUL", [root, difference], [1, 16])
    lowered = net.op("SUB", [y, reduced("REDUCE_MAX", y if centred else x)], [1, 16], name="lowered")
    power = net.op("EXP", [lowered], [1, 16], name="power")
    save_circle(net, folder / "net.circle", [net.op("DIV", [power, reduced("SUM", power)], [1, 16])])


def test_patterns_make_their_parts_int16(folder):
    save_patterns(folder, True)
    parts = [["square", "variance", "shifted", "root"], ["lowered", "power"]]
    for flag, expected in zip(PATTERNS.split(), parts, strict=True):
        ampq(f"--ampq_algorithm pattern {flag}")
        assert int16_layers(folder / "q") == expected
    ampq(f"{PATTERNS} --bisection_type i16_back --ampq_qerror_ratio 0.1 --save_intermediate")
    assert set(int16_layers(folder / "q")) >= {*parts[0], *parts[1]}
    run(f"circle-mpqsolver --input_model net.minmax_recorded.circle --output_model q --patterns {PATTERNS}")
    assert int16_layers(folder / "q") == parts[0] + parts[1]


def test_what_only_resembles_a_pattern_stays_uint8(folder):
    save_patterns(folder, False)
    assert "none of the patterns" in ampq(f"--ampq_algorithm pattern {PATTERNS}").stdout
    assert int16_layers(folder / "q") == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--ampq_qerror_ratio 1.5", "0 to 1"),
        ("--ampq_algorithm greedy", "bisection or pattern"),
        ("--ampq_algorithm pattern", "name a pattern"),
        ("--bisection_type front", "i16_front"),
        ("--quantized_dtype int16", "starts from uint8"),
        ("--quant_config c.json", "leave out --quant_config"),
        ("--fake_quantize", "cannot be used together"),
    ],
)
def test_a_wrong_flag_is_refused_in_one_line(folder, flags, words):
    (message,) = ampq(flags, 2).stderr.splitlines()
    assert words in message
    assert not (folder / "q").exists()


def test_the_solver_needs_a_method_and_ranges():
    line = "circle-mpqsolver --input_model net.circle --output_model q --data data --data_format dir"
    assert "exactly one" in run(line, 255).stderr
    assert "record-minmax" in run(line + " --bisection auto", 255).stderr


def test_an_option_without_ampq_is_a_warning():
    done = run("one-quantize -i net.circle -o q -d data -f dir --ampq_qerror_ratio 0.1")
    assert "no effect without --ampq" in done.stderr
