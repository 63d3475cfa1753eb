"""Seeded random graphs in no format's words. `random_onnx`, `random_tflite` and `random_mxnet` spell them.

Axis 0 of every computed value is the batch, and no step touches it. Convolutions hold their weights as ONNX does.
"""

import math
import random
from dataclasses import dataclass, field

import numpy as np

WIDTHS = [1, 2, 3, 4, 4, 8, 8, 8, 12, 16, 16, 32]
MOST_ELEMENTS = 4096
WORDS = 40
ACTIVATIONS = ["relu"] * 5 + ["relu6", "relu6", "clip", "leaky", "sigmoid", "tanh", "hard_swish", "abs", "neg", "elu"]


@dataclass(eq=False)
class Value:
    name: str
    shape: tuple
    data: np.ndarray | None = None  # for a constant
    dtype: str = "float32"

    @property
    def rank(self):
        return len(self.shape)


@dataclass
class Step:
    op: str
    inputs: list
    outputs: list
    options: dict = field(default_factory=dict)


def same_pads(size, reach, stride):
    total = max((-(-size // stride) - 1) * stride + reach - size, 0)
    return total // 2, total - total // 2


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


class Sketch:
    """`inputs`, `steps` and `outputs`, of what `dialect` (onnx, tflite or mxnet) can say.

    `open` is "nothing", "batch", or "sizes": an image's height and width too.
    """

    def __init__(self, seed, dialect):
        self.dice, self.numbers = random.Random(f"{dialect} {seed}"), np.random.default_rng(seed)
        self.pick, self.dialect, self.channels_last = self.dice.choice, dialect, dialect == "tflite"
        self.open = self.pick(["nothing", "nothing", "batch", "batch", "sizes"])
        self.inputs, self.steps, self.values, self.constants = [], [], [], []
        for _ in range(self.pick([1, 1, 1, 2])):
            self.add_input()
        layers = [self.conv] * 4 + [self.dense] * 2 + [self.deconv]
        moves = [self.concat, self.split, self.slice, self.pad, self.reshape, self.transpose, self.shuffle, self.resize]
        sums = [self.affine, self.join] * 2 + [self.activation, self.pool] * 2 + [self.reduce, self.norm, self.gate]
        length = self.dice.randint(3, 16)
        while len(self.steps) < length or not any(step.op in ("conv", "deconv", "dense") for step in self.steps):
            x = self.values[-1] if self.chance(0.7) else self.pick(self.values)
            grow = self.pick(layers * 2 + moves + sums + [self.concat, self.again, self.attend, self.mix, self.softmax])
            grow(x if math.prod(x.shape) <= MOST_ELEMENTS else self.values[0])
        read = [x for step in self.steps for x in step.inputs]
        self.inputs = [x for x in self.inputs if x in read]
        # Some results go unused, and some that are read on are returned too.
        results = [y for step in self.steps for y in step.outputs]
        self.outputs = [y for y in results[:-1] if self.chance(0.08 if y in read else 0.9)] + results[-1:]

    def samples(self, count):
        """By input name; the first axis counts samples, and takes the batch's place."""
        arrays = {}
        for x in self.inputs:
            shape = (count, *x.shape[1:])
            real = self.numbers.normal(self.pick([0, 0, 1]), self.pick([0.5, 1, 2]), shape)
            arrays[x.name] = (real if x.dtype == "float32" else self.numbers.integers(0, WORDS, shape)).astype(x.dtype)
        return arrays

    def chance(self, probability):
        return self.dice.random() < probability

    def channel_axis(self, x):
        return x.rank - 1 if self.channels_last else 1

    def sizes(self, x):
        return x.shape[1:-1] if self.channels_last else x.shape[2:]

    def image(self, channels, sizes):
        return (1, *sizes, channels) if self.channels_last else (1, channels, *sizes)

    def is_image(self, x):
        return x.rank == 4 or (x.rank == 3 and self.dialect == "onnx")

    def any_axis(self, x):
        return self.channel_axis(x) if self.chance(0.6) else self.dice.randrange(1, x.rank)

    def add_input(self):
        width, name = self.pick(WIDTHS[2:]), f"x{len(self.inputs)}"
        image = self.image(width, (self.dice.randint(4, 9), self.dice.randint(4, 9)))
        if self.chance(0.1):
            self.inputs.append(Value(name, (1, 6), dtype="int32"))
            self.add("embed", [self.inputs[-1], self.weights(WORDS, width, gain=width**0.5)], (1, 6, width))
        else:
            self.inputs.append(Value(name, self.pick([image] * 5 + [(1, 5, width), (1, 4 * width)])))
            self.values.append(self.inputs[-1])

    def add(self, op, inputs, *shapes, **options):
        outputs = [Value(f"v{len(self.values) + i}", tuple(shape)) for i, shape in enumerate(shapes)]
        self.steps.append(Step(op, inputs, outputs, options))
        self.values += outputs
        return outputs[0]

    def constant(self, data):
        self.constants.append(Value(f"c{len(self.constants)}", np.shape(data), np.asarray(data, "f")))
        return self.constants[-1]

    def weights(self, *shape, gain=1.0):
        """Channels differ in size, so that there is something to equalise, and now and then one is dead."""
        alike = [own for own in self.constants if own.shape == shape]
        if alike and self.chance(0.3):
            return self.pick(alike)
        gains = self.numbers.lognormal(0, self.pick([0.1, 0.7]), shape[0]) * gain / math.prod(shape[1:]) ** 0.5
        gains[0] *= shape[0] < 4 or self.chance(0.9)
        return self.constant((self.numbers.normal(size=shape[::-1]) * gains).T.copy())

    def factors(self, *shape, signed=False):
        signs = self.numbers.choice([-1, 1, 1], shape) if signed else 1
        return self.constant(self.numbers.uniform(0.4, 2, shape) * signs)

    def layer(self, op, x, weights, shape, width, **options):
        bias = [self.weights(width, gain=0.3)] if self.chance(0.7) else []
        y = self.add(op, [x, weights, *bias], shape, **options)
        for follow, probability in [(self.batch_norm, 0.2), (self.affine, 0.15), (self.activation, 0.5)]:
            y = follow(y) if self.chance(probability) else y

    def window(self, x, kernels, dilations):
        """The output's sizes, and the options that give them."""
        sizes, mode = self.sizes(x), self.pick(["same", "same", "valid", "given"])
        kernel = [min(self.pick(kernels), size) for size in sizes]
        strides = [min(self.pick([1, 1, 2]), max(own, 2 * (1 in kernels))) for own in kernel]
        spread = [self.pick(dilations) if 2 * own - 1 <= size else 1 for own, size in zip(kernel, sizes, strict=True)]
        pads, result = [], []
        for size, own, stride, dilation in zip(sizes, kernel, strides, spread, strict=True):
            reach = dilation * (own - 1) + 1
            given = (self.dice.randrange(own), self.dice.randrange(own))
            pads.append({"same": same_pads(size, reach, stride), "valid": (0, 0), "given": given}[mode])
            result.append((size + sum(pads[-1]) - reach) // stride + 1)
        return result, {"kernel": kernel, "strides": strides, "dilations": spread, "pads": pads, "mode": mode}

    def conv(self, x):
        if self.is_image(x):
            channels = x.shape[self.channel_axis(x)]
            groups = self.pick([1, 1, 1, channels, math.gcd(channels, 2), math.gcd(channels, 4)])
            width = channels * self.pick([1, 1, 2]) if groups == channels > 1 else math.lcm(groups, self.pick(WIDTHS))
            sizes, window = self.window(x, self.pick([[1], [3], [1, 2, 3]]), [1, 1, 1, 2])
            weights = self.weights(width, channels // groups, *window["kernel"])
            self.layer("conv", x, weights, self.image(width, sizes), width, groups=groups, **window)

    def deconv(self, x):
        if self.is_image(x) and max(self.sizes(x)) < 10:
            channels, stride = x.shape[self.channel_axis(x)], self.pick([1, 2])
            groups = 1 if self.channels_last else self.pick([1, 1, channels, math.gcd(channels, 2)])
            width = math.lcm(groups, self.pick([channels, *WIDTHS[:8]]))
            kernel, crop = self.pick([(2, 0), (3, 0), (stride + 2, 1)])
            sizes = [(size - 1) * stride + kernel - 2 * crop for size in self.sizes(x)]
            gain = stride * (width / channels) ** 0.5
            weights = self.weights(channels, width // groups, *[kernel] * len(sizes), gain=gain)
            self.layer("deconv", x, weights, self.image(width, sizes), width, groups=groups, stride=stride, crop=crop)

    def dense(self, x):
        if x.rank > 2 and math.prod(x.shape) <= 512 and self.chance(0.4):
            x = self.add("reshape", [x], (1, math.prod(x.shape)))
        width = self.pick([*WIDTHS, 64])
        self.layer("dense", x, self.weights(width, x.shape[-1]), (*x.shape[:-1], width), width)

    def again(self, _):
        """An earlier layer, with the same constants, on any value that fits."""
        if layers := [step for step in self.steps if step.op in ("conv", "deconv", "dense")]:
            step = self.pick(layers)
            x = self.pick([own for own in self.values if own.shape == step.inputs[0].shape])
            self.add(step.op, [x, *step.inputs[1:]], step.outputs[0].shape, **step.options)

    def activation(self, x):
        kind = self.pick([*ACTIVATIONS, "silu", "prelu", "identity"])
        if kind == "silu":
            return self.add("mul", [x, self.add("sigmoid", [x], x.shape)], x.shape)
        if kind == "prelu":
            return self.add(kind, [x, self.weights(x.shape[self.channel_axis(x)], gain=0.3)], x.shape)
        limits = {"limits": self.pick([(-1.0, 1.0), (0.0, 1.0), (-0.5, 2.0), (0.25, 3.0)])} if kind == "clip" else {}
        return self.add(kind, [x], x.shape, **limits)

    def softmax(self, x):
        self.add("softmax", [x], x.shape, axis=x.rank - 1 if self.channels_last else self.any_axis(x))

    def affine(self, x):
        """With a constant that broadcasts: a number, one for each place along an axis, or a whole tensor."""
        axis, op = self.any_axis(x), self.pick(["add", "add", "mul", "mul", "sub", "div"])
        along = replaced((1,) * x.rank, axis, x.shape[axis])
        constant = self.factors(*self.pick([(), along, along, along[axis:], x.shape]), signed=self.chance(0.5))
        return self.add(op, [constant, x] if op != "div" and self.chance(0.25) else [x, constant], x.shape)

    def join(self, x):
        def fits(other):
            return other.rank == x.rank and all(a in (b, 1) for a, b in zip(other.shape, x.shape, strict=True))

        other = self.pick([own for own in self.values if fits(own) and own is not x] or [x])
        op = self.pick(["add"] * 4 + ["mul", "max", "min"] + ["sub"] * (other is not x))
        y = self.add(op, self.dice.sample([x, other], 2), x.shape)
        return self.activation(y) if self.chance(0.4) else y

    def gate(self, x):
        if x.rank == 4:
            mean = self.reduce(x, "mean", [1, 2] if self.channels_last else [2, 3], keep=True)
            self.add("mul", [x, self.add("sigmoid", [mean], mean.shape)], x.shape)

    def attend(self, x):
        if x.rank == 3:
            turned = self.add("transpose", [x], (1, x.shape[2], x.shape[1]), order=[0, 2, 1])
            scores = self.add("matmul", [x, turned], (1, x.shape[1], x.shape[1]))
            scores = self.add("mul", [scores, self.constant(0.5 / x.shape[2])], scores.shape)
            self.add("matmul", [self.add("softmax", [scores], scores.shape, axis=2), x], x.shape)

    def mix(self, x):
        """A product with a constant that is no plain layer: it stands first, or is a stack of matrices."""
        if x.rank == 3 and self.dialect != "mxnet":
            if self.chance(0.5):
                self.add("matmul", [self.weights(4, x.shape[1]), x], (1, 4, x.shape[2]))
            else:
                self.add("matmul", [x, self.weights(1, x.shape[2], 8, gain=3)], (1, x.shape[1], 8))

    def batch_norm(self, x):
        width = x.shape[self.channel_axis(x)]
        numbers = [self.factors(width, signed=True), self.weights(width, gain=0.3), self.weights(width, gain=0.3)]
        return self.add("batch_norm", [x, *numbers, self.factors(width)], x.shape)

    def norm(self, x):
        if x.shape[-1] >= 8 and self.chance(0.7):
            self.add("layer_norm", [x, self.factors(x.shape[-1]), self.weights(x.shape[-1], gain=0.3)], x.shape)
        else:
            self.batch_norm(x)

    def pool(self, x):
        if self.is_image(x):
            sizes, window = self.window(x, self.pick([[2], [3], [2, 3], [99]]), [1])
            uneven = any(before != after for before, after in window["pads"])
            if self.dialect == "onnx" and window["mode"] == "given" and self.chance(0.5):
                window["counts_pads"] = True
            if not {"tflite": window["mode"] == "given", "mxnet": uneven}.get(self.dialect):
                shape = self.image(x.shape[self.channel_axis(x)], sizes)
                self.add("pool", [x], shape, kind=self.pick(["max", "avg"]), **window)

    def reduce(self, x, kind=None, axes=None, keep=False):
        if x.rank == 2:
            return x
        whole = [axis for axis in range(1, x.rank) if axis != self.channel_axis(x)]
        axes, keep = axes or self.pick([whole, whole, [self.any_axis(x)]]), keep or self.chance(0.6)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
        return self.add("reduce", [x], shape, kind=kind or self.pick(["mean", "mean", "max", "sum"]), axes=axes)

    def concat(self, x):
        axis = self.any_axis(x)
        fitting = [own for own in self.values if replaced(own.shape, axis, 0) == replaced(x.shape, axis, 0)]
        parts = [x, *self.dice.choices([own for own in fitting if own.rank == x.rank], k=self.pick([1, 1, 2]))]
        if self.open == "nothing" and self.chance(0.15):
            parts.append(self.factors(*replaced(x.shape, axis, 1), signed=True))
        self.dice.shuffle(parts)
        self.add("concat", parts, replaced(x.shape, axis, sum(own.shape[axis] for own in parts)), axis=axis)

    def split(self, x):
        if x.shape[axis := self.any_axis(x)] % 2 == 0:
            self.add("split", [x], *[replaced(x.shape, axis, x.shape[axis] // 2)] * 2, axis=axis)

    def slice(self, x):
        if (size := x.shape[axis := self.any_axis(x)]) > 2:
            part = range(self.dice.randrange(size // 2), size - self.pick([0, 1]), self.pick([1, 1, 2]))
            self.add("slice", [x], replaced(x.shape, axis, len(part)), axis=axis, part=part)

    def pad(self, x):
        if x.rank == 4:
            mode = self.pick(["zero", "zero", "value", "reflect" if min(self.sizes(x)) > 1 else "zero"])
            channels = self.pick([(0, 0), (0, 0), (1, 2)]) if mode == "zero" and self.dialect != "mxnet" else (0, 0)
            pads = [(0, 0), *self.image(channels, [(self.pick([0, 1]), self.pick([0, 1])) for _ in range(2)])[1:]]
            shape = [size + sum(own) for size, own in zip(x.shape, pads, strict=True)]
            self.pick([self.conv, self.pool, id])(self.add("pad", [x], shape, pads=pads, mode=mode))

    def reshape(self, x):
        axis = self.dice.randrange(1, x.rank)
        if x.rank < 4 and self.chance(0.6):
            factor = math.gcd(x.shape[axis], self.pick([1, 2, 3, 4]))
            self.add("reshape", [x], replaced(x.shape, axis, *self.dice.sample([factor, x.shape[axis] // factor], 2)))
        else:
            self.add("reshape", [x], (*x.shape[:axis], math.prod(x.shape[axis : axis + 2]), *x.shape[axis + 2 :]))

    def transpose(self, x, order=None):
        order = order or [0, *self.dice.sample(range(1, x.rank), x.rank - 1)]
        return self.add("transpose", [x], [x.shape[axis] for axis in order], order=order)

    def shuffle(self, x):
        if x.shape[axis := self.channel_axis(x)] % 2 == 0:
            halves = self.add("reshape", [x], replaced(x.shape, axis, 2, x.shape[axis] // 2))
            turned = self.transpose(halves, [*range(axis), axis + 1, axis, *range(axis + 2, x.rank + 1)])
            self.add("reshape", [turned], x.shape)
            self.values[-3:-1] = [self.values[-1]] * 2  # Few ops take five axes.

    def resize(self, x):
        if x.rank == 4 and max(self.sizes(x)) < 10:
            channels, sizes = x.shape[self.channel_axis(x)], [2 * size for size in self.sizes(x)]
            if channels % 4 == 0 and self.dialect != "mxnet" and self.chance(0.4):
                self.add("depth_to_space", [x], self.image(channels // 4, sizes))
            else:
                self.add("resize", [x], self.image(channels, sizes), linear=self.chance(0.4))
