"""Spells a sketch as ONNX, in a random opset and with the detours that exporters take."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

PLAIN = {name.lower(): name for name in ["Abs", "Add", "Div", "Elu", "Max", "Min", "Mul", "Neg", "Relu", "Sub", "Tanh"]}
PLAIN |= {"sigmoid": "Sigmoid", "matmul": "MatMul"}


def onnx_model(sketch, seed):
    return Speller(sketch, seed).model()


def flat(pads):
    return [before for before, _ in pads] + [after for _, after in pads]


class Speller:
    """A method for each op of a sketch takes the step and the names of its inputs. Its last node gives the result."""

    def __init__(self, sketch, seed):
        self.sketch, self.pick = sketch, random.Random(seed).choice
        self.opset = self.pick([11, 12, 13, 14, 17, 17, 18, 19, 20, 21, 22])
        self.preamble, self.nodes, self.initializers, self.names, self.count = [], [], [], {}, 0

    def model(self):
        for step in self.sketch.steps:
            if self.pick(range(20)) == 0 and step.op in ("conv", "dense", "add", "relu", "identity"):
                self.in_branches(step)
            else:
                self.spell(step)
            self.nodes[-1].output[:] = [y.name for y in step.outputs]
        inputs = [self.described(x, x.shape[1:]) for x in self.sketch.inputs]
        outputs = [self.described(y, [None] * (y.rank - 1)) for y in self.sketch.outputs]
        graph = helper.make_graph(self.preamble + self.nodes, "random", inputs, outputs, self.initializers)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])
        onnx.checker.check_model(model, full_check=True)
        return model

    def spell(self, step):
        inputs = [x.name if x.data is None else self.shared(x, x.data) for x in step.inputs]
        if step.op in PLAIN:
            self.op(PLAIN[step.op], *inputs)
        else:
            getattr(self, step.op)(step, *inputs, **step.options)

    def in_branches(self, step):
        """The data chooses a branch, and either computes the step."""
        outer, branches = self.nodes, {}
        for key in ["then_branch", "else_branch"]:
            self.nodes = []
            self.spell(step)
            result = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
            branches[key] = helper.make_graph(self.nodes, key, [], [result])
        self.nodes, x = outer, next(x.name for x in step.inputs if x.data is None)
        self.op("If", self.op("Greater", self.op("ReduceMean", x, keepdims=0), 0.01), **branches)

    def described(self, value, sizes):
        shape = [1 if self.sketch.open == "nothing" else "N", *sizes]
        if self.sketch.open == "sizes" and value.rank == 4:
            shape[2:] = [f"{value.name}_height", f"{value.name}_width"]
        return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype)), shape)

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def op(self, op, *inputs, **attributes):
        """A list stands for int64 constants, and a float for a float32 one."""
        names = [
            x if isinstance(x, str) else self.constant(np.array(x, "f" if type(x) is float else "q")) for x in inputs
        ]
        output = self.name()
        self.nodes.append(helper.make_node(op, names, [output], f"{op}_{output}", **attributes))
        return output

    def constant(self, array):
        name, form = self.name(), self.pick(range(16))
        if form < 2:
            self.preamble.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))
        elif form == 2:
            self.initializers.append(numpy_helper.from_array(array, f"{name}_stored"))
            self.preamble.append(helper.make_node("Identity", [f"{name}_stored"], [name]))
        else:
            self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def shared(self, value, array):
        """One name for each layout of a sketch's constant."""
        key = value.name, array.shape, array.tobytes()
        if key not in self.names:
            self.names[key] = self.constant(array)
        return self.names[key]

    def with_axes(self, op, x, axes, input_from, **attributes):
        return (
            self.op(op, x, axes, **attributes) if self.opset >= input_from else self.op(op, x, axes=axes, **attributes)
        )

    def signed(self, step, axis):
        return axis - self.pick([0, step.inputs[0].rank])

    def padding(self, pads, mode, dilations):
        if mode == "given" or max(dilations) > 1 or self.pick([True, True, False]):
            return {"pads": flat(pads)}
        return {"auto_pad": "SAME_UPPER" if mode == "same" else "VALID"}

    def conv(self, _, *inputs, groups, kernel, strides, dilations, pads, mode):
        # ONNX Runtime pads by less than nothing where a stride passes its kernel.
        mode = "given" if any(stride > size for stride, size in zip(strides, kernel, strict=True)) else mode
        window = self.padding(pads, mode, dilations) | self.pick([{}, {"kernel_shape": kernel}])
        self.op("Conv", *inputs, group=groups, strides=strides, dilations=dilations, **window)

    def deconv(self, step, *inputs, groups, stride, crop):
        count = step.inputs[0].rank - 2
        self.op("ConvTranspose", *inputs, group=groups, strides=[stride] * count, pads=[crop] * 2 * count)

    def dense(self, step, x, weights, *bias):
        matrix, form = step.inputs[1], self.pick(range(4))
        if step.inputs[0].rank == 2 and form == 0:
            return self.op("Gemm", x, weights, *bias, transB=1)
        if step.inputs[0].rank == 2 and form == 1:
            doubled = [self.shared(own, 2 * own.data[None]) for own in step.inputs[2:]]
            return self.op("Gemm", x, self.shared(matrix, matrix.data.T / 2), *doubled, alpha=2.0, beta=0.5)
        y = self.op("MatMul", x, self.op("Transpose", weights) if form == 2 else self.shared(matrix, matrix.data.T))
        return self.op("Add", *self.pick([(y, *bias), (*bias, y)])) if bias else y

    def embed(self, _, ids, table):
        self.op("Gather", table, ids)

    def identity(self, _, x):
        self.op(self.pick(["Identity", "Dropout"]), x)

    def relu6(self, _, x):
        self.op("Clip", x, 0.0, 6.0)

    def clip(self, _, x, limits):
        self.op("Clip", x, *limits)

    def leaky(self, _, x):
        self.op("LeakyRelu", x, alpha=0.2)

    def hard_swish(self, _, x):
        if self.opset >= 14:
            return self.op("HardSwish", x)
        return self.op("Mul", x, self.op("HardSigmoid", x, alpha=1 / 6))

    def prelu(self, step, x, _):
        slopes = step.inputs[1]
        self.op("PRelu", x, self.shared(slopes, slopes.data.reshape(-1, *[1] * (step.inputs[0].rank - 2))))

    def softmax(self, step, x, axis):
        if self.opset >= 13 or axis == step.inputs[0].rank - 1:
            return self.op("Softmax", x, axis=self.signed(step, axis))
        order = list(range(step.inputs[0].rank))
        order[axis], order[-1] = order[-1], order[axis]
        return self.op("Transpose", self.op("Softmax", self.op("Transpose", x, perm=order), axis=-1), perm=order)

    def batch_norm(self, _, *inputs):
        self.op("BatchNormalization", *inputs, epsilon=1e-3)

    def layer_norm(self, _, x, gain, offset):
        if self.opset >= 17:
            return self.op("LayerNormalization", x, gain, offset, epsilon=1e-2)
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, 2.0), axes=[-1])
        normal = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 1e-2)))
        return self.op("Add", self.op("Mul", normal, gain), offset)

    def pool(self, _, x, kind, kernel, strides, dilations, pads, mode, counts_pads=False):
        op = "MaxPool" if kind == "max" else "AveragePool"
        window = self.padding(pads, mode, dilations) | (
            {"count_include_pad": 1} if counts_pads and kind == "avg" else {}
        )
        window |= self.pick([{}, {"dilations": dilations}]) if self.opset >= 19 else {}
        self.op(op, x, kernel_shape=kernel, strides=strides, **window)

    def reduce(self, step, x, kind, axes):
        rank, keep = step.inputs[0].rank, step.inputs[0].rank == step.outputs[0].rank
        if kind == "sum" or axes != list(range(2, rank)) or self.pick([True, False, False]):
            axes = [self.signed(step, axis) for axis in axes]
            return self.with_axes(f"Reduce{kind.title()}", x, axes, 13 if kind == "sum" else 18, keepdims=int(keep))
        y = self.op("GlobalMaxPool" if kind == "max" else "GlobalAveragePool", x)
        return y if keep else self.with_axes("Squeeze", y, axes, 13)

    def concat(self, step, *inputs, axis):
        self.op("Concat", *inputs, axis=self.signed(step, axis))

    def split(self, step, x, axis):
        self.op("Split", x, axis=self.signed(step, axis), **{"num_outputs": 2} if self.opset >= 18 else {})

    def slice(self, step, x, axis, part):
        if self.pick(range(4)) == 0:
            return self.op("Gather", x, list(part), axis=axis)
        return self.op("Slice", x, [part.start], [part.stop], [self.signed(step, axis)], [part.step])

    def pad(self, _, x, pads, mode):
        value = {"zero": self.pick([[], [0.0]]), "value": [-1.5], "reflect": []}[mode]
        self.op("Pad", x, flat(pads), *value, mode="reflect" if mode == "reflect" else "constant")

    def reshape(self, step, x):
        sizes, form = list(step.outputs[0].shape[1:]), self.pick(range(3))
        if len(sizes) == 1 and form == 0:
            return self.op("Flatten", x)
        if form == 1:
            batch = self.with_axes("Unsqueeze", self.op("Gather", self.op("Shape", x), 0), [0], 13)
            return self.op("Reshape", x, self.op("Concat", batch, sizes, axis=0))
        return self.op("Reshape", x, self.pick([[-1, *sizes], [0, *sizes], [0, *sizes[:-1], -1]]))

    def transpose(self, _, x, order):
        self.op("Transpose", x, perm=order)

    def depth_to_space(self, _, x):
        self.op("DepthToSpace", x, blocksize=2, mode=self.pick(["DCR", "CRD"]))

    def resize(self, _, x, linear):
        region = "" if self.opset >= 13 else self.constant(np.zeros(0, "f"))
        grid = {"mode": "linear", "coordinate_transformation_mode": "align_corners"} if linear else {}
        self.op("Resize", x, region, self.constant(np.float32([1, 1, 2, 2])), **grid)
