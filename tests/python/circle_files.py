"""Makes and reads Circle files for the tests of Samsung ONE's programs, without bitwright."""

import dataclasses

import numpy as np
from circle_schema.v0_9.circle.BuiltinOperator import BuiltinOperator
from circle_schema.v0_9.circle.Model import Model
from circle_schema.v0_9.circle.TensorType import TensorType

OPS = {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}
TYPES = {code: name.lower() for name, code in vars(TensorType).items() if name.isupper()}


def save_circle(net, path, outputs):
    """Circle has TFLite's layout, under another identifier and version."""
    net.model.version = 0
    content = net.save(path, outputs).read_bytes()
    path.write_bytes(content[:4] + b"CIR0" + content[8:])
    return path


def save_samples(folder, *inputs):
    """A raw file per sample, with all its inputs. Returns the flags that read them."""
    folder.mkdir()
    for index, sample in enumerate(zip(*inputs, strict=True)):
        (folder / f"{index:04}.raw").write_bytes(b"".join(array.tobytes() for array in sample))
    return ["--input_data", folder, "--input_data_format", "directory"]


@dataclasses.dataclass
class Stored:
    name: str
    dtype: str
    weights: np.ndarray | None
    scale: list
    zero_point: list
    min: list
    max: list
    axis: int

    @property
    def grid(self):
        return self.dtype, self.scale, self.zero_point


def read_tensor(model, tensor):
    dtype = TYPES[tensor.Type()]
    buffer = model.Buffers(tensor.Buffer())
    shape = [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]
    data = buffer.DataAsNumpy().view(dtype).reshape(shape) if buffer.DataLength() else None
    details = tensor.Quantization()
    lists = [
        [getattr(details, field)(i) for i in range(getattr(details, field + "Length")())] if details else []
        for field in ["Scale", "ZeroPoint", "Min", "Max"]
    ]
    return Stored(tensor.Name().decode(), dtype, data, *lists, details.QuantizedDimension() if details else 0)


class Circle:
    """One subgraph: its tensors by name, and its `nodes` as (op, inputs, outputs)."""

    def __init__(self, path, subgraph=0):
        content = path.read_bytes()
        assert content[4:8] == b"CIR0"
        model = Model.GetRootAs(content)
        graph = model.Subgraphs(subgraph)
        self.tensors = [read_tensor(model, graph.Tensors(i)) for i in range(graph.TensorsLength())]
        self.inputs, self.outputs = self.ends(graph)
        operators = [graph.Operators(i) for i in range(graph.OperatorsLength())]
        self.ops = [OPS[model.OperatorCodes(op.OpcodeIndex()).BuiltinCode()] for op in operators]
        self.nodes = [(name, *self.ends(op)) for name, op in zip(self.ops, operators, strict=True)]

    def ends(self, owner):
        return [[self.tensors[i] for i in ids if i >= 0] for ids in (owner.InputsAsNumpy(), owner.OutputsAsNumpy())]

    def operands(self, op):
        (found,) = [inputs + outputs for name, inputs, outputs in self.nodes if name == op]
        return found

    def __getitem__(self, name):
        (tensor,) = [tensor for tensor in self.tensors if tensor.name == name]
        return tensor
