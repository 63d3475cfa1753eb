"""The target ethos-u, with Arm's Vela as the judge of what it takes and of what it refuses."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import command
from npu_nets import DATA, assert_refused, classifier, needs_data, one_op, quantized, strides
from tflite_models import SAME, VALID

import bitwright

NPUS = ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"]
IMAGE = [1, 12, 12, 4]


def left_on_the_cpu(path, npu=NPUS[0]):
    """The ops in Vela's result, other than the one that stands for the NPU's work."""
    vela = pytest.importorskip("ethosu.vela.vela")
    assert vela.main(["--accelerator-config", npu, "--output-dir", str(path.parent / npu), str(path)]) == 0
    model = schema.ModelT.InitFromPackedBuf((path.parent / npu / f"{path.stem}_vela.tflite").read_bytes())
    codes = [model.operatorCodes[op.opcodeIndex] for op in model.subgraphs[0].operators]
    assert codes
    return [code.builtinCode for code in codes if code.customCode != b"ethos-u"]


@pytest.mark.parametrize("precision", ["int8", "int16", "uint8"])
def test_a_classifier_runs_wholly_on_each_npu(tmp_path, precision):
    model, samples = classifier(tmp_path / "net.tflite")
    np.save(tmp_path / "x.npy", samples)
    out = tmp_path / "out.tflite"
    said = command(
        "quantize", model, "--data", tmp_path / "x.npy", "--target", "ethos-u", "--precision", precision, "-o", out
    )

    assert "'x' now has a batch of 1" in said.stdout + said.stderr
    assert bitwright.compare(model, out, samples, min_snr=20).passed
    assert [left_on_the_cpu(out, npu) for npu in NPUS] == [[], [], []]


def real_samples(name):
    if name.startswith("imagenet") or "vww" in name:
        mean, std = ("0", "255") if "vww" in name else ("127.5", "127.5")
        return DATA / "imagenet/calib", {"mean": mean, "std": std}
    if "resnet8" in name:
        return np.load(DATA / "cifar10/train.npz")["images"][:32], {}
    if "kws" in name:
        stored = np.load(DATA / "speech_commands/mfcc_test.npz")
        return (stored["features_int8"][:32].astype("f") - stored["zero_point"]) * stored["scale"], {}
    return np.load(DATA / "toycar/normal_id_01_00000000.npy").reshape(-1, 640), {}


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        "imagenet/mobilenet_v1_0.25_224",
        "imagenet/mobilenet_v1_0.25_128_keras",
        *(f"mlperf_tiny/{name}" for name in ["resnet8", "vww", "kws", "ad"]),
    ],
)
def test_real_models_run_wholly_on_each_npu(tmp_path, name):
    data, options = real_samples(name)
    model = DATA / f"models/{name}_float.tflite"
    result = bitwright.quantize(model, data, target="ethos-u", samples=16, effort="fast", **options)
    result.save(tmp_path / "out.tflite")

    assert [left_on_the_cpu(tmp_path / "out.tflite", npu) for npu in NPUS] == [[], [], []]


@needs_data
def test_the_verifier_takes_an_open_batch_as_vela_does():
    official = DATA / "models/mlperf_tiny/resnet8_int8.tflite"
    assert bitwright.verify(official, "ethos-u").passed
    assert "fixed shape" in bitwright.verify(official, "edgetpu").violations[0]


def depthwise(stride):
    size = -(-12 // stride)
    return one_op(
        "DEPTHWISE_CONV_2D", IMAGE, ["x", (1, 3, 3, 4), (4,)], [1, size, size, 4], depth_multiplier=1, **strides(stride)
    )


def convolution(stride, padding):
    size = -(-(12 if padding == SAME else 8) // stride)
    return one_op("CONV_2D", IMAGE, ["x", (4, 5, 5, 4), (4,)], [1, size, size, 4], padding=padding, **strides(stride))


def pool(width):
    return one_op(
        "AVERAGE_POOL_2D", IMAGE, ["x"], IMAGE, filter_height=3, filter_width=width, padding=SAME, **strides(1)
    )


def resize(height, width, **options):
    return one_op("RESIZE_BILINEAR", IMAGE, ["x", [height, width]], [1, height, width, 4], **options)


def arg_max(channels):
    return one_op("ARG_MAX", [1, 2, 2, channels], ["x", np.int32(3)], [1, 2, 2], "int32", output_type=2)


def transposed(stride):
    result = [1, 12 * stride, 12 * stride, 4]
    return one_op("TRANSPOSE_CONV", IMAGE, [result, (4, 3, 3, 4), "x"], result, padding=SAME, **strides(stride))


# A model just within a limit, one past it, and the complaint.
LIMITS = {
    "stride": (depthwise(3), depthwise(4), "DEPTHWISE_CONV_2D 'it': its stride_. is 4, and the target takes at most 3"),
    "padding": (convolution(4, VALID), convolution(4, SAME), r"at most 3 with padding=0 \(VALID padding allows more\)"),
    "window": (pool(8), pool(9), "its filter_width is 9"),
    "factor": (resize(48, 48), resize(36, 36), "its scale factor is 3, and the target takes only 2, 4, 8"),
    "unequal": (resize(24, 24), resize(24, 48), "is 2 and 4, and the target needs them equal"),
    "corners": (resize(23, 23, align_corners=True), resize(24, 24, align_corners=True), "between corners is 2.09"),
    "centres": (resize(24, 24, half_pixel_centers=True), resize(48, 48, half_pixel_centers=True), "takes only 2 with"),
    "channels": (arg_max(127), arg_max(128), "its last axis is 128"),
    "transposed": (transposed(2), transposed(3), "TRANSPOSE_CONV 'it': its stride_. is 3"),
    "op": (
        one_op("RESHAPE", IMAGE, ["x", [1, 6, 6, 16]], [1, 6, 6, 16]),
        one_op("L2_NORMALIZATION", IMAGE, ["x"], IMAGE),
        "L2_NORMALIZATION 'it': the target does not have this op",
    ),
}


@pytest.mark.parametrize(("within", "past", "rule"), LIMITS.values(), ids=LIMITS)
def test_a_limit_lies_where_velas_does(tmp_path, within, past, rule):
    good = quantized(*within(tmp_path / "within.tflite"), "ethos-u")
    bad = assert_refused(*past(tmp_path / "past.tflite"), "ethos-u", rule)

    assert left_on_the_cpu(good) == []
    assert left_on_the_cpu(bad) != []
