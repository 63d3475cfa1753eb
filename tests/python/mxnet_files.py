"""Writes MXNet checkpoints, in each of their layouts."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

MAGIC = {"v1": 0xF993FAC8, "v2": 0xF993FAC9, "v3": 0xF993FACA}
TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64"]
DEVICE = struct.pack("<ii", 1, 0)


def shape_bytes(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def type_bytes(array: np.ndarray) -> bytes:
    return struct.pack("<i", TYPES.index(array.dtype.name))


def record(array: np.ndarray, layout: str = "v2") -> bytes:
    if layout in ("row_sparse", "csr"):
        return sparse_record(array, layout)
    if layout == "legacy":
        head = struct.pack(f"<{array.ndim + 1}I", array.ndim, *array.shape)
    else:
        head = struct.pack("<I", MAGIC[layout]) + (b"" if layout == "v1" else bytes(4)) + shape_bytes(array.shape)
    return head + DEVICE + type_bytes(array) + array.tobytes()


def sparse_record(array: np.ndarray, layout: str) -> bytes:
    if layout == "csr":
        values = array[array != 0]
        indices = [np.cumsum([0, *(array != 0).sum(1)]), array.nonzero()[1]]
    else:
        indices = [array.any(1).nonzero()[0]]
        values = array[indices[0]]
    head = struct.pack("<Ii", MAGIC["v2"], len(indices)) + shape_bytes(values.shape) + shape_bytes(array.shape)
    head += DEVICE + type_bytes(array) + b"".join(type_bytes(own) + shape_bytes(own.shape) for own in indices)
    return head + values.tobytes() + b"".join(own.tobytes() for own in indices)


def params_bytes(records: dict[str, bytes]) -> bytes:
    names = [(("aux:" if "moving" in name else "arg:") + name).encode() for name in records]
    head = struct.pack("<3Q", 0x112, 0, len(records))
    tail = struct.pack("<Q", len(names)) + b"".join(struct.pack("<Q", len(name)) + name for name in names)
    return head + b"".join(records.values()) + tail


class Net:
    """A symbol and its parameters. Nodes are referred to by name; an unknown name is a new variable."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.params: dict[str, np.ndarray] = {}
        self.places: dict[str, int] = {}

    def entry(self, name: str) -> list[int]:
        if name not in self.places:
            self.add("null", name)
        return [self.places[name], 0, 0]

    def add(self, op: str, name: str, *inputs: str, **attributes: object) -> str:
        entries = [self.entry(own) for own in inputs]
        self.places[name] = len(self.nodes)
        texts = {key: str(value) for key, value in attributes.items()}
        self.nodes.append({"op": op, "name": name, "attrs": texts, "inputs": entries})
        return name

    def param(self, name: str, *shape: int, low: float = -0.5) -> str:
        self.params[name] = np.random.default_rng(len(self.params)).uniform(low, low + 1, shape).astype("f")
        return name

    def symbol(self, *heads: str) -> dict[str, Any]:
        entries = [self.entry(name) for name in heads or [self.nodes[-1]["name"]]]
        return {"nodes": self.nodes, "heads": entries, "attrs": {"mxnet_version": ["int", 10901]}}

    def save(self, folder: Path, *heads: str, layout: str = "v2") -> Path:
        (folder / "net-symbol.json").write_text(json.dumps(self.symbol(*heads)))
        self.save_params(folder / "net-0000.params", layout)
        return folder / "net-symbol.json"

    def save_params(self, path: Path, layout: str = "v2") -> None:
        if layout == "npz":
            with path.open("wb") as file:
                np.savez(file, **{f"arg:{name}": array for name, array in self.params.items()})
        else:
            path.write_bytes(params_bytes({name: record(array, layout) for name, array in self.params.items()}))


def dense_net() -> Net:
    net = Net()
    net.add("FullyConnected", "fc", "data", net.param("fc_weight", 4, 6), net.param("fc_bias", 4), num_hidden=4)
    return net


def conv_net() -> Net:
    """Takes [N, 3, 8, 8]."""
    net = Net()
    net.add("Convolution", "conv0", "data", net.param("w0", 16, 3, 3, 3), kernel=(3, 3), num_filter=16, no_bias=True)
    statistics = [net.param(f"bn0_{name}", 16, low=0.5) for name in ("gamma", "beta", "moving_mean", "moving_var")]
    net.add("BatchNorm", "bn0", "conv0", *statistics)
    net.add("_maximum_scalar", "floor0", "bn0", scalar=0)
    net.add("_minimum_scalar", "ceiling0", "floor0", scalar=6)
    weights = net.param("w1", 16, 16, 3, 3), net.param("b1", 16)
    net.add("Convolution", "conv1", "ceiling0", *weights, kernel=(3, 3), num_filter=16)
    net.add("Activation", "relu1", "conv1", act_type="relu")
    net.add("FullyConnected", "fc", "relu1", net.param("w2", 10, 256), net.param("b2", 10), num_hidden=10)
    net.add("LinearRegressionOutput", "out", "fc", "out_label")
    return net
