#!/usr/bin/env python3
"""Trains ResNet-8 at w4a8 for five epochs without labels, and holds its top-1 on LiteRT to within a point of float."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import runtimes
from cases import DATA
from cost import cost_of

MODEL = DATA / "models/mlperf_tiny/resnet8_float.tflite"
MOST_LOSS = 1.0


def scores(model: Path, images: np.ndarray) -> np.ndarray:
    run = runtimes.load(model, 1)
    return np.concatenate([run({"": image[None]})[0] for image in images.astype(np.float32)])


def main() -> None:
    _, flags = argparse.ArgumentParser(description=__doc__, epilog="Options are passed to train.").parse_known_args()
    test = np.load(DATA / "cifar10/test.npz")
    images, labels = test["images"], test["labels"]
    expected = scores(MODEL, images)
    float_top1 = 100 * float(np.mean(expected.argmax(1) == labels))
    runs = {"quantize": ["--samples", "288"], "train": ["--epochs", "5", *flags]}
    for name, options in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "output.tflite"
            files = [str(MODEL), "--data", str(DATA / "cifar10/train.npz"), "-o", str(output)]
            cost = cost_of(["bitwright", name, *files, "--precision", "w4a8", *options], Path(folder) / "log")
            if "error" in cost:
                sys.exit(f"bitwright {name} failed: {cost['error']}")
            found = scores(output, images)
        top1 = 100 * float(np.mean(found.argmax(1) == labels))
        figures = {
            "float": float_top1,
            "quantized": top1,
            "flips": 100 * np.mean(found.argmax(1) != expected.argmax(1)),
            "snr_db": 10 * np.log10(np.sum(expected**2) / np.sum((expected - found) ** 2)),
        }
        print(json.dumps({"command": name, **{key: round(float(x), 2) for key, x in figures.items()}, **cost}))
    if round(float_top1 - top1, 6) > MOST_LOSS:
        sys.exit(f"the trained model is {float_top1 - top1:.2f} points under float")


if __name__ == "__main__":
    main()
