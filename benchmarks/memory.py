#!/usr/bin/env python3
"""Shows that the peak memory of `bitwright quantize` does not grow with the number of samples, in any form of data."""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from cost import cost_of
from deep_models import TfLiteNet
from onnx import numpy_helper, parser
from PIL import Image

SIDE = 128
SAMPLE_MB = 3 * SIDE * SIDE * 4 / 2**20
MOST_GROWTH = 0.05  # As a share of the added samples' size.
MODEL = f"""
<ir_version: 8, opset_import: ["": 17]>
network (float[batch, 3, {SIDE}, {SIDE}] x) => (float[batch, 16, {SIDE // 4}, {SIDE // 4}] y) {{
    a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, first)
    b = Relu(a)
    y = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(b, second)
}}
"""


def write_onnx(path: Path) -> None:
    model = parser.parse_model(MODEL)
    for name, inputs in [("first", 3), ("second", 16)]:
        weight = np.random.default_rng(0).normal(0, 0.1, (16, inputs, 3, 3)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, path)


def write_tflite(path: Path) -> None:
    net = TfLiteNet([1, SIDE, SIDE, 3])
    y = 0
    for _ in range(2):
        y = net.op("CONV_2D", "Conv2D", y, net.weights(3, 3, 3, 3), net.weights(3), strideH=1, strideW=1)
    net.save(y, path)


# By suffix: the model's writer, and the axis of its samples' channels.
MODELS = {"onnx": (write_onnx, 1), "tflite": (write_tflite, 3)}


def one_file(pixels: np.ndarray, folder: Path) -> Path:
    np.savez(folder / "data.npz", x=pixels.astype(np.float32))
    return folder / "data.npz"


def compressed_file(pixels: np.ndarray, folder: Path) -> Path:
    np.savez_compressed(folder / "data.npz", x=pixels.astype(np.float32))
    return folder / "data.npz"


def array_folder(pixels: np.ndarray, folder: Path) -> Path:
    for index, sample in enumerate(pixels):
        np.savez(folder / f"{index}.npz", x=sample.astype(np.float32))
    return folder


def image_folder(pixels: np.ndarray, folder: Path) -> Path:
    for index, sample in enumerate(pixels):
        Image.fromarray(np.moveaxis(sample, sample.shape.index(3), 2)).save(folder / f"{index}.jpg")
    return folder


FORMS = {form.__name__: form for form in (one_file, compressed_file, array_folder, image_folder)}


def peak_mb(suffix: str, write_data: Callable[[np.ndarray, Path], Path], count: int, flags: list[str]) -> int:
    coarse = np.random.default_rng(0).integers(256, size=(count, 3, SIDE // 16, SIDE // 16), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, output = folder / f"model.{suffix}", folder / f"output.{suffix}"
        write_model, channel_axis = MODELS[suffix]
        write_model(model)
        data = write_data(np.moveaxis(coarse.repeat(16, axis=2).repeat(16, axis=3), 1, channel_axis).copy(), folder)
        command = ["bitwright", "quantize", str(model), "--data", str(data), "-o", str(output), *flags]
        cost = cost_of(command, folder / "log")
    if "error" in cost:
        sys.exit(f"bitwright failed on {count} samples ({write_data.__name__}): {cost['error']}")
    return int(cost["peak_mb"])


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to bitwright.")
    options.add_argument("--counts", type=int, nargs=2, default=[200, 2000], metavar=("FEW", "MANY"))
    options.add_argument("--formats", nargs="+", choices=MODELS, default=list(MODELS))
    options.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    args, flags = options.parse_known_args()
    few, many = args.counts
    added = (many - few) * SAMPLE_MB
    grown = []
    for suffix, form in itertools.product(args.formats, args.forms):
        peaks = [peak_mb(suffix, FORMS[form], count, flags) for count in args.counts]
        result = {"format": suffix, "data": form, "samples": args.counts, "added_mb": round(added), "peak_mb": peaks}
        print(json.dumps(result), flush=True)
        if peaks[1] - peaks[0] > MOST_GROWTH * added:
            grown.append(f"{suffix} with {form}")
    if grown:
        sys.exit(f"memory grows with the samples: {', '.join(grown)}")


if __name__ == "__main__":
    main()
