"""Perplexity, KL divergence and decoding in the check of a language model."""

import json

import numpy as np
import onnx
import pytest
from language_models import LINES, VOCABULARY, bert, llama, logits, tokenizer_json
from nets import command, net, normal

import bitwright

pytest.importorskip("tokenizers")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tokenizer.json").write_text(tokenizer_json())
    (tmp_path / "lines.txt").write_text("\n".join(LINES))
    onnx.save(llama(), tmp_path / "net.onnx")
    return tmp_path


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def with_cache_from(model, op, *operands):
    """Each cache passes through an op before it is read, which no prompt shows."""
    for node in list(model.graph.node):
        for i, name in enumerate(node.input):
            if name.startswith("past"):
                node.input[i] = f"changed_{name}"
                model.graph.node.insert(0, onnx.helper.make_node(op, [name, *operands], [node.input[i]]))
    return model


def test_the_figures_are_those_of_their_definitions(folder):
    result = bitwright.quantize(folder / "net.onnx", LINES, eval_data=LINES[:6], tokenizer=folder, precision="w4")
    result.save(folder / "out.onnx")
    losses, divergences = [], []
    for line in LINES[:6]:
        ids = [int(word[1:]) for word in line.split()]
        p, q = (log_softmax(logits(folder / name, ids)) for name in ("net.onnx", "out.onnx"))
        losses += [(-p[i, next_id], -q[i, next_id]) for i, next_id in enumerate(ids[1:])]
        divergences += list((np.exp(p) * (p - q)).sum(-1))
    compared = bitwright.compare(folder / "net.onnx", folder / "out.onnx", LINES[:6], tokenizer=folder)
    for language in result.report.language, compared.language:
        assert language.tokens == len(divergences)
        got = [language.perplexity_before, language.perplexity_after, language.kl_divergence]
        np.testing.assert_allclose(got, [*np.exp(np.mean(losses, 0)), np.mean(divergences)], rtol=1e-3)
        assert language.decoding.steps == 8
        assert language.decoding.kl_divergence == pytest.approx(language.decoding.prompt_kl_divergence, rel=0.3)


def test_the_summary_and_the_json_have_them(folder):
    words = ["--data", folder / "lines.txt", "--tokenizer", folder, "--report", folder / "report.json"]
    done = command("quantize", folder / "net.onnx", "-o", folder / "out.onnx", *words, "--min-snr", 15)
    report = json.loads((folder / "report.json").read_text())
    assert report["version"] == 1
    assert f"KL divergence {report['language']['kl_divergence']:.3g}, on" in done.stdout
    assert f"perplexity {report['language']['perplexity_before']:.4g} -> " in done.stdout
    assert "8 steps through the cache" in done.stdout


def test_without_data_it_decodes_but_gives_no_perplexity(folder):
    report = bitwright.quantize(folder / "net.onnx").report
    assert report.language.perplexity_after is None
    assert report.language.decoding.snr_db > 30
    assert "perplexity" not in str(report)
    assert report.runtime
    assert bitwright.quantize(folder / "net.onnx", no_check=True).report.language is None


def test_a_broken_cache_fails_though_every_prompt_is_right(folder):
    with pytest.raises(bitwright.Error, match="path through the cache is broken") as raised:
        bitwright.compare(llama(), with_cache_from(llama(), "Neg"), LINES, tokenizer=folder)
    assert raised.value.report.language.kl_divergence == 0
    assert all(output.snr_db == 200 for output in raised.value.report.outputs)


def test_a_cache_that_cannot_be_read_fails(folder):
    other = with_cache_from(llama(grouped=False), "Tile", "twice")
    other.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([1, 1, 2, 1]), "twice"))
    with pytest.raises(bitwright.Error, match="cannot decode through its cache"):
        bitwright.compare(llama(grouped=False), other, LINES, tokenizer=folder)
    report = bitwright.compare(other, other, LINES, tokenizer=folder)
    assert any("the float model does not decode" in line for line in report.warnings)


def test_a_cache_that_overflows_its_type_stops_quantize(folder):
    onnx.save(llama(value_gain=1e6), folder / "loud.onnx")
    words = ["quantize", folder / "loud.onnx", "-o", folder / "out.onnx"]
    assert "NaN or infinity" in command(*words, "--input-type", "float16", code=3).stdout
    assert not (folder / "out.onnx").exists()
    command(*words)


def test_padding_does_not_count_and_no_cache_is_needed(folder):
    model = net(
        f"""(int64[2,16] input_ids, int64[2,16] attention_mask) => (float[2,16,{VOCABULARY}] scores) {{
            x = Gather(words, input_ids)
            sums = CumSum(x, one)
            scores = MatMul(sums, head)
        }}""",
        words=(VOCABULARY, 32),
        head=(32, VOCABULARY),
        one=1,
    )
    language = bitwright.compare(model, model, LINES, tokenizer=folder).language
    assert language.tokens == sum(len(line.split()) for line in LINES)
    assert language.perplexity_before == language.perplexity_after
    assert language.decoding is None


@pytest.mark.parametrize("factor", [1.0, -1.0])
def test_a_merged_decoder_decodes_in_its_other_branch(folder, factor):
    def merged(factor):
        shape = "float[B,1,S,32]"
        return net(
            f"""(int64[B,T] input_ids, float[batch,1,P,32] past, bool[1] use_cache_branch)
                 => (float[B,T,{VOCABULARY}] logits, {shape} present) {{
                x = Gather(words, input_ids)
                new = Unsqueeze(x, one)
                present = If<
                    then_branch = cached () => ({shape} a) {{ old = Mul(past, factor) a = Concat<axis=2>(old, new) }},
                    else_branch = prompt () => ({shape} b) {{ b = Identity(new) }}>(use_cache_branch)
                mean = ReduceMean<axes=[2], keepdims=0>(present)
                mixed = Add(x, mean)
                logits = MatMul(mixed, head)
            }}""",
            words=normal(VOCABULARY, 32),
            head=normal(32, VOCABULARY, seed=2) / 2,
            factor=factor,
            one=[1],
        )

    # A lone sample is a prompt.
    report = bitwright.compare(merged(1.0), merged(factor), LINES[:1], tokenizer=folder, keep_failed=True)
    assert report.language.kl_divergence == report.language.decoding.prompt_kl_divergence == 0
    assert report.passed == (factor == 1)


def test_a_masked_language_model_has_no_perplexity(folder, proto, samples):
    assert bitwright.compare(bert(), bert(), LINES, tokenizer=folder).language is None
    assert bitwright.quantize(proto, samples).report.language is None


def test_a_model_that_keeps_only_its_last_logits(folder):
    model = llama()
    head = model.graph.node[-1]
    model.graph.node.insert(
        len(model.graph.node) - 1, onnx.helper.make_node("Gather", [head.input[0], "last"], ["end"], axis=1)
    )
    model.graph.node[-1].input[0] = "end"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([-1]), "last"))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    model.graph.input.append(onnx.helper.make_tensor_value_info("num_logits_to_keep", onnx.TensorProto.INT64, []))
    language = bitwright.quantize(model, LINES[:8], tokenizer=folder, precision="w4").report.language
    assert (language.tokens, language.perplexity_after) == (8, None)
    assert language.decoding.kl_divergence == pytest.approx(language.decoding.prompt_kl_divergence, rel=0.3)
