"""Runs each `bitwright` command of the manual as it stands there, on small stand-ins for the files that it names."""

import shlex
import shutil

import manual
import mxnet_files
import numpy as np
import onnx
import pytest
import test_recipes as recipes
from language_models import LINES, bert, llama, tokenizer_json
from nets import net, normal

import bitwright

# These have tests of their own, or need a cluster or a GPU.
ELSEWHERE = {"recipes.md", "pipelines.md", "scaling-out.md"}
HUB_TOKENIZER = "--tokenizer Xenova/all-MiniLM-L6-v2"


def commands(page):
    script = "".join(manual.blocks(page, "sh"))
    lines = script.replace("\\\n", "").replace(HUB_TOKENIZER, "--tokenizer tokenizer.json").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("bitwright ")]


PAGES = [page for page in manual.PAGES if page.name not in ELSEWHERE]


def write_onnx_models(folder):
    recipes.retrained(folder)
    recipes.trained(folder)
    for name in "model.onnx", "retrained.onnx":
        model = onnx.load(folder / name)
        for node in model.graph.node:
            node.name = {"last": "/head/conv1/Conv", "head": "/head/Gemm"}.get(node.name, node.name)
        onnx.save(model, folder / name)
    for seed, name in enumerate(["calib", "monday", "tuesday"]):
        recipes.save_samples(folder / name, seed + 2)
    bitwright.quantize(folder / "model.onnx", folder / "calib", effort="fast").save(folder / "theirs.int8.onnx")

    stream = """(float[1,32] x, float[1,32] state) => (float[1,32] y, float[1,32] stateN) {
        a = Add(x, state) b = MatMul(a, w) stateN = Tanh(b) y = MatMul(stateN, w) }"""
    onnx.save(net(stream, w=(32, 32)), folder / "vad.onnx")
    np.savez(folder / "frames.npz", x=normal(64, 32))


def write_text_models(folder):
    recipes.language_model(folder)
    (folder / "minilm/onnx").mkdir(parents=True)
    for name, model in {"encoder.onnx": bert(), "minilm/onnx/model.onnx": bert(), "decoder.onnx": llama()}.items():
        onnx.save(model, folder / name)
    (folder / "tokenizer.json").write_text(tokenizer_json())
    for name in "lines.txt", "book.txt", "other.txt":
        (folder / name).write_text("\n".join(LINES * 8))


def write_other_formats(folder):
    h5py = pytest.importorskip("h5py")
    recipes.with_metadata(folder)
    (folder / "model.tflite").rename(folder / "mobilenet.tflite")
    recipes.tflite_cnn(folder)
    bitwright.quantize(folder / "model.tflite", folder / "calib").save(folder / "model.int8.tflite")
    np.savez(folder / "train.npz", x=normal(64, 8, 8, 8))
    for name in "calib.h5", "test.h5":
        with h5py.File(folder / name, "w") as file:
            for index, sample in enumerate(normal(8, 1, 8, 8, 8)):
                file[f"value/{index}/0"] = sample

    mxnet_files.conv_net().save(folder).rename(folder / "resnet-symbol.json")
    (folder / "net-0000.params").rename(folder / "resnet-0000.params")
    for name in "calib.npz", "test.npz":
        np.savez(folder / name, data=normal(32, 3, 8, 8))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    write_onnx_models(folder)
    write_text_models(folder)
    write_other_formats(folder)
    return folder


def write_own_files(page, folder):
    """Where a name means something else than on the other pages."""
    shutil.copy(folder / "model.onnx", folder / "resnet50.onnx")
    if page == "data.md":
        photos = net("(float[1,3,224,224] x) => (float[1,8,28,28] y) { y = Conv<strides=[8,8]>(x, w) }", w=(8, 3, 3, 3))
        onnx.save(photos, folder / "resnet50.onnx")
    if page == "targets.md":
        text = """(int64[N,T] input_ids, int64[N,T] attention_mask, int64[N,T] token_type_ids) => (float[N,T,32] y) {
            a = Gather(words, input_ids) b = Gather(types, token_type_ids) c = Add(a, b) y = MatMul(c, w) }"""
        onnx.save(net(text, words=(96, 32), types=(2, 32), w=(32, 32)), folder / "encoder.onnx")


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_of(page, stand_ins, tmp_path):
    folder = shutil.copytree(stand_ins, tmp_path / "work")
    write_own_files(page.name, folder)

    done = recipes.shell("\n".join(shlex.join(words).replace("'>'", ">") for words in commands(page)), folder)

    assert done.returncode == 0, done.stdout + done.stderr
