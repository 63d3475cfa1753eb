"""The manual's pages and their blocks of code, and a stand-in that its Python and C++ examples share."""

import re
from pathlib import Path

import numpy as np
import onnx
from nets import net, normal

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def write_photo_model(folder, name="model.onnx"):
    """A model with the names that the examples give, and samples in `calib/`, which it also returns."""
    text = """(float[N,3,H,W] input) => (float[N,8,1,1] y) {
        a = Conv<strides=[8,8]>(input, w1) b = Relu(a) c = Conv(b, w2) d = GlobalAveragePool(c) y = Conv(d, w3) }"""
    model = net(text, w1=(16, 3, 3, 3), w2=(16, 16, 1, 1), w3=(8, 16, 1, 1))
    for node, own in zip(model.graph.node, ["stem/conv", "relu", "middle", "pool", "head/conv"], strict=True):
        node.name = own
    onnx.save(model, folder / name)
    samples = normal(32, 3, 16, 16)
    (folder / "calib").mkdir()
    for index, sample in enumerate(samples):
        np.save(folder / f"calib/{index}.npy", sample)
    return samples
