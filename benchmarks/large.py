#!/usr/bin/env python3
"""Quantizes a generated transformer of several gigabytes, and holds the peak memory of each run to its limit."""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from cost import cost_of
from onnx import TensorProto, helper

MB = 2**20
DATA_FILE = "weights.data"
VOCABULARY = 32000
TOKENS = 64
SAMPLES = 32
GRAM_BUDGET_MB = 1024
WITHOUT_DATA = ["w8", "w4", "dynamic", "fp16-weights"]
WITH_DATA = ["int8", "w4"]


class Network:
    """Nodes, and weights that go to a file as they are drawn."""

    def __init__(self, data: BinaryIO) -> None:
        self.data = data
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def weight(self, shape: list[int], spread: float, mean: float = 0) -> str:
        values = self.random.standard_normal(shape, dtype=np.float32)
        values *= spread
        values += mean
        tensor = TensorProto(name=f"weight{len(self.weights)}", data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": DATA_FILE, "offset": self.data.tell(), "length": values.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(values.data)
        self.weights.append(tensor)
        return tensor.name

    def op(self, op: str, *inputs: str) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name=name))
        return name

    def norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.weight([width], 0.1, mean=1), self.weight([width], 0.02))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.op("MatMul", x, self.weight([inputs, outputs], inputs**-0.5))
        return self.op("Add", product, self.weight([outputs], 0.02))

    def block(self, x: str, width: int) -> str:
        """Has the weights of a transformer's block, with a gate in place of attention."""
        normal = self.norm(x, width)
        query, key, value = (self.linear(normal, width, width) for _ in range(3))
        mixed = self.op("Mul", self.op("Sigmoid", self.op("Mul", query, key)), value)
        x = self.op("Add", x, self.linear(mixed, width, width))
        hidden = self.op("Relu", self.linear(self.norm(x, width), width, 4 * width))
        return self.op("Add", x, self.linear(hidden, 4 * width, width))


def write_model(path: Path, megabytes: float) -> None:
    width = 256 * max(1, round((megabytes / 6) ** (1 / 3) * 3 / 4))  # 1,536 at 3 GB
    with path.with_name(DATA_FILE).open("wb") as data:
        network = Network(data)
        x = network.op("Gather", network.weight([VOCABULARY, width], 1), "tokens")
        while data.tell() + 4 * VOCABULARY * width < megabytes * MB:
            x = network.block(x, width)
        logits = network.linear(network.norm(x, width), width, VOCABULARY)
    inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, TOKENS])]
    outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, TOKENS, VOCABULARY])]
    graph = helper.make_graph(network.nodes, "large", inputs, outputs, network.weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())


def within_limit(model: Path, precision: str, data: Path | None, flags: list[str]) -> bool:
    size = model.with_name(DATA_FILE).stat().st_size / MB
    limit = round(2 * size + GRAM_BUDGET_MB if data else 1.25 * size + 300)
    command = ["bitwright", "quantize", str(model), "--precision", precision, "-o", "output.onnx", *flags]
    with tempfile.TemporaryDirectory() as elsewhere, contextlib.chdir(elsewhere):
        cost = cost_of([*command, "--data", str(data)] if data else command, Path("log"))
    result = {"precision": precision, "data": bool(data), "model_mb": round(size), **cost, "limit_mb": limit}
    print(json.dumps(result), flush=True)
    return "error" not in cost and cost["peak_mb"] <= limit


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to bitwright.")
    options.add_argument("--gigabytes", type=float, default=3, help="the size of the model")
    options.add_argument("--without-data", nargs="*", default=WITHOUT_DATA, metavar="PRECISION")
    options.add_argument("--with-data", nargs="*", default=WITH_DATA, metavar="PRECISION")
    args, flags = options.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        model, data = Path(name, "model.onnx"), Path(name, "samples.npz")
        write_model(model, args.gigabytes * 1024)
        np.savez(data, tokens=np.random.default_rng(1).integers(VOCABULARY, size=(SAMPLES, TOKENS)))
        passed = [within_limit(model, precision, None, flags) for precision in args.without_data]
        passed += [within_limit(model, precision, data, flags) for precision in args.with_data]
    if not all(passed):
        sys.exit(f"{passed.count(False)} of {len(passed)} runs failed or passed their limit")


if __name__ == "__main__":
    main()
