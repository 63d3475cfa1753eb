"""Trains a small convolutional network on scikit-learn's digits, and writes digits.onnx and digits.npz beside itself.

It needs torch, onnx and scikit-learn.
"""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).resolve().parent
HELD_OUT = 500
EPOCHS = 20
BATCH = 64


def block(inputs: int, outputs: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs), relu=nn.ReLU()))


def network() -> nn.Module:
    return nn.Sequential(
        OrderedDict(
            block1=block(1, 32),
            block2=block(32, 48),
            pool=nn.MaxPool2d(2),
            block3=block(48, 48),
            flatten=nn.Flatten(),
            classifier=nn.Linear(48 * 4 * 4, 10),
        )
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).chunk(len(images) // BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images[batch]), labels[batch]))
            optimizer.step()
        schedule.step()
    model.eval()


def export(model: nn.Module, path: Path) -> None:
    torch.onnx.export(
        model,
        (torch.zeros(1, 1, 8, 8),),
        path,
        input_names=["images"],
        output_names=["logits"],
        dynamic_axes={"images": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,  # Keeps the BatchNormalization nodes.
        dynamo=False,
    )


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    order = torch.randperm(len(images))
    held_out, training = order[:HELD_OUT], order[HELD_OUT:]

    model = network()
    train(model, images[training], labels[training])
    right = int((model(images[held_out]).argmax(1) == labels[held_out]).sum())
    print(f"{right} of {HELD_OUT} held-out digits are right")

    export(model, HERE / "digits.onnx")
    np.savez_compressed(HERE / "digits.npz", images=images[held_out].numpy(), labels=labels[held_out].numpy())


if __name__ == "__main__":
    main()
