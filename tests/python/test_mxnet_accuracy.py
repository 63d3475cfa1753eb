"""Trained checkpoints keep their accuracy with default options. `pytest -s` prints the figures."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bitwright

DATA = os.environ.get("BITWRIGHT_DATA")

pytestmark = pytest.mark.skipif(not DATA, reason="BITWRIGHT_DATA is not set")


def quantized(name, samples, folder):
    symbol = Path(DATA, "models/mxnet", f"{name}-symbol.json")
    result = bitwright.quantize(symbol, samples, quiet=True)
    result.save(folder / "int8.onnx")
    assert result.report.size_after < 0.4 * result.report.size_before
    print(f"\n{name}: {result.report.size_before} -> {result.report.size_after} bytes")
    return symbol, folder / "int8.onnx"


def crops(rows, side):
    """Four shifted crops of each face, and as many of random places that hold none."""
    random, images, labels = np.random.default_rng(0), [], []
    for row in rows:
        photo = Image.open(Path(DATA, "faces", row["file"])).convert("RGB")
        size = int(row["width"])
        faces = np.array([[int(own["left"]), int(own["top"])] for own in rows if own["file"] == row["file"]])
        places = random.integers(0, np.array(photo.size) - size, (200, 2))
        empty = places[(abs(places[:, None] - faces).max(2) > size).all(1)][:4]
        shifted = np.array([int(row["left"]), int(row["top"])]) + random.integers(-size // 12, size // 12 + 1, (4, 2))
        for label, corners in enumerate([empty, shifted]):
            images += [photo.crop((*own, *own + size)).resize((side, side), Image.BILINEAR) for own in corners]
            labels += [label] * len(corners)
    return (np.float32(images)[..., ::-1].transpose(0, 3, 1, 2) - 127.5) / 128, np.array(labels)


@pytest.mark.parametrize(("name", "side"), [("det1", 12), ("det2", 24), ("det3", 48)])
def test_face_detectors(name, side, tmp_path):
    rows = list(csv.DictReader(Path(DATA, "faces/boxes.csv").read_text().splitlines()))
    seen = sorted({row["file"] for row in rows})[:2]
    models = quantized(name, crops([row for row in rows if row["file"] in seen], side)[0], tmp_path)
    images, labels = crops([row for row in rows if row["file"] not in seen], side)
    before, after = (
        np.sum(bitwright.run(model, images)["prob1_output"].reshape(-1, 2).argmax(1) == labels) for model in models
    )
    print(f"{before} -> {after} of {len(labels)} right")
    assert before > 0.9 * len(labels)
    assert after >= before - 0.01 * len(labels)


def test_face_embedding(tmp_path):
    files = sorted(Path(DATA, "lfw_pairs").glob("*.jpg"))
    images = np.float32([Image.open(file).convert("RGB") for file in files]).transpose(0, 3, 1, 2)
    models = quantized("mobileface_v2", images[:40], tmp_path)
    vectors = [bitwright.run(model, images[40:])["fc5_bn_output"] for model in models]
    vectors = [own / np.linalg.norm(own, axis=1, keepdims=True) for own in vectors]
    before, after = (np.sum((own[::2] @ own[1::2].T).argmax(1) == np.arange(80)) for own in vectors)
    cosine = np.sum(vectors[0] * vectors[1], axis=1).mean()
    print(f"{before} -> {after} of 80 found at rank 1; mean cosine {cosine:.4f}")
    assert before > 60
    assert after >= before - 2
    assert cosine > 0.99
