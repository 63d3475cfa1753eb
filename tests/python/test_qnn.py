"""The target qnn. Qualcomm's own provider judges the files where it is installed; on x86 it simulates the NPU."""

import collections
import functools
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from learned_models import Trained, residual
from nets import Job, command, net, normal, outputs, residual_net, snr
from onnxruntime.quantization import QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

import bitwright


@functools.cache
def provider():
    qnn = pytest.importorskip("onnxruntime_qnn")
    onnxruntime.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.get_ep_name()]
    return devices, {"backend_path": qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}


def npu_session(path):
    """It fails if a node is left to the CPU."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices(*provider())
    return onnxruntime.InferenceSession(str(path), options)


def snr_on_the_npu(job):
    session = npu_session(job.out)
    actual = np.concatenate([session.run(None, {"x": sample[None]})[0] for sample in job.samples[:4]])
    return snr(outputs(job.model, job.samples[:4]), actual)


def encoder(masked="Softmax(masked)"):
    """A transformer's block as old exporters spell it. A token whose first feature is low counts as padding."""
    return net(
        """(float[N,6,16] x) => (float[N,6,16] y) {
            feature = Slice(x, start, end, last)
            kept = Greater(feature, low)
            ones = Cast<to=1>(kept)
            row = Transpose<perm=[0,2,1]>(ones)
            hidden = Sub(one, row)
            mask = Mul(hidden, huge)
            q = MatMul(x, wq)
            k = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(q, k)
            masked = Add(scores, mask)
            attention = """
        + masked
        + """
            mixed = MatMul(attention, x)
            sum = Add(mixed, x)
            mean = ReduceMean<axes=[-1]>(sum)
            centred = Sub(sum, mean)
            squares = Pow(centred, two)
            variance = ReduceMean<axes=[-1]>(squares)
            padded = Add(variance, epsilon)
            deviation = Sqrt(padded)
            normalised = Div(centred, deviation)
            scaled = Mul(normalised, gain)
            normed = Add(scaled, offset)
            product = MatMul(normed, w)
            h = Add(product, b)
            shrunk = Div(h, root)
            [erf] error = Erf(shrunk)
            gate = Add(error, one)
            gated = Mul(h, gate)
            y = Mul(gated, half)
        }""",
        opset=14,
        **{"start": [0], "end": [1], "last": [-1], "low": -1.0, "huge": -3.4e38, "epsilon": 1e-5},
        **{"one": 1.0, "two": 2.0, "half": 0.5, "root": 2**0.5},
        **{"wq": (16, 16), "w": (16, 16), "b": (16,), "gain": 1 + normal(16) / 4, "offset": (16,)},
    )


def tokens():
    samples = normal(64, 6, 16)
    samples[..., 0] = np.where(samples[..., 0] < -0.7, -2, 0.5)
    samples[:, 0, 0] = 0.5
    return samples


CASES = {"cnn-int8": 20, "cnn-int16": 35, "cnn-uint8": 20, "encoder-int16": 28}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    name, precision = request.param.split("-")
    folder = tmp_path_factory.mktemp("qnn")
    job = Job(folder, residual_net()) if name == "cnn" else Job(folder, encoder(), tokens())
    return job.quantize("--target", "qnn", "--precision", precision), precision, CASES[request.param]


def test_every_op_stands_between_unsigned_codes(case):
    job, precision, least = case
    graph = onnx.shape_inference.infer_shapes(onnx.load(job.out)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    writers = {output: node.op_type for node in graph.node for output in node.output}
    readers = collections.defaultdict(set)
    for node in graph.node:
        for name in node.input:
            readers[name].add(node.op_type)

    for node in graph.node:
        if node.op_type == "QuantizeLinear":
            assert types[node.output[0]] == (onnx.TensorProto.UINT16 if "16" in precision else onnx.TensorProto.UINT8)
        elif node.op_type not in ("DequantizeLinear", "Cast", "Relu", "Clip"):
            assert writers[node.input[0]] == "DequantizeLinear"
            assert types[node.output[0]] == onnx.TensorProto.BOOL or readers[node.output[0]] <= {
                "QuantizeLinear",
                "Relu",
                "Clip",
            }
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    assert job.snr(exact=True) > least


def test_the_npu_runs_all_of_it(case):
    job, _, least = case
    assert snr_on_the_npu(job) > least


def test_norms_and_gelus_become_one_op_each_and_masks_soften(tmp_path):
    job = Job(tmp_path, encoder(), tokens()).quantize("--target", "qnn", "--precision", "int16", "--effort", "fast")

    ops = collections.Counter(node.op_type for node in job.graph.node)
    assert (ops["LayerNormalization"], ops["Gelu"], ops["Erf"], ops["Pow"]) == (1, 1, 0, 0)
    assert any("masks now add -100" in note for note in job.report["notes"])


def test_a_norm_needs_its_gain_as_codes(tmp_path):
    lax = tmp_path / "lax.json"
    lax.write_text('{"extends": "qnn", "ops": {"LayerNormalization": {"data_inputs": null, "bias_input": null}}}')
    job = Job(tmp_path, encoder(), tokens()).quantize("--target", lax, "--precision", "int16", "--effort", "fast")

    [violation] = bitwright.verify(job.out, "qnn").violations
    assert re.match(r"LayerNormalization .*: its input 1 must be quantized too", violation)


def with_constant(model, name, value):
    [tensor] = [tensor for tensor in model.graph.initializer if tensor.name == name]
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32(value), name))
    return model


def test_what_only_looks_like_them_stays_as_it_is(tmp_path):
    with pytest.raises(bitwright.Error, match="Erf 'erf': the target does not have this op"):
        bitwright.quantize(with_constant(encoder(), "root", 1.5), tokens(), target="qnn")
    with pytest.raises(bitwright.Error, match="its constant 'huge' holds infinite or huge values"):
        bitwright.quantize(encoder("Sigmoid(masked)"), tokens(), target="qnn")
    job = Job(tmp_path, with_constant(encoder(), "two", 4), tokens())
    job.quantize("--target", "qnn", "--precision", "int16", "--effort", "fast", "--keep-failed")
    assert "LayerNormalization" not in {node.op_type for node in job.graph.node}


class Reader:
    def __init__(self, samples):
        self.feeds = ({"x": sample[None]} for sample in samples)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QUInt16])
@pytest.mark.parametrize("per_channel", [False, True])
def test_the_verifier_takes_what_onnxruntime_makes_for_qnn(tmp_path, activations, per_channel):
    job = Job(tmp_path, residual_net())
    bitwright.convert(job.model, tmp_path / "fixed.onnx", input_shape="1x8x8x8")

    def violations(model, **options):
        weights = QuantType.QInt8 if per_channel else QuantType.QUInt8
        config = get_qnn_qdq_config(
            model,
            Reader(job.samples),
            activation_type=activations,
            weight_type=weights,
            per_channel=per_channel,
            **options,
        )
        quantize(model, job.out, config)
        return "\n".join(bitwright.verify(job.out, "qnn").violations)

    assert violations(tmp_path / "fixed.onnx") == ""
    assert "input 'x': the target needs a fixed shape" in violations(job.model)
    assert "Conv 'last': it computes in float" in violations(tmp_path / "fixed.onnx", nodes_to_exclude=["last"])


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        (["--target", "onnxruntime-arm"], "the target has no activations of int8"),
        (["--precision", "dynamic"], "the target has no precision with this type of input"),
    ],
)
def test_the_verifier_refuses_files_for_the_cpu(tmp_path, options, rule):
    job = Job(tmp_path, residual_net()).quantize("--input-shape", "1x8x8x8", "--effort", "fast", *options)
    assert rule in command("verify", job.out, "--target", "qnn", code=3).stdout


def test_only_precisions_that_can_be_chosen_are_suggested(tmp_path):
    job = Job(tmp_path, residual_net())
    with pytest.raises(bitwright.Error, match="choose one of int8, int16, uint8, w5a8, w6a8, w7a8, or another target"):
        bitwright.quantize(job.model, job.data, target="qnn", precision="fp16")


@pytest.mark.parametrize(
    ("result", "text", "rule"),
    [
        ("1,4,6,6", "MaxPool<kernel_shape=[2,2], dilations=[2,2]>(a)", "MaxPool 'it': its dilations is 2"),
        ("1,2,2,2,4,8", "Reshape(a, six)", "Reshape 'it': its rank is 6, and the target takes at most 5"),
        ("1,4,8,8", "Sinh(a)", "Sinh 'it': the target does not have this op"),
    ],
)
def test_what_the_npu_cannot_run_is_refused(tmp_path, result, text, rule):
    model = net(
        f"(float[1,4,8,8] x) => (float[{result}] y) {{ a = Conv(x, w)  [it] y = {text} }}",
        w=(4, 4, 1, 1),
        six=[1, 2, 2, 2, 4, 8],
    )
    job = Job(tmp_path, model)
    assert rule in command("quantize", job.model, "--data", job.data, "--target", "qnn", "-o", job.out, code=1).stderr
    assert not job.out.exists()

    job.quantize("--placement", "full", "--effort", "fast")
    assert re.search(rule, "\n".join(bitwright.verify(job.out, "qnn").violations))
    provider()
    with pytest.raises(Exception, match="fallback to CPU EP"):
        npu_session(job.out)


def test_the_npu_keeps_the_clamps_of_learned_7_bit_activations(tmp_path):
    trained = Trained()
    job = trained.job(tmp_path, residual(trained, top=127)).quantize("--target", "qnn")
    assert snr_on_the_npu(job) > 30

    done = command("quantize", job.model, "--target", "qnn", "--precision", "int16", "-o", job.out, code=2)
    assert "rounds its activations to 8 bits" in done.stderr
