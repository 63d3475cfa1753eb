"""Hugging Face folders, for onnxruntime-genai and transformers.js."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from language_models import LINES, bert, genai_folder, llama, logits, web_folder
from nets import command, snr

import bitwright

IDS = [5, 80, 17, 17, 42, 3, 66]


@pytest.fixture
def source(tmp_path):
    return genai_folder(tmp_path / "float")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def content(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names(folder):
    return set(content(folder)) - {".bitwright-files"}


def types(ports):
    return {port.name: port.type for port in ports}


def test_a_genai_folder_takes_no_option(source, out):
    for name in "LICENSE", "chat_template.jinja", "tokenizer_config.json", "private.txt", "model.safetensors":
        (source / name).write_text(name)
    before = content(source)
    done = command("quantize", source, "-o", f"{out}/", "--report", out.parent / "report.json")
    assert "w4 for onnxruntime" in done.stdout
    assert "names no GPU provider" in done.stdout
    assert content(source) == before
    after = content(out)
    assert names(out) == set(before) - {"private.txt", "model.safetensors"}
    assert all(after[name] == before[name] for name in names(out) if not name.startswith("model.onnx"))
    size = json.loads((out.parent / "report.json").read_text())["size"]["after"]
    assert size == len(after["model.onnx"]) + len(after["model.onnx.data"])

    inspection = bitwright.inspect(out)
    ports = types(inspection.inputs) | types(inspection.outputs)
    assert {kind for name, kind in ports.items() if name.startswith(("past", "present"))} == {"float16"}
    assert ports["logits"] == "float32"
    assert snr(logits(source / "model.onnx", IDS), logits(out / "model.onnx", IDS)) > 12
    tables = [own for own in onnx.load(out / "model.onnx").graph.initializer if len(own.raw_data) == 96 * 64]
    assert len(tables) == 1, "the head and the embedding share their codes"


def test_text_uses_the_folders_tokenizer(source, out, tmp_path):
    pytest.importorskip("tokenizers")
    (tmp_path / "text.txt").write_text("\n".join(LINES))
    assert (
        "perplexity" in command("quantize", source, "-o", out, "--data", tmp_path / "text.txt", "--tokens", 12).stdout
    )
    assert bitwright.compare(source, out, LINES).language.kl_divergence < 0.2


def test_a_float16_folder_gets_no_more_casts(source, out, tmp_path):
    bitwright.quantize(source, precision="fp16").save(tmp_path / "half")
    bitwright.quantize(tmp_path / "half").save(out)
    casts = [node.attribute[0].i for node in onnx.load(out / "model.onnx").graph.node if node.op_type == "Cast"]
    assert casts.count(onnx.TensorProto.FLOAT) == casts.count(onnx.TensorProto.FLOAT16) == 1


def test_a_saved_recipe_gives_the_same_folder(source, out, tmp_path):
    command("quantize", source, "-o", out, "--save-recipe", tmp_path / "recipe.json")
    command("quantize", source, "-o", tmp_path / "again", "--recipe", tmp_path / "recipe.json")
    assert content(tmp_path / "again") == content(out)


GENERATE = """
import json, sys
import onnxruntime_genai as og
model = og.Model(sys.argv[1])
generator = og.Generator(model, og.GeneratorParams(model))
generator.append_tokens(json.loads(sys.argv[2]))
rows = []
for _ in range(6):
    rows.append(generator.get_logits().ravel().tolist())
    generator.generate_next_token()
print(json.dumps([generator.get_sequence(0).tolist(), rows]))
"""


@pytest.mark.parametrize("options", [{}, {"float_type": "fp32"}, {"shard_size": "20kB"}])
def test_genai_generates_from_it(source, out, options, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    pytest.importorskip("onnxruntime_genai")
    bitwright.quantize(source, **options).save(out)
    done = subprocess.run([sys.executable, "-c", GENERATE, out, json.dumps(IDS)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tokens, rows = json.loads(done.stdout)
    assert snr(logits(source / "model.onnx", tokens[:-1])[-6:], np.array(rows)) > 12


@pytest.mark.parametrize(
    ("options", "dtype", "file", "cache"),
    [
        ({}, "q4f16", "model_q4f16.onnx", "float16"),
        ({"float_type": "fp32"}, "q4", "model_q4.onnx", "float32"),
        ({"precision": "fp16"}, "fp16", "model_fp16.onnx", "float16"),
        ({"precision": "dynamic"}, "q8", "model_quantized.onnx", "float32"),
    ],
)
def test_transformers_js_finds_it_by_its_config(tmp_path, out, options, dtype, file, cache):
    old = {"dtype": "fp32", "use_external_data_format": True, "device_config": {"webgpu": {"dtype": "q8", "other": 1}}}
    source = web_folder(tmp_path / "float", **{"transformers.js_config": old, "name": "caf\u00e9"})
    (source / "config.json").write_bytes(b"\xef\xbb\xbf" + (source / "config.json").read_bytes() + b"\r\n")
    (source / "onnx/model_q4.onnx").write_text("another tool's")
    bitwright.quantize(source, **options).save(out)
    assert names(out) == {"config.json", "tokenizer.json", f"onnx/{file}", f"onnx/{file}_data"}
    assert json.loads((out / "config.json").read_bytes()) == {
        "model_type": "llama",
        "name": "caf\u00e9",
        "transformers.js_config": {
            "dtype": dtype,
            "use_external_data_format": {file: 1},
            "kv_cache_dtype": {dtype: cache},
            "device_config": {"webgpu": {"other": 1}},
        },
    }
    assert types(bitwright.inspect(out).inputs)["past_key_values.0.key"] == cache


def test_shards_are_numbered_as_transformers_js_asks_for_them(tmp_path, out):
    source = web_folder(tmp_path / "float")
    bitwright.quantize(source).save(tmp_path / "whole")
    command("quantize", source, "-o", out, "--shard-size", "10kB")
    config = json.loads((out / "config.json").read_text())["transformers.js_config"]
    count = config["use_external_data_format"]["model_q4f16.onnx"]
    shards = ["model_q4f16.onnx_data" + (f"_{i}" if i else "") for i in range(count)]
    assert count > 3
    assert names(out / "onnx") == {"model_q4f16.onnx", *shards}
    assert all((out / "onnx" / name).stat().st_size <= 10_000 for name in shards)
    got, expected = (logits(folder / "onnx/model_q4f16.onnx", IDS) for folder in (out, tmp_path / "whole"))
    np.testing.assert_array_equal(got, expected)


def test_more_shards_than_transformers_js_reads(tmp_path, out, monkeypatch):
    monkeypatch.setattr("language_models.LAYERS", 16)
    result = bitwright.quantize(web_folder(tmp_path / "float"), shard_size=1, no_check=True)
    with pytest.raises(bitwright.Error, match="reads at most 100"):
        result.save(out)
    assert [path.name for path in tmp_path.iterdir()] == ["float"]


def test_a_lone_file_in_shards(tmp_path):
    onnx.save(llama(), tmp_path / "net.onnx", save_as_external_data=True, location="w_2")
    words = ["quantize", tmp_path / "net.onnx", "-o", tmp_path / "out.onnx", "--shard-size", "30kB"]
    assert "would replace an input" in command(*words, "--external-data", "w", code=1).stderr
    command(*words)
    command(*words)
    assert {"out.onnx.data", "out.onnx.data_1", "out.onnx.data_2"} <= names(tmp_path)
    assert snr(logits(tmp_path / "net.onnx", IDS), logits(tmp_path / "out.onnx", IDS)) > 30


def test_a_folder_for_both_runtimes_stays_one(source, out):
    (source / "onnx").mkdir()
    for name in "model.onnx", "model.onnx.data":
        (source / name).rename(source / "onnx" / name)
    config = source / "genai_config.json"
    config.write_text(config.read_text().replace("model.onnx", "onnx/model.onnx"))
    (source / "config.json").write_text("{}")
    bitwright.quantize(source).save(out)
    assert json.loads((out / config.name).read_text())["model"]["decoder"]["filename"] == "onnx/model_q4f16.onnx"
    assert "transformers.js_config" in json.loads((out / "config.json").read_text())


def test_an_encoder_in_a_cache_of_links(tmp_path, out):
    blobs = web_folder(tmp_path / "blobs", bert())
    (tmp_path / "snapshot").mkdir()
    for name in "config.json", "tokenizer.json", "onnx/model.onnx":
        (tmp_path / "snapshot" / (blobs / name).name).symlink_to(blobs / name)
    bitwright.quantize(tmp_path / "snapshot").save(out)
    assert "kv_cache_dtype" not in (out / "config.json").read_text()
    assert not any(path.is_symlink() for path in out.rglob("*"))
    assert snr(logits(blobs / "onnx/model.onnx", IDS), logits(out / "onnx/model_q4f16.onnx", IDS)) > 12


def test_it_replaces_its_own_folder_whole(source, out, tmp_path):
    out.mkdir(mode=0o700)
    bitwright.quantize(source, shard_size="20kB").save(out)
    assert "model.onnx.data_1" in names(out)
    (tmp_path / "link").symlink_to(out)
    bitwright.quantize(source).save(tmp_path / "link")
    assert names(out) == names(source)
    assert out.stat().st_mode & 0o777 == 0o700
    assert sorted(path.name for path in tmp_path.iterdir()) == ["float", "link", "out"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out: (out / "notes.txt").write_text("mine"), "'notes.txt' was added or changed"),
        (lambda out: (out / "empty").mkdir(), "'empty' was added or changed"),
        (lambda out: (out / "tokenizer.json").write_text((out / "tokenizer.json").read_text().upper()), "'tokenizer"),
        (lambda out: (out / ".bitwright-files").unlink(), "files that bitwright did not write"),
    ],
)
def test_it_destroys_nothing_of_the_users(source, out, change, message):
    result = bitwright.quantize(source)
    result.save(out)
    change(out)
    before = content(out)
    assert message in command("quantize", source, "-o", out, code=1).stderr
    with pytest.raises(bitwright.Error, match=message):
        result.save(out)
    assert content(out) == before


def test_it_never_replaces_its_input(source, out, tmp_path):
    bitwright.quantize(source, precision="fp16").save(out)
    (tmp_path / "link").symlink_to(out)
    before = content(tmp_path)
    for target in out, tmp_path / "link", out / "../out/.", tmp_path:
        assert re.search("(an|the) input", command("quantize", out, "-o", target, code=1).stderr)
        with pytest.raises(bitwright.Error, match="replace the input"):
            bitwright.quantize(out, no_check=True).save(target)
    words = ["quantize", out, "-o", tmp_path / "new"]
    assert "overwrite an input" in command(*words, "--report", out / "genai_config.json", code=1).stderr
    assert "lies in the folder" in command(*words, "--report", tmp_path / "new/report.json", code=2).stderr
    assert "leave --external-data out" in command(*words, "--external-data", "w", code=2).stderr
    assert "is a folder" in command("quantize", out, "-o", tmp_path / "new.onnx", code=2).stderr
    assert "not a folder" in command("quantize", out, "-o", out / "model.onnx.data", code=1).stderr
    assert content(tmp_path) == before


def test_a_failed_check_leaves_the_old_folder(source, out):
    command("quantize", source, "-o", out)
    before = content(out)
    command("quantize", source, "-o", out, "--max-size", "1kB", code=3)
    assert content(out) == before


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"model.onnx": ""}, "needs a genai_config.json or a config.json"),
        ({"config.json": "{}", "model.safetensors": ""}, "export the model to ONNX first"),
        ({"config.json": "{}", "a.onnx": "", "b.onnx": ""}, "none of a.onnx, b.onnx is model.onnx"),
        ({"config.json": "{}", "encoder_model.onnx": "", "decoder_model_merged.onnx": ""}, "pipeline"),
        ({"config.json": "{", "model.onnx": ""}, "config.json: line 1: not valid JSON"),
        ({"config.json": "[" * 100_000, "model.onnx": ""}, "nested too deeply"),
        ({"genai_config.json": '{"model": 1}'}, "no model.decoder.filename"),
        ({"genai_config.json": '{"model": {"decoder": {"filename": "../m.onnx"}}}'}, "not inside the folder"),
        ({"genai_config.json": '{"model": {"decoder": {"filename": "m.onnx"}}}'}, "m.onnx: cannot read it"),
        (
            {"genai_config.json": '{"model": {"decoder": {"filename": "d"}, "vision": {"filename": "v"}}}'},
            "model.vision",
        ),
    ],
)
def test_folders_that_cannot_be_used(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(bitwright.Error, match=message):
        bitwright.quantize(tmp_path)


def test_a_saved_recipe_leaves_the_caches_types_to_the_float_type(source, out, tmp_path):
    bitwright.quantize(source).save_recipe(tmp_path / "recipe.json")
    bitwright.quantize(source, recipe=tmp_path / "recipe.json", float_type="fp32").save(out)
    types = {own.type.tensor_type.elem_type for own in onnx.load(out / "model.onnx").graph.output}
    assert types == {onnx.TensorProto.FLOAT}
