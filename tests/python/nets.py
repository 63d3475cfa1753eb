"""Small models, the command that quantizes them, and ONNX Runtime as the judge."""

import collections
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime

# BITWRIGHT_PROGRAM names a native executable to test in place of the installed package.
PROGRAM = [program] if (program := os.environ.get("BITWRIGHT_PROGRAM")) else [sys.executable, "-m", "bitwright"]


def command(*arguments, code=0):
    done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def net(text, opset=17, **constants):
    """A model from ONNX's text form. A tuple stands for random weights of that shape, and a list for int64 values."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "custom" : 1]> net {text}')
    if "custom." not in text:
        del model.opset_import[1]
    for seed, (name, value) in enumerate(constants.items()):
        if isinstance(value, tuple):
            value = normal(*value, seed=seed) / np.float32(np.sqrt(np.prod(value[1:]) if value[1:] else 25))
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def residual_net():
    return net(
        """(float[N,8,8,8] x) => (float[N,10] y) {
            [stem] a = Conv<pads=[1,1,1,1]>(x, w1, b1)
            b = Relu(a)
            [middle] c = Conv<pads=[1,1,1,1]>(b, w2, b2)
            [skip] d = Add(b, c)
            e = Clip(d, zero, six)
            f = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)
            [last] g = Conv(f, w3)
            h = GlobalAveragePool(g)
            i = Flatten(h)
            [head] y = Gemm<transB=1>(i, w4, b4)
        }""",
        w1=(16, 8, 3, 3),
        b1=(16,),
        w2=(16, 16, 3, 3),
        b2=(16,),
        w3=(16, 16, 1, 1),
        w4=(10, 16),
        b4=(10,),
        zero=0.0,
        six=6.0,
    )


def session(path, optimised=None, exact=False):
    """`exact` keeps x86 CPUs without VNNI from saturating, for files that are meant for other hardware."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    if optimised:
        options.optimized_model_filepath = str(optimised)
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def outputs(path, samples, exact=False):
    """The first output for each sample, as a batch of one."""
    loaded = session(path, exact=exact)
    return np.concatenate([loaded.run(None, {"x": sample[None]})[0] for sample in samples])


def snr(expected, actual):
    expected = expected.astype("d")
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((expected - actual) ** 2), 1e-30))


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


class Job:
    """A model whose input is `x`, and its samples, in a folder of their own."""

    def __init__(self, folder, model, samples=None):
        self.folder = folder
        self.model, self.data, self.out = folder / "net.onnx", folder / "x.npy", folder / "out.onnx"
        sizes = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
        self.samples = normal(32, *sizes) if samples is None else samples.astype("f")
        onnx.save(model, self.model)
        np.save(self.data, self.samples)

    def quantize(self, *options, data=True):
        report = self.folder / "report.json"
        source = ["--data", self.data] if data else []
        command("quantize", self.model, "-o", self.out, "--report", report, *source, *options)
        self.report = json.loads(report.read_text())
        self.nodes = {node["name"]: node for node in self.report["nodes"]}
        self.graph = onnx.load(self.out).graph
        onnx.checker.check_model(self.out, full_check=True)
        return self

    def snr(self, exact=False):
        return snr(outputs(self.model, self.samples), outputs(self.out, self.samples, exact))

    def kernels(self):
        """How often each op occurs once ONNX Runtime has optimised the result."""
        session(self.out, self.folder / "optimised.onnx")
        graph = onnx.load(self.folder / "optimised.onnx").graph
        return collections.Counter(node.op_type.removeprefix("Fused") for node in all_nodes(graph))

    def node(self, name):
        return next(node for node in all_nodes(self.graph) if node.name == name)

    def operand(self, name, index):
        """The codes, scale and zero point behind a node's input; None for what is not a constant."""
        source = next(node for node in self.graph.node if self.node(name).input[index] in node.output)
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in self.graph.initializer}
        if source.op_type == "Mul":
            cast = next(node for node in self.graph.node if source.input[0] in node.output)
            return [constants[cast.input[0]], constants[source.input[1]].squeeze(), None]
        assert source.op_type == "DequantizeLinear"
        return [constants.get(own) for own in [*source.input, ""][:3]]
