"""Spells a sketch as an MXNet checkpoint. `random_onnx` spells the same function, and so stands in for MXNet."""

from mxnet_files import Net

PLAIN = {
    **{name: (name, {}) for name in ["abs", "relu", "tanh"]},
    **{name: (f"broadcast_{name}", {}) for name in ["add", "sub", "mul", "div"]},
    "max": ("broadcast_maximum", {}),
    "min": ("broadcast_minimum", {}),
    "neg": ("negative", {}),
    "identity": ("Dropout", {}),
    "matmul": ("batch_dot", {}),
    "sigmoid": ("Activation", {"act_type": "sigmoid"}),
    "relu6": ("clip", {"a_min": 0, "a_max": 6}),
    "leaky": ("LeakyReLU", {"act_type": "leaky", "slope": 0.2}),
    "elu": ("LeakyReLU", {"act_type": "elu", "slope": 1}),
    "prelu": ("LeakyReLU", {"act_type": "prelu"}),
    "batch_norm": ("BatchNorm", {"fix_gamma": False}),
    "layer_norm": ("LayerNorm", {"eps": 1e-2}),
}


def save_mxnet(sketch, folder):
    speller = Speller()
    for step in sketch.steps:
        speller.spell(step)
    return speller.net.save(folder, *[y.name for y in sketch.outputs])


class Speller:
    """A method for each op of a sketch takes the names of its inputs."""

    def __init__(self):
        self.net = Net()

    def spell(self, step):
        self.step, self.shape = step, step.outputs[0].shape
        self.net.params |= {x.name: x.data.reshape(x.shape or 1) for x in step.inputs if x.data is not None}
        inputs = [x.name for x in step.inputs]
        if step.op in PLAIN:
            self.last(PLAIN[step.op][0], *inputs, **PLAIN[step.op][1])
        else:
            getattr(self, step.op)(*inputs, **step.options)

    def inner(self, op, *inputs, **attributes):
        return self.net.add(op, f"t{len(self.net.nodes)}", *inputs, **attributes)

    def last(self, op, *inputs, **attributes):
        self.net.add(op, self.step.outputs[0].name, *inputs, **attributes)

    def conv(self, x, *constants, groups, kernel, strides, dilations, pads, mode):
        if any(before != after for before, after in pads):
            x, pads = self.inner("Pad", x, mode="constant", pad_width=sum(pads, (0, 0, 0, 0))), [(0, 0)] * 2
        window = {"kernel": kernel, "stride": strides, "dilate": dilations, "pad": [before for before, _ in pads]}
        self.layer("Convolution", x, constants, num_filter=self.shape[1], num_group=groups, **window)

    def deconv(self, x, *constants, groups, stride, crop):
        window = {"kernel": self.step.inputs[1].shape[2:], "stride": (stride, stride), "pad": (crop, crop)}
        self.layer("Deconvolution", x, constants, num_filter=self.shape[1], num_group=groups, **window)

    def dense(self, x, *constants):
        self.layer("FullyConnected", x, constants, num_hidden=self.shape[-1], flatten=len(self.shape) == 2)

    def layer(self, op, x, constants, **attributes):
        self.last(op, x, *constants, no_bias=len(constants) == 1, **attributes)

    def embed(self, ids, table):
        self.net.add("null", ids, __dtype__=4)
        self.last("Embedding", ids, table, input_dim=self.step.inputs[1].shape[0], output_dim=self.shape[-1])

    def clip(self, x, limits):
        self.last("_minimum_scalar", self.inner("_maximum_scalar", x, scalar=limits[0]), scalar=limits[1])

    def hard_swish(self, x):
        self.last("elemwise_mul", x, self.inner("hard_sigmoid", x, alpha=1 / 6))

    def softmax(self, x, axis):
        self.last("softmax", x, axis=axis)

    def pool(self, x, kind, kernel, strides, dilations, pads, mode):
        pad = [before for before, _ in pads]
        self.last("Pooling", x, pool_type=kind, kernel=kernel, stride=strides, pad=pad, count_include_pad=False)

    def reduce(self, x, kind, axes):
        if axes == [2, 3] and len(self.shape) == 4:
            return self.last("Pooling", x, pool_type=kind.replace("mean", "avg"), global_pool=True, kernel=(1, 1))
        return self.last(kind, x, axis=axes, keepdims=self.step.inputs[0].rank == len(self.shape))

    def concat(self, *inputs, axis):
        self.last("Concat", *inputs, dim=axis, num_args=len(inputs))

    def split(self, x, axis):
        halves = self.inner("SliceChannel", x, axis=axis, num_outputs=2)
        for index, y in enumerate(self.step.outputs):
            self.net.add("_copy", y.name, halves)
            self.net.nodes[-1]["inputs"][0][1] = index

    def slice(self, x, axis, part):
        whole = [None] * axis
        self.last("slice", x, begin=(*whole, part.start), end=(*whole, part.stop), step=(*whole, part.step))

    def pad(self, x, pads, mode):
        kind, value = "reflect" if mode == "reflect" else "constant", -1.5 if mode == "value" else 0
        self.last("Pad", x, mode=kind, constant_value=value, pad_width=sum(pads, ()))

    def reshape(self, x):
        self.last("Reshape", x, shape=(0, *self.shape[1:]))

    def transpose(self, x, order):
        self.last("transpose", x, axes=order)

    def resize(self, x, linear):
        if linear:
            return self.last("_contrib_BilinearResize2D", x, scale_height=2, scale_width=2)
        return self.last("UpSampling", x, scale=2, sample_type="nearest", num_args=1)
