"""Graphs of ONNX Runtime's fused ops for transformers."""

import collections

import onnx
import pytest
from language_models import LINES, bert, llama, logits, tokenizer_json
from nets import snr

import bitwright

pytest.importorskip("tokenizers")

MODELS = {"grouped": llama, "multi-head": lambda: llama(grouped=False), "bert": bert, "gpt2": lambda: bert(cached=True)}
IDS = [5, 80, 17, 17, 42, 3, 66]


class Job:
    def __init__(self, folder, model, **options):
        self.model, self.out = folder / "net.onnx", folder / "out.onnx"
        onnx.save(model, self.model)
        (folder / "tokenizer.json").write_text(tokenizer_json())
        result = bitwright.quantize(self.model, LINES, tokenizer=folder, **options)
        result.save(self.out)
        self.report = result.report
        self.graph = onnx.load(self.out).graph
        self.ops = collections.Counter(node.op_type for node in self.graph.node)

    def snr(self, padding=0):
        return snr(logits(self.model, IDS, padding), logits(self.out, IDS, padding))

    def float_casts(self):
        floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
        return [node for node in self.graph.node if node.op_type == "Cast" and node.attribute[0].i in floats]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("precision", "least"), [("w4", 12), ("w8", 30), ("int8", 22)])
def test_every_matrix_is_quantized(tmp_path, name, precision, least):
    job = Job(tmp_path, MODELS[name](), precision=precision)
    floats = [own for own in job.graph.initializer if own.data_type == onnx.TensorProto.FLOAT]
    assert max(len(own.raw_data) for own in floats) <= 4 * 64 * 64  # the positions
    assert all(node.precision != "float" for node in job.report.nodes if node.op == "MatMul")
    assert not job.ops["Attention"]
    assert job.snr() > least


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("precision", ["w4", "fp16"])
def test_float16_needs_no_cast_between_fused_ops(tmp_path, name, precision):
    ends = {"output_type": "float16"} | ({} if name == "bert" else {"input_type": "float16"})
    job = Job(tmp_path, MODELS[name](), precision=precision, float_type="fp16", **ends)
    # The rows of a quantized table are float32. Those that are not packed have a Cast from their codes too.
    after_tables = {"grouped": 1, "multi-head": 1, "bert": 3, "gpt2": 4}[name]
    assert len(job.float_casts()) <= (after_tables if precision == "w4" else 0)
    assert job.snr() > (12 if precision == "w4" else 45)
    assert job.ops["Attention"] == (2 if precision == "fp16" and name in ("bert", "gpt2") else 0)


@pytest.mark.parametrize("cached", [False, True])
def test_unpacking_changes_no_value(tmp_path, cached):
    job = Job(tmp_path, bert(cached, scale=0.4), precision="w8", exclude=["Attention_*", "Embed*", "MatMul_*"])
    assert job.ops["MultiHeadAttention"] == 2
    assert not job.ops["EmbedLayerNormalization"]
    assert job.snr(padding=3) > 100
    assert all(output.snr_db > 100 for output in job.report.outputs)
    assert not cached or job.report.language.decoding.snr_db > 100


def test_an_attention_that_has_no_other_form_stays(tmp_path):
    model = bert()
    for node in model.graph.node:
        if node.op_type == "Attention":
            node.input[3] = "both_ends"
    model.graph.node.extend(
        [
            onnx.helper.make_node("Sub", ["EmbedLayerNormalization_0_1"] * 2, ["starts"]),
            onnx.helper.make_node("Concat", ["EmbedLayerNormalization_0_1", "starts"], ["both_ends"], axis=0),
        ]
    )
    job = Job(tmp_path, model, precision="w8")
    assert job.ops["Attention"] == 2
    assert job.snr(padding=3) > 30
