"""Text as data, decoders with a key-value cache, and token ids."""

import json

import numpy as np
import onnx
import pytest
from nets import command, net, normal
from tflite_models import Net

import bitwright

tokenizers = pytest.importorskip("tokenizers")

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", *(f"w{i}" for i in range(4, 40))]
CLS, SEP, PAD = 1, 2, 3
LINES = [" ".join(f"w{i}" for i in np.random.default_rng(n).integers(4, 40, 3 + n % 7)) for n in range(40)]


@pytest.fixture
def tokenizer(tmp_path):
    """Saved with padding and truncation, which must not apply."""
    own = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    own.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    ends = {"type": "BertProcessing", "cls": ["[CLS]", CLS], "sep": ["[SEP]", SEP]}
    padding = {"strategy": {"Fixed": 64}, "direction": "Right", "pad_id": PAD, "pad_type_id": 0, "pad_token": "[PAD]"}
    truncation = {"max_length": 3, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    description = json.loads(own.to_str()) | {"post_processor": ends, "padding": padding, "truncation": truncation}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    return tmp_path / "tokenizer.json"


def echo(shape="B,T"):
    return net(f"""(int32[{shape}] input_ids, bool[{shape}] attention_mask, int64[{shape}] token_type_ids,
                    int64[{shape}] position_ids) => (int32[{shape}] ids, bool[{shape}] mask, int64[{shape}] types,
                    int64[{shape}] places) {{
        ids = Identity(input_ids)
        mask = Identity(attention_mask)
        types = Identity(token_type_ids)
        places = Identity(position_ids)
    }}""")


def encoder(words=40):
    """It has 16 positions."""
    return net(
        """(int64[B,T] input_ids) => (float[B,32] y) {
            a = Gather(words, input_ids)
            length = Shape<start=1>(input_ids)
            b = Slice(places, zero, length)
            c = Add(a, b)
            [dense] d = MatMul(c, w)
            y = ReduceMean<axes=[1], keepdims=0>(d)
        }""",
        words=(words, 32),
        places=(16, 32),
        w=(32, 32),
        zero=[0],
    )


def decoder(merged):
    def layer(name, past):
        return f"""{name}_k = MatMul(x, wk)
            {name}_new = Unsqueeze({name}_k, one)
            {name}_all = Concat<axis=2>({past}, {name}_new)
            {name}_mean = ReduceMean<axes=[2], keepdims=0>({name}_all)
            {name}_mixed = Add(x, {name}_mean)
            [{name}] {name}_y = MatMul({name}_mixed, wo)"""

    def branch(name):
        return f"{name} () => (float[B,T,32] {name}_y, float[B,1,S,32] {name}_all) {{ {layer(name, 'past')} }}"

    body = f"logits, present = If<then_branch={branch('cached')}, else_branch={branch('prompt')}>(use_cache_branch)"
    if not merged:
        body = layer("only", "past") + " logits = Identity(only_y) present = Identity(only_all)"
    return net(
        f"""(int64[B,T] input_ids, int64[B,T] position_ids, float[batch_size,1,past_length,32] past
             {", bool[1] use_cache_branch" if merged else ""}) => (float[B,T,32] logits, float[B,1,S,32] present) {{
            a = Gather(words, input_ids)
            b = Gather(places, position_ids)
            x = Add(a, b)
            {body}
        }}""",
        words=(40, 32),
        places=(16, 32),
        wk=(32, 32),
        wo=(32, 32),
        one=[1],
    )


def test_fills_each_input_in_its_own_type(tokenizer):
    got = bitwright.run(echo(), ["w4 w5 w6 w7", "w8"], tokenizer=tokenizer.parent)
    assert got["ids"].tolist() == [[CLS, 4, 5, 6, 7, SEP], [CLS, 8, SEP, PAD, PAD, PAD]]
    assert got["mask"].tolist() == [[True] * 6, [True] * 3 + [False] * 3]
    assert got["places"].tolist() == [list(range(6))] * 2
    assert not got["types"].any()


def test_pads_and_cuts_to_a_fixed_shape(tokenizer):
    got = bitwright.run(echo("2,4"), iter(["w4 w5 w6 w7", "w8"]), tokenizer=tokenizer)
    assert got["ids"].tolist() == [[[CLS, 4, 5, SEP], [CLS, 8, SEP, PAD]]]


@pytest.mark.parametrize("text", ["w4 w5\nw6 w7 w8\n", "\ufeffw4 w5 \r\n\r\n\tw6 w7 w8", "w4 w5\rw6 w7 w8\r"])
def test_reads_lines_and_windows_however_they_were_saved(tokenizer, tmp_path, text):
    file = tmp_path / "lines.txt"
    file.write_bytes(text.encode())
    lines = bitwright.run(echo(), file, tokenizer=tokenizer)["ids"]
    assert lines.tolist() == [[CLS, 4, 5, SEP, PAD], [CLS, 6, 7, 8, SEP]]
    windows = bitwright.run(echo(), file, tokenizer=tokenizer, tokens=4)["ids"]
    assert windows.tolist() == [[CLS, 4, 5, SEP], [CLS, 6, 7, SEP]]


def test_cuts_to_the_positions_that_the_model_has(tokenizer):
    report = bitwright.quantize(encoder(), [*LINES, "w5 " * 30], tokenizer=tokenizer).report
    assert "data: cut 1 line to 16 tokens" in report.notes
    report = bitwright.quantize(encoder(), LINES, tokenizer=tokenizer, tokens=64).report
    assert any("at most 16 tokens" in line for line in report.warnings)


@pytest.mark.parametrize("tokens", [0, 8])
def test_draws_from_a_long_text(tokenizer, tmp_path, tokens):
    file = tmp_path / "long.txt"
    file.write_text("\n".join(LINES * 2500))
    report = bitwright.compare(encoder(), encoder(), file, tokenizer=tokenizer, tokens=tokens)
    assert report.samples == 512
    assert "seeded draw of 512" in report.notes[0]
    a, b, c = (bitwright.run(echo(), file, tokenizer=tokenizer, tokens=tokens, samples=9, seed=s) for s in (0, 0, 1))
    assert len(a["ids"]) == 9
    assert a["ids"].tolist() == b["ids"].tolist() != c["ids"].tolist()


def test_the_command_says_what_to_add(tokenizer, tmp_path):
    onnx.save(encoder(), tmp_path / "net.onnx")
    (tmp_path / "lines.txt").write_text("\n".join(LINES))
    words = ["quantize", tmp_path / "net.onnx", "--data", tmp_path / "lines.txt", "-o", tmp_path / "out.onnx"]
    assert "add --tokenizer" in command(*words, code=1).stderr
    command(*words, "--tokenizer", tokenizer, "--report", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["samples"] == len(LINES)


def test_tflite(tokenizer, tmp_path):
    lite = Net()
    ids = lite.input([1, 4], "int32", name="serving_default_input_word_ids:0")
    table = normal(40, 8)
    path = lite.save(tmp_path / "net.tflite", [lite.op("GATHER", [table, ids], [1, 4, 8])])
    [got] = bitwright.run(path, ["w9"], tokenizer=tokenizer).values()
    np.testing.assert_array_equal(got[0], table[[CLS, 9, SEP, PAD]])
    with pytest.raises(bitwright.Error, match="id 40, but its table has 40 rows"):
        bitwright.run(path, np.int32([[1, 2, 3, 40]]))


@pytest.mark.parametrize("merged", [False, True])
def test_a_decoder_calibrates_from_text(tokenizer, merged):
    report = bitwright.quantize(decoder(merged), LINES, tokenizer=tokenizer, layer="op:MatMul=int8").report
    precisions = {node.name: node.precision for node in report.nodes}
    assert all(precisions[name] == report.precision for name in (["cached", "prompt"] if merged else ["only"]))
    assert not any("reached" in line for line in report.warnings)
    assert ("past" in [own.name for own in report.input_ranges]) == merged
    assert report.outputs[0].snr_db > 25


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n \n", "no text"), (b"w4\nw5 \xe9\n", "line 2: it is not UTF-8"), ("w4".encode("utf-16"), "UTF-8")],
)
def test_bad_text(tokenizer, tmp_path, content, message):
    (tmp_path / "lines.txt").write_bytes(content)
    with pytest.raises(bitwright.Error, match=message):
        bitwright.run(encoder(), tmp_path / "lines.txt", tokenizer=tokenizer)


def test_bad_tokenizers_and_models(tokenizer, tmp_path, proto):
    (tmp_path / "broken.json").write_text("{")
    for model, name, message in [
        (encoder(), None, "the data is text"),
        (encoder(), tmp_path / "absent.json", "there is no file"),
        (encoder(), tmp_path / "broken.json", "cannot be read"),
        (encoder(words=20), tokenizer, r"data\[0\]: input 'input_ids' gets the id 30, but its table has 20 rows"),
        (proto, tokenizer, "text cannot fill the input 'x'"),
    ]:
        with pytest.raises(bitwright.Error, match=message):
            bitwright.quantize(model, ["w30"], tokenizer=name)


@pytest.mark.parametrize("bad", [40, -1])
def test_ids_out_of_range_in_arrays(tmp_path, bad):
    ids = np.ones((20, 5), "int64")
    ids[7, 2] = bad
    np.savez(tmp_path / "ids.npz", input_ids=ids)
    with pytest.raises(bitwright.Error, match=rf"ids.npz\[7\]: .* id {bad}, but its table has 40 rows"):
        bitwright.quantize(encoder(), tmp_path / "ids.npz")


def test_a_missing_input():
    with pytest.raises(bitwright.Error, match="no array is named after input 'attention_mask'"):
        bitwright.run(echo(), {"input_ids": np.ones((2, 3), "int32")})


@pytest.mark.parametrize(("location", "message"), [("absent.data", "absent.data"), ("../net.data", "not inside")])
def test_unusable_external_data(tmp_path, location, message):
    model = encoder()
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(bitwright.Error, match=message):
        bitwright.quantize(tmp_path / "inner/net.onnx")
