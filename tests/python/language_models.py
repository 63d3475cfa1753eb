"""Tiny transformers made of ONNX Runtime's fused ops, and the folders that hold them."""

import json

import numpy as np
import onnx
from nets import normal, session
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, HEAD, LAYERS, VOCABULARY, POSITIONS = 64, 4, 16, 2, 96, 64
LINES = [" ".join(f"w{i}" for i in np.random.default_rng(n).integers(1, VOCABULARY, 6 + n % 9)) for n in range(24)]


class Model:
    def __init__(self):
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def input(self, name, shape, kind=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name, shape):
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def random(self, *shape, scale=None):
        return normal(*shape, seed=len(self.constants)) * np.float32(scale or shape[0] ** -0.5)

    def op(self, kind, *inputs, outputs=(None,), **attributes):
        """Arrays become constants, and an output of None gets a name. "ms." is ONNX Runtime's domain."""
        name = f"{kind.removeprefix('ms.')}_{len(self.nodes)}"
        inputs = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        outputs = [f"{name}_{i}" if own is None else own for i, own in enumerate(outputs)]
        domain = "com.microsoft" if kind.startswith("ms.") else ""
        self.nodes.append(
            helper.make_node(kind.removeprefix("ms."), inputs, outputs, name, domain=domain, **attributes)
        )
        return outputs[0] if len(outputs) == 1 else outputs

    def dense(self, x, rows, columns, gain=1.0):
        return self.op("MatMul", x, self.random(rows, columns) * np.float32(gain))

    def gain(self):
        return 1 + self.random(WIDTH, scale=0.1)

    def proto(self):
        graph = helper.make_graph(self.nodes, "net", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def llama(grouped=True, value_gain=1.0):
    """As onnxruntime-genai's builder writes it: with tied tables, and caches that leave a head's size open."""
    m = Model()
    ids = m.input("input_ids", ["batch_size", "sequence_length"], TensorProto.INT64)
    mask = m.input("attention_mask", ["batch_size", "total_sequence_length"], TensorProto.INT64)
    m.output("logits", ["batch_size", "sequence_length", VOCABULARY])
    angles = np.arange(POSITIONS)[:, None] * 10000.0 ** (-np.arange(0, HEAD, 2) / HEAD)
    cos, sin = (m.constant(f(angles).astype("f")) for f in (np.cos, np.sin))
    if grouped:
        ends = m.op("Sub", m.op("ReduceSum", mask, np.int64([1]), keepdims=0), np.int64(1))
        ends = m.op("Cast", ends, to=TensorProto.INT32)
        total = m.op("Cast", m.op("Gather", m.op("Shape", mask), np.int64(1)), to=TensorProto.INT32)
    else:
        positions = m.input("position_ids", ["batch_size", "sequence_length"], TensorProto.INT64)
        flags = m.op("Cast", mask, to=TensorProto.INT32)

    def add_and_norm(stream, change):
        normed, _, _, stream = m.op(
            "ms.SkipSimplifiedLayerNormalization", stream, change, m.gain(), outputs=(None, "", "", None)
        )
        return normed, stream

    table = m.random(VOCABULARY, WIDTH, scale=0.3)
    head = m.constant(table.T.copy())
    stream = m.op("Gather", m.op("Transpose", head) if grouped else table, ids)
    x = m.op("SimplifiedLayerNormalization", stream, m.gain(), axis=-1)
    heads = HEADS // 2 if grouped else HEADS
    for layer in range(LAYERS):
        names = [f"{layer}.key", f"{layer}.value"]
        past = [m.input(f"past_key_values.{n}", ["batch_size", heads, "past_length", "kv_cache_dim"]) for n in names]
        present = [m.output(f"present.{n}", ["batch_size", heads, "total_length", "kv_cache_dim"]) for n in names]
        q, k = m.dense(x, WIDTH, WIDTH), m.dense(x, WIDTH, heads * HEAD)
        v = m.dense(x, WIDTH, heads * HEAD, value_gain)
        if grouped:
            inputs = [q, k, v, *past, ends, total, cos, sin]
            settings = {"num_heads": HEADS, "kv_num_heads": heads, "do_rotary": 1}
            mixed, *_ = m.op("ms.GroupQueryAttention", *inputs, outputs=(None, *present), **settings)
        else:
            q, k = (m.op("ms.RotaryEmbedding", own, positions, cos, sin) for own in (q, k))
            inputs = [q, k, v, "", flags, "", *past]
            settings = {"num_heads": HEADS, "unidirectional": 1}
            mixed, *_ = m.op("ms.MultiHeadAttention", *inputs, outputs=(None, *present), **settings)
        x, stream = add_and_norm(stream, m.dense(mixed, WIDTH, WIDTH, 1 / value_gain))
        gate = m.dense(x, WIDTH, 128)
        inner = m.op("Mul", m.op("Mul", gate, m.op("Sigmoid", gate)), m.dense(x, WIDTH, 128))
        x, stream = add_and_norm(stream, m.dense(inner, 128, WIDTH, 0.5))
    m.op("MatMul", x, head, outputs=["logits"])
    return m.proto()


def bert(cached=False, **attention):
    """As ONNX Runtime's optimizer writes it, with a masked language model's head. With a cache it is GPT-2's form."""
    m = Model()
    ids = m.input("input_ids", ["batch", "length"], TensorProto.INT32)
    mask = m.input("attention_mask", ["batch", "total" if cached else "length"], TensorProto.INT32)
    m.output("logits", ["batch", "length", VOCABULARY])
    words, places = m.random(VOCABULARY, WIDTH, scale=1), m.random(POSITIONS, WIDTH, scale=0.3)
    norm = [m.gain(), m.random(WIDTH)]
    if cached:
        positions = m.input("position_ids", ["batch", "length"], TensorProto.INT32)
        inputs = [ids, "", words, places, "", *norm, "", positions]
        x, _, stream = m.op("ms.EmbedLayerNormalization", *inputs, outputs=[None] * 3)
    else:
        types = m.input("token_type_ids", ["batch", "length"], TensorProto.INT32)
        inputs = [ids, types, words, places, m.random(2, WIDTH), *norm, mask]
        x, mask = m.op("ms.EmbedLayerNormalization", *inputs, outputs=[None] * 2)
        stream = x
    for layer, gelu in enumerate(["ms.BiasGelu", "ms.FastGelu"]):
        weight = m.random(WIDTH, 3 * WIDTH)
        weight[0, 0] = 1e-9  # float16 has no such number
        inputs, outputs = [x, weight, m.random(3 * WIDTH), mask], [None, ""]
        if cached:
            inputs.append(m.input(f"past_{layer}", [2, "batch", HEADS, "past_length", HEAD]))
            outputs[1] = m.output(f"present_{layer}", [2, "batch", HEADS, "total", HEAD])
        settings = {"num_heads": HEADS, "unidirectional": int(cached)} | attention
        mixed = m.op("ms.Attention", *inputs, outputs=outputs, **settings)[0]
        x = m.op("ms.SkipLayerNormalization", m.dense(mixed, WIDTH, WIDTH), stream, m.gain(), m.random(WIDTH))
        inner = m.op(gelu, m.dense(x, WIDTH, 128), m.random(128))
        stream = x = m.op("ms.SkipLayerNormalization", m.dense(inner, 128, WIDTH), x, m.gain(), m.random(WIDTH))
    m.op("MatMul", x, m.random(WIDTH, VOCABULARY), outputs=["logits"])
    return m.proto()


def tokenizer_json():
    vocabulary = {f"w{i}": i for i in range(VOCABULARY)}
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Whitespace"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
        }
    )


def genai_folder(folder, model=None):
    decoder = {
        "filename": "model.onnx",
        "session_options": {"provider_options": [], "intra_op_num_threads": 1},
        "head_size": HEAD,
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS // 2,
        "num_hidden_layers": LAYERS,
    }
    tokens = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0, "vocab_size": VOCABULARY}
    config = {
        "model": {"type": "llama", "context_length": POSITIONS, "decoder": decoder, **tokens},
        "search": {"max_length": POSITIONS, "past_present_share_buffer": True},
    }
    folder.mkdir()
    onnx.save(model or llama(), folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    (folder / "genai_config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(tokenizer_json())
    return folder


def web_folder(folder, model=None, **config):
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model or llama(), folder / "onnx/model.onnx")
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | config))
    (folder / "tokenizer.json").write_text(tokenizer_json())
    return folder


def logits(path, ids, padding=0):
    """Of one text as a prompt, on ONNX Runtime."""
    loaded = session(path)
    length = len(ids) + padding
    rows = {
        "input_ids": [*ids, *[0] * padding],
        "attention_mask": np.arange(length) < len(ids),
        "token_type_ids": np.arange(length) % 2,
        "position_ids": np.arange(length),
    }
    sizes = {"past_length": 0, "kv_cache_dim": HEAD}
    feeds = {}
    for port in loaded.get_inputs():
        kind = {"float": "float32"}.get(port.type[7:-1], port.type[7:-1])
        shape = [sizes.get(size, 1) if isinstance(size, str) else size for size in port.shape]
        feeds[port.name] = np.array([rows[port.name]], kind) if port.name in rows else np.zeros(shape, kind)
    return loaded.run(["logits"], feeds)[0][0, : len(ids)].astype("d")
