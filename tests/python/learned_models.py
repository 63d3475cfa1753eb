"""Builds ONNX models that already round, as a QAT export does, and judges what becomes of them."""

import numpy as np
import onnx
import onnxruntime
from nets import Job, net, normal, outputs, snr

PADS = "<pads=[1,1,1,1]>"
FLOAT_KERNELS = {"Conv", "Gemm", "MatMul", "Add", "Mul", "Div", "Relu", "BatchNormalization", "GlobalAveragePool"}


class Trained:
    """Writes the text and the constants of a fake-quantized model whose input is [N,8,8,8]."""

    def __init__(self):
        self.lines, self.constants, self.count = [], {}, 0

    def fresh(self):
        self.count += 1
        return f"t{self.count}"

    def constant(self, value, name=None):
        name = name or self.fresh()
        self.constants[name] = np.asarray(value)
        return name

    def op(self, op, *inputs, name=None):
        output = self.fresh()
        self.lines.append(f"[{name or output + '_node'}] {output} = {op}({', '.join(inputs)})")
        return output

    def fake(self, x, scale, zero=0, dtype="uint8", top=None, axis=1):
        grid = self.constant(np.float32(scale)), self.constant(np.broadcast_to(zero, np.shape(scale)).astype(dtype))
        codes = self.op(f"QuantizeLinear<axis={axis}>", x, *grid)
        if top is not None:
            codes = self.op("Clip", codes, self.constant(np.array(0, dtype)), self.constant(np.array(top, dtype)))
        return self.op(f"DequantizeLinear<axis={axis}>", codes, *grid)

    def weights(self, name, *shape, per_channel=True, most=63):
        """Their codes reach `most`; they and their scales are kept as NAME_codes and NAME_scale."""
        real = normal(*shape, seed=self.count) / np.float32(np.sqrt(np.prod(shape[1:])))
        scale = np.abs(real).max(axis=tuple(range(1, len(shape))) if per_channel else None) / np.float32(most)
        codes = np.rint(real / scale.reshape(-1, *[1] * (len(shape) - 1))).clip(-128, 127)
        vars(self).update({f"{name}_scale": scale, f"{name}_codes": codes})
        return self.fake(self.constant(real, f"{name}_w"), scale, dtype="int8", axis=0)

    def conv(self, x, name, **options):
        weights = self.weights(name, 8, 8, 3, 3, **options)
        return self.op(f"Conv{PADS}", x, weights, self.constant(normal(8, seed=self.count) / 5), name=name)

    def job(self, folder, y, shape="N,8,8,8", opset=17):
        text = "\n".join([*self.lines, f"y = Identity({y})"])
        return Job(folder, net(f"(float[N,8,8,8] x) => (float[{shape}] y) {{ {text} }}", opset, **self.constants))


def as_written(path, samples):
    """Without the runtime's rewrites, which change scales and may saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    loaded = onnxruntime.InferenceSession(str(path), options)
    return np.concatenate([loaded.run(None, {"x": sample[None]})[0] for sample in samples])


def agreement(job, exact=False):
    return snr(as_written(job.model, job.samples), outputs(job.out, job.samples, exact))


def activation_scales(path):
    graph = onnx.load(path).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    nodes = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    return {onnx.numpy_helper.to_array(constants[node.input[1]]).item() for node in nodes}


def floats(*scales):
    return {np.float32(scale).item() for scale in scales}


def assert_weights_kept(job, trained, *names):
    for name in names:
        codes, scale, zero = job.operand(name, 1)
        assert np.array_equal(scale, vars(trained)[f"{name}_scale"])
        assert np.array_equal(codes.astype(int) - zero.astype(int).flat[0], vars(trained)[f"{name}_codes"])


def assert_no_float_islands(job):
    kernels = job.kernels()
    assert not FLOAT_KERNELS & set(kernels), kernels
    assert kernels["QuantizeLinear"] == 1, kernels
    assert kernels["DequantizeLinear"] <= 1, kernels


def said(job, part="notes"):
    return "\n".join(job.report[part])


def residual(trained, dtype="uint8", top=None, **options):
    """Its ranges are narrow, so that a lost clamp shows."""
    middle = {"uint8": 128, "int8": 0}[dtype] if top is None else 60
    lowest = 0  # For int8 that is symmetric, and leaves the lower half unused after a ReLU.
    x = trained.fake("x", 0.021, middle, dtype, top)
    a = trained.fake(trained.op("Relu", trained.conv(x, "stem", **options)), 0.011, lowest, dtype, top)
    b = trained.fake(trained.conv(a, "middle", **options), 0.012, middle, dtype, top)
    c = trained.fake(trained.op("Relu", trained.op("Add", a, b)), 0.013, lowest, dtype, top)
    return trained.fake(trained.conv(c, "last", **options), 0.014, middle, dtype, top)
