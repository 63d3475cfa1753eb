"""Builds small TFLite models and runs them on LiteRT.

    net = Net()
    x = net.input([None, 8, 8, 3])
    y = net.op("CONV_2D", [x, net.weights(4, 3, 3, 3), net.weights(4)], [None, 8, 8, 4], stride_w=1, stride_h=1)
    path = net.save(tmp_path / "net.tflite", [y])
    [result] = run_litert(path, [np.ones([2, 8, 8, 3], "f")])

Tensors are indices, None is an omitted operand or an open size, and any other operand becomes a constant.
"""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType

# The ops whose option table is not named after them.
TABLES = {
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], "Pool2D"),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"], "Reducer"),
    "L2_NORMALIZATION": "L2Norm",
}


class Tensor(int):
    """An index into a subgraph's tensors."""


def plain(name):
    return name.replace("_", "").lower()


def set_options(operator, op, options):
    wanted = plain(TABLES.get(op, op)) + "options"
    for union, field in [(schema.BuiltinOptions, "builtinOptions"), (schema.BuiltinOptions2, "builtinOptions2")]:
        for name in vars(union):
            if plain(name) == wanted:
                table = getattr(schema, name + "T")()
                fields = {plain(key): key for key in vars(table)}
                for key, value in options.items():
                    setattr(table, fields[plain(key)], value)
                setattr(operator, field, table)
                setattr(operator, field + "Type", getattr(union, name))
                return
    assert not options, f"{op} has no options"


class Net:
    """A subgraph, and the model that it is part of."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else schema.ModelT()
        self.random = parent.random if parent else np.random.default_rng(0)
        if not parent:
            self.model.version = 3
            self.model.buffers, self.model.operatorCodes, self.model.subgraphs = [schema.BufferT()], [], []
        self.index = len(self.model.subgraphs)
        self.graph = schema.SubGraphT()
        self.graph.name = f"graph{self.index}"
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def subgraph(self):
        """A new subgraph, for options to name by its `index`."""
        return Net(self)

    def tensor(self, shape, dtype="float32", name=None, scale=None, zero_point=0, axis=0, variable=False):
        tensor = schema.TensorT()
        tensor.name = name or f"t{self.index}_{len(self.graph.tensors)}"
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor.shape = [1 if size is None else size for size in shape]
        if None in list(shape):
            tensor.shapeSignature = [-1 if size is None else size for size in shape]
        tensor.isVariable = variable
        tensor.hasRank = True
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).tolist()
            tensor.quantization.zeroPoint = [zero_point] * np.size(scale)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return Tensor(len(self.graph.tensors) - 1)

    def input(self, shape, dtype="float32", **details):
        self.graph.inputs.append(self.tensor(shape, dtype, **details))
        return self.graph.inputs[-1]

    def constant(self, data, **details):
        """Python's numbers become int32 or float32."""
        if not isinstance(data, np.ndarray | np.generic):
            data = np.asarray(data)
            data = data.astype({"i": "int32", "f": "float32", "b": "bool"}[data.dtype.kind])
        tensor = self.tensor(data.shape, data.dtype, **details)
        self.graph.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data.tobytes(), "uint8")
        return tensor

    def weights(self, *shape, name=None):
        return self.constant(self.random.normal(0, 0.3, shape).astype("f"), name=name)

    def node(self, op, inputs, outputs, intermediates=None, **options):
        """Adds a builtin such as "CONV_2D", or else a custom op. Options go by their names in the schema."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if op == "BROADCAST_TO" else 1  # LiteRT runs any type under the first version it has
        code.customCode = op if code.builtinCode == schema.BuiltinOperator.CUSTOM else None
        known = [vars(other) for other in self.model.operatorCodes]
        if vars(code) not in known:
            self.model.operatorCodes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = [*known, vars(code)].index(vars(code))
        operator.inputs = [-1 if x is None else x if isinstance(x, Tensor) else self.constant(x) for x in inputs]
        operator.outputs = list(outputs)
        operator.intermediates = intermediates
        set_options(operator, op, options)
        self.graph.operators.append(operator)

    def op(self, op, inputs, shape, dtype="float32", name=None, **options):
        """A node with one new output."""
        output = self.tensor(shape, dtype, name)
        self.node(op, inputs, [output], **options)
        return output

    def returns(self, outputs):
        self.graph.outputs = list(outputs)
        return self

    def save(self, path, outputs):
        self.returns(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def run_litert(path, inputs, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
    """The outputs for a list of inputs. `kernels` may also be "AUTO" (XNNPACK) or "BUILTIN_REF"."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType[kernels])
    indices = [detail["index"] for detail in interpreter.get_input_details()]
    for index, array in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(indices, inputs, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
