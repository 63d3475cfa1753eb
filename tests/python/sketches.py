"""One description of a small model, for each format.

    sketch = Sketch("tflite", [1, 4, 5, 5])
    y = sketch.unary("Relu", sketch.conv(sketch.x, normal(8, 4, 3, 3), name="stem"))
    trial = sketch.trial(tmp_path, y).quantize(precision="int16")

Images and weights have their channels first, whatever the format. A node's name is also that of its output.
"""

import mxnet_files
import numpy as np
import onnx
import tflite_models
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import normal, session, snr

import bitwright

LITE = ["tflite", "circle"]
FORMATS = ["onnx", *LITE, "mxnet"]
KERNELS = ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF"]

# By ONNX's name: TFLite's op and options, and MXNet's.
OPS = {
    "Relu": ("RELU", {}, "relu", {}),
    "Relu6": ("RELU6", {}, "clip", {"a_min": 0, "a_max": 6}),
    "Sigmoid": ("LOGISTIC", {}, "sigmoid", {}),
    "Tanh": ("TANH", {}, "tanh", {}),
    "Exp": ("EXP", {}, "exp", {}),
    "Log": ("LOG", {}, "log", {}),
    "Softmax": ("SOFTMAX", {"beta": 1.0}, "softmax", {"axis": -1}),
    "Add": ("ADD", {}, "broadcast_add", {}),
    "Mul": ("MUL", {}, "broadcast_mul", {}),
}


def channels_last(array):
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def uniform(low, high, *shape):
    return np.random.default_rng(2).uniform(low, high, shape).astype("f")


class Trial:
    """A model file with one input and its samples, quantized in this process and judged by the real runtimes."""

    def __init__(self, model, samples):
        self.model, self.samples = model, samples
        self.is_lite = model.suffix in (".tflite", ".circle")
        self.out = model.with_name("out" + (model.suffix if self.is_lite else ".onnx"))

    def stored(self, samples):
        return np.ascontiguousarray(channels_last(samples) if self.is_lite else samples, "f")

    def quantize(self, data=True, **options):
        samples = self.stored(self.samples)[:, None] if data else None
        result = bitwright.quantize(self.model, samples, threads=1, **options)
        result.save(self.out)
        self.report = result.report
        self.nodes = {node.name: node for node in self.report.nodes}
        return self

    def runnable(self, path):
        """LiteRT runs Circle as TFLite, and ONNX Runtime runs MXNet as ONNX."""
        if suffix := {".circle": ".tflite", ".json": ".onnx"}.get(path.suffix):
            shapes = {"input_shape": {"x": [1, *self.samples.shape[1:]]}} if suffix == ".onnx" else {}
            bitwright.convert(path, path.with_suffix(".converted" + suffix), **shapes)
            return path.with_suffix(".converted" + suffix)
        return path

    def outputs(self, path=None, samples=None, kernels="AUTO"):
        """The real values of the first output, a row per sample. By default the result's, on the trial's samples."""
        path = self.runnable(path or self.out)
        batches = self.stored(self.samples if samples is None else samples)[:, None]
        if not self.is_lite:
            loaded = session(path)
            return np.concatenate([loaded.run(None, {loaded.get_inputs()[0].name: own})[0] for own in batches])
        interpreter = Interpreter(str(path))
        feed, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
        if feed["dtype"] != np.float32:
            (scale, zero), limits = feed["quantization"], np.iinfo(feed["dtype"])
            batches = np.clip(np.rint(batches / scale) + zero, limits.min, limits.max).astype(feed["dtype"])
        codes = np.concatenate([tflite_models.run_litert(path, [own], kernels)[0] for own in batches])
        scale, zero = result["quantization"]
        values = (codes.astype("f") - zero) * (scale or 1)
        return values.transpose(0, 3, 1, 2) if values.ndim == 4 else values

    def snr(self, samples=None, kernels="AUTO", part=...):
        return snr(self.outputs(self.model, samples)[part], self.outputs(self.out, samples, kernels)[part])

    def operators(self, op, subgraph=0):
        """For each such op in a TFLite or Circle result, its input and output tensors, and the op itself."""
        model = schema.ModelT.InitFromPackedBuf(self.runnable(self.out).read_bytes(), 0)
        graph, wanted = model.subgraphs[subgraph], getattr(schema.BuiltinOperator, op)
        codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
        return [
            ([graph.tensors[i] if i >= 0 else None for i in own.inputs], [graph.tensors[i] for i in own.outputs], own)
            for own in graph.operators
            if codes[own.opcodeIndex] == wanted
        ]

    def said(self, *words):
        """Whether one warning or note has all these words."""
        return any(all(word in line for word in words) for line in self.report.warnings + self.report.notes)


def lite_trial(net, outputs, folder, format, samples):
    path = net.save(folder / "net.tflite", outputs)
    if format == "circle":
        bitwright.convert(path, folder / "net.circle")
    return Trial(path.with_suffix("." + format), samples)


class Sketch:
    def __init__(self, format, shape):
        self.format, self.x, self.shapes = format, "x", {"x": list(shape)}
        self.graph, self.lite, self.mxnet = onnx.GraphProto(name="net"), tflite_models.Net(), mxnet_files.Net()
        self.tensors = {"x": self.lite.input(self.lite_shape("x"), name="x")}
        self.mxnet.entry("x")

    def lite_shape(self, name):
        return list(channels_last(np.empty(self.shapes[name], bool)).shape)

    def constant(self, array, lite=None, name=None):
        """`lite` is the array as TFLite stores it. A name stands for a value that the model already has."""
        if isinstance(array, str):
            return array
        name, array = name or f"c{len(self.shapes)}", np.atleast_1d(np.float32(array))
        self.shapes[name], self.mxnet.params[name] = list(array.shape), array
        self.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        self.tensors[name] = self.lite.constant(np.float32(channels_last(array) if lite is None else lite), name=name)
        return name

    def node(self, name, shape, inputs, in_onnx, in_lite, in_mxnet):
        """Each of the last three is an op and its attributes."""
        name = name or f"n{len(self.shapes)}"
        self.shapes[name] = list(shape)
        self.graph.node.append(onnx.helper.make_node(in_onnx[0], inputs, [name], name, **in_onnx[1]))
        operands = [self.tensors[own] for own in inputs]
        if in_lite[0].endswith("CONV_2D") and len(operands) == 2:
            operands.append(np.zeros(shape[1], "f"))
        self.tensors[name] = self.lite.op(in_lite[0], operands, self.lite_shape(name), name=name, **in_lite[1])
        return self.mxnet.add(in_mxnet[0], name, *inputs, **in_mxnet[1])

    def unary(self, op, x, name=None):
        name = self.node(name, self.shapes[x], [x], (op, {}), OPS[op][:2], OPS[op][2:])
        if op == "Relu6":
            self.graph.node[-1].op_type = "Clip"
            for limit in (0, 6):
                self.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(limit), f"{name}_{limit}"))
                self.graph.node[-1].input.append(f"{name}_{limit}")
        return name

    def binary(self, op, x, other, name=None):
        return self.node(name, self.shapes[x], [x, self.constant(other)], (op, {}), OPS[op][:2], OPS[op][2:])

    def silu(self, x):
        return self.binary("Mul", x, self.unary("Sigmoid", x))

    def join(self, *images, name=None):
        shape = [1, sum(self.shapes[own][1] for own in images), *self.shapes[images[0]][2:]]
        forms = ("Concat", {"axis": 1}), ("CONCATENATION", {"axis": 3}), ("Concat", {"dim": 1})
        return self.node(name, shape, images, *forms)

    def conv(self, x, weight, bias=None, name=None):
        """It keeps the image's size, and is depthwise if the weight has one input channel."""
        depthwise = not isinstance(weight, str) and weight.shape[1] == 1
        weight = self.constant(weight, weight.transpose(1, 2, 3, 0) if depthwise else None)
        filters, _, side, _ = self.shapes[weight]
        groups, pad = filters if depthwise else 1, side // 2
        strides = {"stride_w": 1, "stride_h": 1, "padding": tflite_models.SAME}
        sizes = {"kernel": (side, side), "pad": (pad, pad), "num_filter": filters, "num_group": groups}
        return self.node(
            name,
            [1, filters, *self.shapes[x][2:]],
            [x, weight] + ([] if bias is None else [self.constant(bias)]),
            ("Conv", {"group": groups, "pads": [pad] * 4}),
            ("DEPTHWISE_CONV_2D", {**strides, "depth_multiplier": 1}) if depthwise else ("CONV_2D", strides),
            ("Convolution", {**sizes, "no_bias": bias is None}),
        )

    def dense(self, x, weight, name=None):
        """`weight` is [outputs, inputs]."""
        name = self.node(
            name,
            [*self.shapes[x][:-1], len(weight)],
            [x, own := self.constant(weight)],
            ("MatMul", {}),
            ("FULLY_CONNECTED", {"keep_num_dims": len(self.shapes[x]) > 2}),
            ("FullyConnected", {"num_hidden": len(weight), "flatten": False, "no_bias": True}),
        )
        self.graph.initializer[-1].CopyFrom(onnx.numpy_helper.from_array(np.float32(weight).T, own))
        self.lite.graph.operators[-1].inputs.append(-1)
        return name

    def trial(self, folder, output, samples=None):
        samples = normal(16, *self.shapes["x"][1:], seed=99) if samples is None else samples
        if self.format in LITE:
            return lite_trial(self.lite, [self.tensors[output]], folder, self.format, samples)
        if self.format == "mxnet":
            return Trial(self.mxnet.save(folder, output), samples)
        for ends, name in [(self.graph.input, "x"), (self.graph.output, output)]:
            ends.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.shapes[name]))
        model = onnx.helper.make_model(self.graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
        return onnx_trial(model, folder, samples)


def onnx_trial(model, folder, samples):
    onnx.save(model, folder / "net.onnx")
    return Trial(folder / "net.onnx", samples)


def weights(*shape, seed=1):
    """They keep the size of normal inputs."""
    return normal(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))
