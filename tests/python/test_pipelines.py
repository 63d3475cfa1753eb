"""An encoder and a merged decoder, from recording to the quantized pipeline: generated ones, and Whisper."""

import os
import re
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from nets import all_nodes, net, normal, session, snr

import bitwright

WIDTH, WORDS, STEPS = 64, 300, 24
EXAMPLE = Path(__file__).parents[2] / "examples" / "whisper.py"
SPEECH = Path(os.environ.get("BITWRIGHT_DATA", "")) / "audio" / "speech_30s.wav"


def encoder_model():
    layers = "a = MatMul(sound, w1) b = Tanh(a) hidden = MatMul(b, w2)"
    text = f"(float[1,T,16] sound) => (float[1,T,{WIDTH}] hidden) {{ {layers} }}"
    return net(text, w1=(16, WIDTH), w2=(WIDTH, WIDTH))


def decoder_model():
    """As Optimum merges them: both branches share names and weights, and later steps return an empty `keys_out`."""

    def branch(own, keys):
        return f"""g () => (float[1,S,{WORDS}] scores, float[1,Q,{WIDTH}] seen, float[B,U,{WIDTH}] made) {{
            [embed] word = Gather(table, ids)
            [own] own = MatMul(word, w_own)
            {own}
            mean = ReduceMean<axes=[1]>(seen)
            context = Add(word, mean)
            [query] query = MatMul(context, w_query)
            turned = Transpose<perm=[0,2,1]>({keys})
            match = MatMul(query, turned)
            shares = Softmax(match)
            heard = MatMul(shares, {keys})
            both = Add(heard, context)
            head = Transpose(table)
            [head] scores = MatMul(both, head)
        }}"""

    first = branch("seen = Identity(own) [make_keys] made = MatMul(hidden, w_keys)", "made")
    later = branch(f"seen = Concat<axis=1>(past, own) made = Constant<value=float[0,1,{WIDTH}] {{}}>()", "keys")
    return net(
        f"""(int64[1,S] ids, float[1,T,{WIDTH}] hidden, float[1,P,{WIDTH}] past, float[1,K,{WIDTH}] keys,
            bool[1] cached)
        => (float[1,S,{WORDS}] logits, float[1,Q,{WIDTH}] present, float[B,U,{WIDTH}] keys_out) {{
            logits, present, keys_out = If<then_branch={later}, else_branch={first}>(cached)
        }}""",
        table=(WORDS, WIDTH),
        **dict.fromkeys(["w_own", "w_query", "w_keys"], (WIDTH, WIDTH)),
    )


def decode(encoder, decoder, seed):
    """The logits of each step of a given text, with the caches that the decoder itself has filled."""
    [hidden] = encoder.run(None, {"sound": normal(1, 40 + seed, 16, seed=seed)})
    past = keys = np.zeros((1, 0, WIDTH), "f")
    steps = []
    for step, word in enumerate(np.random.default_rng(seed).integers(WORDS, size=STEPS)):
        ids = np.array([[word] if step else [1, 2, word]])
        feeds = {"ids": ids, "hidden": hidden, "past": past, "keys": keys, "cached": np.array([step > 0])}
        logits, past, made = decoder.run(None, feeds)
        keys = keys if step else made
        steps.append(logits[0, -1])
    return np.stack(steps)


def record(folder, runs):
    for name, model in {"encoder": encoder_model(), "decoder": decoder_model()}.items():
        onnx.save(model, folder / f"{name}.onnx")
    recorders = [bitwright.record(session(folder / f"{name}.onnx"), folder / name) for name in ["encoder", "decoder"]]
    for seed in range(runs):
        decode(*recorders, seed)


@pytest.mark.parametrize("precision", ["int8", "w8a8"])
def test_a_recorded_pipeline_keeps_its_results(tmp_path, precision):
    record(tmp_path, runs=6)
    for name in ["encoder", "decoder"]:
        result = bitwright.quantize(tmp_path / f"{name}.onnx", tmp_path / name, precision=precision)
        result.save(tmp_path / f"{name}.int8.onnx")
    report = result.report
    assert not [line for line in report.warnings if "faster" not in line]
    assert all(20 < output.snr_db < 100 for output in report.outputs)
    assert report.size_after < 0.45 * report.size_before  # Each weight is there once.
    graph = onnx.load(tmp_path / "decoder.int8.onnx").graph
    assert {own.name for own in graph.initializer} <= {name for node in all_nodes(graph) for name in node.input}
    expected, actual = (
        decode(*(session(tmp_path / f"{name}{kind}.onnx") for name in ["encoder", "decoder"]), seed=99)
        for kind in ["", ".int8"]
    )
    assert snr(expected, actual) > 20


@pytest.mark.parametrize(("runs", "seed"), [(1, 0), (2, 0), (2, 1), (2, 2)])
def test_a_draw_keeps_the_first_steps_for_calibrating_and_for_checking(tmp_path, runs, seed):
    record(tmp_path, runs)
    for options in [{"samples": 4}, {"held_out": 2}, {"held_out": STEPS}]:
        report = bitwright.quantize(
            tmp_path / "decoder.onnx", tmp_path / "decoder", seed=seed, effort="fast", **options
        ).report
        assert not [line for line in report.warnings if "no sample reached" in line or "not judged" in line]
        assert next(node for node in report.nodes if node.name == "make_keys").precision != "float"


def test_a_budget_raises_a_layer_in_both_branches_and_its_recipe_replays(tmp_path):
    record(tmp_path, runs=3)
    model, data = tmp_path / "decoder.onnx", tmp_path / "decoder"
    result = bitwright.quantize(model, data, min_snr=38)
    result.save(tmp_path / "searched.onnx")
    result.save_recipe(tmp_path / "recipe.json")
    [raised] = (point.raised for point in result.report.search.points if point.chosen)
    assert 0 < len(raised) == len(set(raised))
    for name in ["embed", "own", "query", "head"]:
        first, second = (node.precision for node in result.report.nodes if node.name == name)
        assert first == second
    bitwright.quantize(model, data, recipe=tmp_path / "recipe.json").save(tmp_path / "replayed.onnx")
    assert (tmp_path / "replayed.onnx").read_bytes() == (tmp_path / "searched.onnx").read_bytes()


def test_a_tied_table_in_float_is_stored_once(tmp_path):
    record(tmp_path, runs=2)
    report = bitwright.quantize(tmp_path / "decoder.onnx", tmp_path / "decoder", exclude=["embed", "head"]).report
    assert report.size_after < report.size_before
    assert all(output.snr_db > 20 for output in report.outputs)


def test_four_bits_weigh_layers_by_their_size_and_not_by_their_rows():
    """`long` reads 500 times the rows of the others, as the layers that read an encoder's output do."""
    steps = " ".join(f"a{i + 1} = MatMul(a{i}, w{i})" for i in range(6))
    ends = "(float[1,1,64] a0, float[1,500,64] h) => (float[1,1,64] a6, float[1,500,64] y)"
    text = f"{ends} {{ {steps} [long] y = MatMul(h, w) }}"
    model = net(text, w=(64, 64), **{f"w{i}": (64, 64) for i in range(6)})
    data = {"a0": normal(16, 1, 64), "h": normal(16, 500, 64)}
    nodes = bitwright.quantize(model, data, precision="w4", effort="fast").report.nodes
    assert sum(node.precision == "w4" for node in nodes) >= 5


@pytest.mark.skipif(not SPEECH.exists(), reason="BITWRIGHT_DATA has no audio")
def test_the_example_on_whisper_tiny(tmp_path):
    pytest.importorskip("tokenizers")
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")
    except OSError as error:
        pytest.skip(f"whisper-tiny cannot be downloaded: {error}")
    with wave.open(str(SPEECH)) as whole:
        for name, seconds in {"calibrate.wav": 20, "test.wav": 10}.items():
            with wave.open(str(tmp_path / name), "w") as part:
                part.setparams(whole.getparams())
                part.writeframes(whole.readframes(seconds * whole.getframerate()))

    options = ["--calibrate", "calibrate.wav", "--test", "test.wav", "--samples", "8"]
    done = subprocess.run([sys.executable, EXAMPLE, "out", *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "not judged" not in done.stdout
    assert "Removing initializer" not in done.stderr
    differ, words = map(int, re.search(r"(\d+) of (\d+) words differ", done.stdout).groups())
    assert words >= 15
    assert differ <= words / 5
    assert sum(file.stat().st_size for file in (tmp_path / "out").iterdir()) < 60e6  # from 151 MB
