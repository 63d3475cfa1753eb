"""Trains a network from scratch with bitwright.nn, goes on with quantization, and exports it as int8.

python examples/digits_from_modules.py digits.int8.onnx
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import bitwright
from bitwright import nn

HELD_OUT = 200
BATCH = 30


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm(outputs), nn.ReLU())


def train(model: nn.Module, images: NDArray[np.float32], labels: NDArray[np.int64], epochs: int, rate: float) -> None:
    steps = epochs * len(images) // BATCH
    optimizer = nn.Adam(model.parameters(), rate, schedule=lambda step: 1 - step / steps)
    trainer = nn.Trainer(model.train(), nn.cross_entropy, optimizer)
    random = np.random.default_rng(0)
    for _ in range(epochs):
        for batch in random.permutation(len(images)).reshape(-1, BATCH):
            trainer.step(images[batch], labels[batch])


def main(output: Path) -> None:
    digits = np.load(Path(__file__).with_name("digits.npz"))
    held_images, images = np.split(digits["images"], [HELD_OUT])
    held_labels, labels = np.split(digits["labels"], [HELD_OUT])

    def show(title: str, logits: NDArray[np.float32]) -> None:
        print(f"{title}: {np.sum(logits.argmax(1) == held_labels)} of {HELD_OUT} held-out digits are right")

    nn.seed(0)
    model = nn.Sequential(
        block(1, 16), block(16, 32), nn.MaxPool(2), block(32, 32), nn.Flatten(), nn.Dropout(0.3), nn.Linear(512, 10)
    )
    train(model, images, labels, epochs=20, rate=3e-3)
    show("float", model.eval()(held_images))

    quantized = nn.quantized(model, images[:1])
    train(quantized, images, labels, epochs=3, rate=3e-4)
    nn.export(quantized, output)
    show("int8 file", bitwright.run(output, held_images, quiet=True)["output"].reshape(HELD_OUT, 10))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "digits.int8.onnx"))
