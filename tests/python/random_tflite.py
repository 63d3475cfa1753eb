"""Spells a sketch as TFLite, which is also Circle's vocabulary."""

import random

import numpy as np
from tflite_models import SAME, VALID, Activation, Net

PLAIN = {name.lower(): name for name in ["ABS", "ADD", "DIV", "ELU", "HARD_SWISH", "MUL", "NEG", "SUB", "TANH"]}
PLAIN |= {"relu": "RELU", "relu6": "RELU6", "sigmoid": "LOGISTIC", "max": "MAXIMUM", "min": "MINIMUM"}
PLAIN |= {"matmul": "BATCH_MATMUL", "identity": "RELU_0_TO_1"}
FUSED = [Activation.NONE] * 6 + [Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]


def tflite_net(sketch, seed):
    """The net and its outputs. Its layers may clamp, so it is not the function that the other spellings are."""
    speller = Speller(sketch, seed)
    for step in sketch.steps:
        speller.spell(step)
    return speller.net, [speller.tensors[y] for y in sketch.outputs]


class Speller:
    """A method for each op of a sketch takes its inputs, which are values of the sketch."""

    def __init__(self, sketch, seed):
        self.sketch, self.pick, self.net, self.constants = sketch, random.Random(seed).choice, Net(), {}
        self.tensors = {x: self.net.input(self.declared(x.shape), x.dtype, name=x.name) for x in sketch.inputs}

    def spell(self, step):
        self.results = [self.net.tensor(self.declared(y.shape), name=y.name) for y in step.outputs]
        self.tensors.update(zip(step.outputs, self.results, strict=True))
        self.shape = step.outputs[0].shape
        if step.op in PLAIN:
            self.last(PLAIN[step.op], *step.inputs, **self.fused() if step.op in ("add", "sub", "mul") else {})
        else:
            getattr(self, step.op)(*step.inputs, **step.options)

    def declared(self, shape):
        if self.sketch.open == "sizes" and len(shape) == 4:
            return [None, None, None, shape[3]]
        return [1 if self.sketch.open == "nothing" else None, *shape[1:]]

    def operand(self, x):
        """Equal arrays share a tensor."""
        data = x if isinstance(x, np.ndarray) else getattr(x, "data", None)
        if data is None:
            return self.tensors[x] if hasattr(x, "name") else x
        key = data.shape, data.tobytes()
        if key not in self.constants:
            self.constants[key] = self.net.constant(data)
        return self.constants[key]

    def inner(self, op, shape, *inputs, **options):
        return self.net.op(op, [self.operand(x) for x in inputs], self.declared(shape), **options)

    def last(self, op, *inputs, **options):
        self.net.node(op, [self.operand(x) for x in inputs], self.results, **options)

    def fused(self):
        return {"fused_activation_function": self.pick(FUSED)}

    def conv(self, x, weights, bias=None, *, groups, kernel, strides, dilations, pads, mode):
        channels, bias = x.shape[3], bias or np.zeros(self.shape[3], "f")
        if mode == "given":
            pads = [(0, 0), *pads, (0, 0)]
            x = self.inner("PAD", [size + sum(own) for size, own in zip(x.shape, pads, strict=True)], x, pads)
        options = {"padding": SAME if mode == "same" else VALID, "stride_h": strides[0], "stride_w": strides[1]}
        options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1], **self.fused()}
        if groups == channels > 1:
            options["depth_multiplier"] = self.shape[3] // channels
            self.last("DEPTHWISE_CONV_2D", x, weights.data.transpose(1, 2, 3, 0), bias, **options)
        else:
            self.last("CONV_2D", x, weights.data.transpose(0, 2, 3, 1), bias, **options)

    def deconv(self, x, weights, *bias, groups, stride, crop):
        options = {"padding": SAME if crop else VALID, "stride_h": stride, "stride_w": stride, **self.fused()}
        self.last("TRANSPOSE_CONV", list(self.shape), weights.data.transpose(1, 2, 3, 0), x, *bias, **options)

    def dense(self, x, weights, bias=None):
        if self.pick(range(4)) > 0:
            return self.last("FULLY_CONNECTED", x, weights, bias, keep_num_dims=x.rank > 2, **self.fused())
        matrix, adjoint = self.pick([(weights.data.T, False), (weights.data, True)])
        if bias:
            return self.last("ADD", self.inner("BATCH_MATMUL", self.shape, x, matrix, adj_y=adjoint), bias)
        return self.last("BATCH_MATMUL", x, matrix, adj_y=adjoint)

    def embed(self, ids, table):
        self.last("GATHER", table, ids)

    def clip(self, x, limits):
        if limits == (-1, 1):
            return self.last("RELU_N1_TO_1", x)
        return self.last("MINIMUM", self.inner("MAXIMUM", x.shape, x, limits[0]), limits[1])

    def leaky(self, x):
        self.last("LEAKY_RELU", x, alpha=0.2)

    def prelu(self, x, slopes):
        self.last("PRELU", x, slopes.data.reshape(*[1] * (x.rank - 2), -1))

    def softmax(self, x, axis):
        self.last("SOFTMAX", x, beta=self.pick([1.0, 1.0, 0.5]))

    def batch_norm(self, x, gain, offset, *_):
        self.last("ADD", self.inner("MUL", x.shape, x, gain), offset)

    def layer_norm(self, x, gain, offset):
        rows = (*x.shape[:-1], 1)
        mean = self.inner("MEAN", rows, x, [-1], keep_dims=True)
        variance = self.inner("MEAN", rows, self.inner("SQUARED_DIFFERENCE", x.shape, x, mean), [-1], keep_dims=True)
        factor = self.inner("RSQRT", rows, self.inner("ADD", rows, variance, 1e-2))
        normal = self.inner("MUL", x.shape, self.inner("SUB", x.shape, x, mean), factor)
        self.last("ADD", self.inner("MUL", x.shape, normal, gain), offset)

    def pool(self, x, kind, kernel, strides, dilations, pads, mode):
        options = {"padding": SAME if mode == "same" else VALID, "stride_h": strides[0], "stride_w": strides[1]}
        options |= {"filter_height": kernel[0], "filter_width": kernel[1], **self.fused()}
        self.last("MAX_POOL_2D" if kind == "max" else "AVERAGE_POOL_2D", x, **options)

    def reduce(self, x, kind, axes):
        op = {"mean": "MEAN", "max": "REDUCE_MAX", "sum": "SUM"}[kind]
        self.last(op, x, axes, keep_dims=x.rank == len(self.shape))

    def concat(self, *inputs, axis):
        self.last("CONCATENATION", *inputs, axis=axis - self.pick([0, len(self.shape)]))

    def split(self, x, axis):
        if self.pick([True, False]):
            return self.last("SPLIT", axis, x, num_splits=2)
        return self.last("SPLIT_V", x, [self.shape[axis], -1], axis, num_splits=2)

    def slice(self, x, axis, part):
        def along(own, others):
            return [own if i == axis else others for i in range(x.rank)]

        if self.pick(range(4)) == 0:
            return self.last("GATHER", x, list(part), axis=axis)
        if part.step == 1 and self.pick([True, False]):
            return self.last("SLICE", x, along(part.start, 0), along(len(part), -1))
        masks = dict.fromkeys(["begin_mask", "end_mask"], 2**x.rank - 1 - 2**axis)
        return self.last("STRIDED_SLICE", x, along(part.start, 0), along(part.stop, 0), along(part.step, 1), **masks)

    def pad(self, x, pads, mode):
        op = {"zero": "PAD", "value": "PADV2", "reflect": "MIRROR_PAD"}[mode]
        self.last(op, x, pads, *[[-1.5]] * (mode == "value"))

    def reshape(self, x):
        self.last("RESHAPE", x, [-1, *self.shape[1:]])

    def transpose(self, x, order):
        self.last("TRANSPOSE", x, order)

    def depth_to_space(self, x):
        self.last("DEPTH_TO_SPACE", x, block_size=2)

    def resize(self, x, linear):
        grid = self.pick([{}, {"half_pixel_centers": True}, {"align_corners": linear}])
        self.last("RESIZE_BILINEAR" if linear else "RESIZE_NEAREST_NEIGHBOR", x, list(self.shape[1:3]), **grid)
