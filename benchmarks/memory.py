#!/usr/bin/env python3
"""Shows that the peak memory of `bitwright quantize` does not grow with the number of samples, in any form of data."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from cost import cost_of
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


def write_model(path: Path) -> None:
    model = parser.parse_model(MODEL)
    for name, inputs in [("first", 3), ("second", 16)]:
        weight = np.random.default_rng(0).normal(0, 0.1, (16, inputs, 3, 3)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, path)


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
        Image.fromarray(sample.transpose(1, 2, 0)).save(folder / f"{index}.jpg")
    return folder


def peak_mb(write_data: Callable[[np.ndarray, Path], Path], count: int, flags: list[str]) -> int:
    coarse = np.random.default_rng(0).integers(256, size=(count, 3, SIDE // 16, SIDE // 16), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, output = folder / "model.onnx", folder / "output.onnx"
        write_model(model)
        data = write_data(coarse.repeat(16, axis=2).repeat(16, axis=3), folder)
        command = ["bitwright", "quantize", str(model), "--data", str(data), "-o", str(output), *flags]
        cost = cost_of(command, folder / "log")
    if "error" in cost:
        sys.exit(f"bitwright failed on {count} samples ({write_data.__name__}): {cost['error']}")
    return int(cost["peak_mb"])


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to bitwright.")
    options.add_argument("--counts", type=int, nargs=2, default=[200, 2000], metavar=("FEW", "MANY"))
    args, flags = options.parse_known_args()
    few, many = args.counts
    added = (many - few) * SAMPLE_MB
    grown = []
    for form in (one_file, compressed_file, array_folder, image_folder):
        before, after = peak_mb(form, few, flags), peak_mb(form, many, flags)
        result = {"data": form.__name__, "samples": [few, many], "added_mb": round(added), "peak_mb": [before, after]}
        print(json.dumps(result), flush=True)
        if after - before > MOST_GROWTH * added:
            grown.append(form.__name__)
    if grown:
        sys.exit(f"memory grows with the samples: {', '.join(grown)}")


if __name__ == "__main__":
    main()
