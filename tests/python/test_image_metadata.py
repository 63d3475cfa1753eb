"""A TFLite file's metadata gives the normalisation of its images."""

import os
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import command
from PIL import Image
from tflite_models import Net

import bitwright

DATA = Path(os.environ.get("BITWRIGHT_DATA", ""))
RGB, GREY = 1, 2
MEAN, STD = [120.0, 110.0, 100.0], [60.0, 50.0, 40.0]
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), "uint8")


def metadata(mean=MEAN, std=STD, colours=RGB, inputs=1, outputs=1):
    """By the slots of metadata_schema.fbs, with a field and a kind of step that no version has yet."""
    builder = flatbuffers.Builder()

    def table(offsets=None, small=None):
        builder.StartObject(20)
        for slot, offset in (offsets or {}).items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in {**(small or {}), 19: 1}.items():
            builder.PrependUint8Slot(slot, number, 0)
        return builder.EndObject()

    def tables(*offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    numbers = table({slot: builder.CreateNumpyVector(np.float32(own)) for slot, own in enumerate([mean, std])})
    steps = tables(table({1: table()}, {0: 77}), table({1: numbers}, {0: 1}))
    image = table({3: table({1: table(small={0: colours})}, {0: 2}), 4: steps})
    subgraph = table({2: tables(*[image] * inputs), 3: tables(*[table()] * outputs)})
    builder.Finish(table({3: tables(subgraph)}), b"M001")
    return bytes(builder.Output())


def save(path, content, channels=3, dtype="float32", **codes):
    """The output "seen" is the input in real numbers."""
    model = Net()
    x = model.input([1, 8, 8, channels], dtype, name="image", **codes)
    seen = model.op(
        {"float32": "RESHAPE"}.get(dtype, "DEQUANTIZE" if codes else "CAST"),
        [x, [1, 8, 8, channels]][: 2 if dtype == "float32" else 1],
        [1, 8, 8, channels],
        name="seen",
    )
    y = model.op(
        "CONV_2D",
        [seen, model.weights(4, 3, 3, channels), model.weights(4)],
        [1, 8, 8, 4],
        name="y",
        stride_w=1,
        stride_h=1,
    )
    model.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(model.model.buffers))]
    model.model.buffers.append(schema.BufferT(np.frombuffer(content, "uint8")))
    model.save(path, [seen, y])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    return path


def stored_metadata(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    return next(bytes(model.buffers[own.buffer].data) for own in model.metadata if own.name == b"TFLITE_METADATA")


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{index:02}.png")
    return tmp_path / "photos"


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "net.tflite", metadata(outputs=2))


def assert_gets(model, data, expected, tolerance=1e-5, **options):
    np.testing.assert_allclose(bitwright.run(model, data, **options)["seen"], expected, atol=tolerance)


def test_images_are_normalised_and_arrays_are_not(model, photos):
    assert_gets(model, photos, (PIXELS - MEAN) / STD)
    assert_gets(model, photos / "00.png", (PIXELS[:1] - MEAN) / STD)
    assert_gets(model, PIXELS, PIXELS)
    report = bitwright.compare(model, model, PIXELS)
    assert not [line for line in report.notes + report.warnings if "metadata" in line or "--mean" in line]


def test_the_user_s_options_win(model, photos):
    assert_gets(model, photos, PIXELS / 255, std=255)
    assert_gets(model, photos, PIXELS, mean=0)
    assert_gets(model, photos, (PIXELS[..., ::-1] - MEAN) / STD, bgr=True)
    assert "the options replace" in bitwright.compare(model, model, photos, std=255).notes[0]


def test_grey(tmp_path, photos):
    model = save(tmp_path / "grey.tflite", metadata([10], [2], GREY), channels=1)
    luma = np.stack([np.array(Image.fromarray(pixels).convert("L")) for pixels in PIXELS])[..., None]
    assert_gets(model, photos, (luma - 10.0) / 2, tolerance=0.5)


@pytest.mark.parametrize("name", ["quantize", "train", "calibrate", "compare", "run"])
def test_every_command_says_so(model, photos, tmp_path, name):
    output = tmp_path / {"calibrate": "out.stats", "run": "out.npz"}.get(name, "out.tflite")
    more = {
        "compare": [model],
        "train": ["-o", output, "--epochs", 1],
        "quantize": ["-o", output, "--eval-data", photos],
    }
    text = " ".join(command(name, model, *more.get(name, ["-o", output]), "--data", photos).stdout.split())
    assert text.count("as the model's metadata says: --mean 120,110,100 --std 60,50,40") == 1


def test_integer_inputs(tmp_path, photos):
    content = metadata([127.5], [127.5])
    signed = save(tmp_path / "int8.tflite", content, dtype="int8", scale=1 / 100, zero_point=0)
    assert_gets(signed, photos, PIXELS / 127.5 - 1, tolerance=0.0051)
    as_pixels = save(tmp_path / "uint8.tflite", content, dtype="uint8", scale=1 / 128, zero_point=128)
    assert_gets(as_pixels, photos, PIXELS / 128 - 1)
    other_codes = save(tmp_path / "other.tflite", content, dtype="uint8", scale=1 / 100, zero_point=128)
    assert_gets(other_codes, photos, PIXELS / 127.5 - 1, tolerance=0.0051)
    assert_gets(save(tmp_path / "plain.tflite", content, dtype="uint8"), photos, PIXELS)


@pytest.mark.parametrize(("mean", "std", "takes_pixels"), [([127.5], [127.5], True), (MEAN, STD, False)])
def test_the_result_keeps_the_metadata_and_the_labels(tmp_path, photos, mean, std, takes_pixels):
    model = save(tmp_path / "net.tflite", metadata(mean, std, outputs=2))
    result = bitwright.quantize(model, photos, input_type="uint8")
    result.save(out := tmp_path / "out.tflite")
    assert stored_metadata(out) == stored_metadata(model)
    assert zipfile.ZipFile(out).read("labels.txt") == b"cat\ndog\n"
    scale, zero_point = Interpreter(str(out)).get_input_details()[0]["quantization"]
    assert_gets(out, photos, (PIXELS - mean) / std, tolerance=1.5 * scale)
    assert (np.abs((PIXELS - mean) / std / scale + zero_point - PIXELS).max() < 1.5) == takes_pixels
    assert any("Task Library" in line for line in result.report.warnings) != takes_pixels


def test_a_cut_warns_that_the_metadata_is_out_of_date(model, photos):
    warnings = bitwright.quantize(model, photos, outputs="y").report.warnings
    assert any("describes 2 outputs, but the result has 1" in line for line in warnings)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "identifier"),
        (metadata()[:40], "cut short"),
        (metadata(std=[0]), "std of 0"),
        (metadata(mean=[np.nan]), "not finite"),
        (metadata(mean=[]), "lacks the mean"),
        (metadata(mean=[1, 2]), "normalises 2 channels"),
        (metadata(colours=GREY), "for grey images"),
        (metadata(inputs=2), "describes 2 inputs"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_metadata_that_cannot_be_used_is_a_warning(tmp_path, photos, content, cause):
    model = save(tmp_path / "net.tflite", content)
    assert_gets(model, photos, PIXELS)
    done = command("run", model, "--data", photos, "-o", tmp_path / "out.npz")
    assert cause in done.stdout
    assert "give --mean and --std" in done.stdout


def test_damage_anywhere_does_no_harm(model, photos):
    whole, content = model.read_bytes(), stored_metadata(model)
    random = np.random.default_rng(0)
    results = set()
    for place in random.permutation(len(content))[:200]:
        damaged = bytearray(content)
        damaged[place] ^= random.integers(1, 256)
        try:
            results.add(bitwright.run(whole.replace(content, damaged), photos / "00.png")["seen"].tobytes())
        except bitwright.Error as error:
            assert "infinity" in str(error)  # A tiny std.
    assert len(results) > 2


@pytest.mark.skipif(not (DATA / "models").is_dir(), reason="BITWRIGHT_DATA has no models")
@pytest.mark.parametrize(
    ("name", "options"),
    [("imagenet/mobilenet_v1_0.25_224_uint8", {}), ("dense/deeplabv3_257", {"mean": 127.5, "std": 127.5})],
)
def test_files_that_google_s_tools_wrote(tmp_path, name, options):
    model, photo = DATA / f"models/{name}.tflite", min((DATA / "imagenet/calib").glob("*.jpg"))
    assert "--mean 127.5 --std 127.5" in command("run", model, "--data", photo, "-o", tmp_path / "out.npz").stdout
    [own], [told] = np.load(tmp_path / "out.npz").values(), bitwright.run(model, photo, **options).values()
    np.testing.assert_array_equal(own, told)
