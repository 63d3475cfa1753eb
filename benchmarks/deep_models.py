"""Models of any number of nodes whose tensors are tiny, so that a quantizer's time goes into their graphs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

WIDTH = 16
SHAPE = [1, WIDTH, 2, WIDTH]  # Of every activation. It suits channels first and last.


def weights(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Small enough that each block damps the errors of those before it."""
    return random.normal(0, 0.3 / WIDTH**0.5, shape).astype(np.float32)


class OnnxNet:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int, around: float = 0) -> str:
        return self.constant(weights(self.random, *shape) + np.float32(around))

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name + "_output"], name, **attributes))
        return name + "_output"

    def save(self, output: str, path: Path) -> None:
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, SHAPE) for name in ("x", output))
        graph = helper.make_graph(self.nodes, "deep", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_onnx(nodes: int, path: Path) -> None:
    """Half convolutions with batch norms, all joined to one tensor; half a transformer that reads a shape."""
    net = OnnxNet()
    scale = net.constant(np.array(WIDTH**-0.5, np.float32))

    def dense(x: str) -> str:
        return net.op("Add", net.op("MatMul", x, net.weights(WIDTH, WIDTH)), net.weights(WIDTH))

    def norm(x: str) -> str:
        return net.op("LayerNormalization", x, net.weights(WIDTH, around=1), net.weights(WIDTH))

    y = stem = net.op("Relu", "x")
    while len(net.nodes) < nodes / 2:
        y = net.op("Conv", y, net.weights(WIDTH, WIDTH, 1, 1))
        y = net.op("BatchNormalization", y, *(net.weights(WIDTH, around=around) for around in (1, 0, 0, 1)))
        y = net.op("Conv", net.op("Relu", y), net.weights(WIDTH, WIDTH, 1, 1), net.weights(WIDTH))
        y = net.op("Relu", net.op("Add", y, stem))
    while len(net.nodes) < nodes:
        normed = norm(y)
        scores = net.op("MatMul", dense(normed), net.op("Transpose", dense(normed), perm=[0, 1, 3, 2]))
        mixed = net.op("MatMul", net.op("Softmax", net.op("Mul", scores, scale)), dense(normed))
        y = net.op("Add", y, dense(net.op("Reshape", mixed, net.op("Shape", "x"))))
        y = net.op("Add", y, dense(net.op("Relu", dense(norm(y)))))
    net.save(y, path)


class TfLiteNet:
    """Tensor 0 is the input, and every activation has its shape."""

    def __init__(self, shape: list[int]) -> None:
        self.shape = shape
        self.random = np.random.default_rng(0)
        self.buffers = [schema.BufferT()]
        self.tensors: list[Any] = []
        self.nodes: list[Any] = []
        self.codes: dict[int, int] = {}
        self.tensor(shape)

    def tensor(self, shape: list[int], buffer: int = 0) -> int:
        self.tensors.append(schema.TensorT(shape=shape, buffer=buffer, name=f"tensor{len(self.tensors)}"))
        return len(self.tensors) - 1

    def weights(self, *shape: int) -> int:
        self.buffers.append(schema.BufferT(data=weights(self.random, *shape).reshape(-1).view(np.uint8)))
        return self.tensor(list(shape), len(self.buffers) - 1)

    def op(self, op: str, table: str, *inputs: int, **options: Any) -> int:
        node = schema.OperatorT(inputs=list(inputs), outputs=[self.tensor(self.shape)])
        node.opcodeIndex = self.codes.setdefault(getattr(schema.BuiltinOperator, op), len(self.codes))
        node.builtinOptionsType = getattr(schema.BuiltinOptions, table + "Options")
        node.builtinOptions = getattr(schema, table + "OptionsT")(**options)
        self.nodes.append(node)
        return len(self.tensors) - 1

    def save(self, output: int, path: Path) -> None:
        graph = schema.SubGraphT(tensors=self.tensors, inputs=[0], outputs=[output], operators=self.nodes)
        codes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code) for code in self.codes]
        model = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())


def write_tflite(nodes: int, path: Path) -> None:
    """Blocks of a convolution and a dense gate, all joined to the input."""
    net = TfLiteNet(SHAPE)
    options = {"strideH": 1, "strideW": 1, "fusedActivationFunction": schema.ActivationFunctionType.RELU}

    def dense(x: int) -> int:
        operands = x, net.weights(WIDTH, WIDTH), net.weights(WIDTH)
        return net.op("FULLY_CONNECTED", "FullyConnected", *operands, keepNumDims=True)

    y = 0
    while len(net.nodes) < nodes:
        local = net.op("CONV_2D", "Conv2D", y, net.weights(WIDTH, 1, 1, WIDTH), net.weights(WIDTH), **options)
        y = net.op("ADD", "Add", local, y)
        gated = net.op("MUL", "Mul", net.op("SOFTMAX", "Softmax", dense(y), beta=1.0), y)
        y = net.op("ADD", "Add", net.op("MUL", "Mul", net.op("SUB", "Sub", gated, y), net.weights(WIDTH)), 0)
    net.save(y, path)


# By suffix. Each writes a model of about so many nodes.
WRITERS: dict[str, Callable[[int, Path], None]] = {"onnx": write_onnx, "tflite": write_tflite}
