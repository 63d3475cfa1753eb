#!/usr/bin/env python3
"""Holds a fake-quantized training step of `bitwright.nn` to PyTorch's time and memory, with MNN's beside them."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cost import cost_of

MODELS = ["resnet18", "mobilenet_v2"]
SIDE = 224
CLASSES = 1000
RATE, MOMENTUM = 1e-3, 0.9
WARM_UP, STEPS = 2, 7
THREADS = len(os.sched_getaffinity(0))

# Each trainer runs in a process of its own, and imports only its own library, since that counts as its memory.
Step = Callable[[], float]


def export(name: str, path: Path) -> None:
    """Torchvision's network with random weights, and with its batch norms left in."""
    import torch
    import torchvision

    torch.manual_seed(0)
    torch.onnx.export(
        torchvision.models.get_model(name).eval(),
        (torch.zeros(1, 3, SIDE, SIDE),),
        path,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch"}},
        do_constant_folding=False,
        keep_initializers_as_inputs=True,  # or else equal parameters are merged
        dynamo=False,
    )


def bitwright_step(name: str, path: Path, images: np.ndarray, labels: np.ndarray) -> Step:
    from bitwright import nn

    model = nn.quantized(nn.extract(path))
    trainer = nn.Trainer(model, nn.cross_entropy, nn.SGD(model.parameters(), lr=RATE, momentum=MOMENTUM))
    return lambda: trainer.step(images, labels)


def pytorch_step(
    name: str, path: Path, images: np.ndarray, labels: np.ndarray, layout: str = "contiguous_format"
) -> Step:
    import torch
    import torchvision

    torch.set_num_threads(THREADS)
    model = torchvision.models.get_model(f"quantized_{name}", quantize=False).train()
    model.fuse_model(is_qat=True)
    model.qconfig = torch.ao.quantization.get_default_qat_qconfig("x86")
    model = torch.ao.quantization.prepare_qat(model, inplace=True).to(memory_format=getattr(torch, layout))
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, momentum=MOMENTUM)
    x = torch.from_numpy(images).contiguous(memory_format=getattr(torch, layout))

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), torch.from_numpy(labels))
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def mnn_step(name: str, path: Path, images: np.ndarray, labels: np.ndarray) -> Step:
    """The same layers from MNN's own ops, but without the batch norms."""
    import MNN
    import onnx
    from MNN import expr

    expr.lazy_eval(True)
    expr.set_thread_number(THREADS)
    graph = onnx.load(path).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    x = expr.placeholder(list(images.shape), expr.NCHW)
    values = {"x": expr.convert(x, expr.NC4HW4)}

    def layer(node: onnx.NodeProto, source: Any) -> Any:
        if node.op_type in ("Conv", "Gemm"):
            given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
            outputs, inputs, *kernel = weights[node.input[1]].shape
            groups = given.get("group", 1)
            window = kernel or [1, 1], given.get("strides", [1, 1])
            conv = MNN.nn.conv(inputs * groups, outputs, *window, depthwise=groups > 1, padding_mode=expr.SAME)
            conv.train(False)
            return conv(source)
        others: dict[str, Callable[[], Any]] = {
            "Relu": lambda: expr.relu(source),
            "Clip": lambda: expr.relu6(source),
            "Add": lambda: source + values[node.input[1]],
            "MaxPool": lambda: expr.max_pool(source, [3, 3], [2, 2], expr.SAME),
            "GlobalAveragePool": lambda: expr.avg_pool(source, [-1, -1], [1, 1]),
        }
        return others[node.op_type]() if node.op_type in others else source

    for node in graph.node:
        if node.input and node.input[0] in values:
            values[node.output[0]] = layer(node, values[node.input[0]])
    logits = expr.reshape(expr.convert(values[graph.output[0].name], expr.NCHW), [-1, CLASSES])
    model = MNN.nn.load_module([x], [expr.softmax(logits, 1)], True)
    MNN.nn.compress.train_quant(model, quant_bits=8)
    model.train(True)
    optimizer = MNN.optim.SGD(model, RATE, MOMENTUM, 0.0)
    marks = np.eye(CLASSES, dtype=np.float32)[labels]

    def step() -> float:
        scores = model.forward(expr.const(images, list(images.shape), expr.NCHW))
        loss = MNN.nn.loss.cross_entropy(scores, expr.const(marks, list(marks.shape), expr.NCHW))
        optimizer.step(loss)
        return float(loss.read_as_tuple()[0])

    return step


TRAINERS: dict[str, Callable[..., Step]] = {
    "bitwright": bitwright_step,
    "pytorch": pytorch_step,
    "pytorch-channels-last": partial(pytorch_step, layout="channels_last"),
    "mnn": mnn_step,
}


def time_steps(trainer: str, name: str, folder: Path, batch: int) -> None:
    random = np.random.default_rng(0)
    images = random.normal(size=(batch, 3, SIDE, SIDE)).astype(np.float32)
    step = TRAINERS[trainer](name, folder / "model.onnx", images, random.integers(CLASSES, size=batch))
    seconds, losses = [], []
    for _ in range(WARM_UP + STEPS):
        start = time.perf_counter()
        losses.append(round(step(), 2))
        seconds.append(time.perf_counter() - start)
    result = {"step_seconds": round(statistics.median(seconds[WARM_UP:]), 3), "losses": [losses[0], losses[-1]]}
    (folder / "result.json").write_text(json.dumps(result))


def misses(name: str, trainers: list[str], batch: int) -> list[str]:
    results = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        export(name, folder / "model.onnx")
        for trainer in trainers:
            command = [sys.executable, __file__, name, "--batch", str(batch), "--trainers", trainer, "--in", temporary]
            cost = cost_of(command, folder / "log")
            if "error" in cost:
                sys.exit(f"{trainer} failed on {name}: {cost['error']}")
            results[trainer] = {**json.loads((folder / "result.json").read_text()), "peak_mb": cost["peak_mb"]}
            print(json.dumps({"model": name, "batch": batch, "trainer": trainer, **results[trainer]}), flush=True)
    return [
        f"{name}: {figure} is above {peer}'s"
        for peer in results
        for figure in ("step_seconds", "peak_mb")
        if peer.startswith("pytorch") and results.get("bitwright", results[peer])[figure] > results[peer][figure]
    ]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("models", nargs="*", default=MODELS, help="of torchvision's quantizable ones")
    options.add_argument("--batch", type=int, default=16)
    options.add_argument("--trainers", nargs="+", choices=list(TRAINERS), default=list(TRAINERS))
    options.add_argument("--in", dest="folder", type=Path, help=argparse.SUPPRESS)
    args = options.parse_args()
    warnings.simplefilter("ignore")
    if args.folder:
        time_steps(args.trainers[0], args.models[0], args.folder, args.batch)
    elif missed := [miss for name in args.models for miss in misses(name, args.trainers, args.batch)]:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
