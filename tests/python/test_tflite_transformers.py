"""Embedding tables, products with a constant and whole transformers, judged by LiteRT's kernels."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import command, normal
from test_tflite_quantize import KERNELS, ops_of, quantized
from tflite_models import Net, run_litert

WORDS, TOKENS, WIDTH = 512, 16, 64
ROWS = [1, TOKENS, WIDTH]


def decibels(expected, actual):
    expected, actual = np.float64(expected), np.float64(actual)
    assert expected.shape == actual.shape
    return 10 * np.log10(np.sum(expected**2) / (np.sum((expected - actual) ** 2) + 1e-30))


def snr(model, result, feeds, kernels="AUTO"):
    return decibels(
        [run_litert(model, feed)[0] for feed in feeds], [run_litert(result, feed, kernels)[0] for feed in feeds]
    )


def tensors_of(path, shape):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    return [tensor for graph in model.subgraphs for tensor in graph.tensors if list(tensor.shape) == shape]


def uneven_table(width=WIDTH):
    """One scale for all rows would leave the small ones no codes."""
    return normal(WORDS, width) * np.geomspace(0.01, 10, WORDS, dtype="f")[:, None]


def lookup(path, op, declared, dtype="int32", width=WIDTH):
    net = Net()
    operands = [uneven_table(width), net.input(declared, dtype)]
    shape = [*(declared[:-1] if op == "GATHER_ND" else declared), width]
    return net.save(path, [net.op(op, operands[::-1] if op == "EMBEDDING_LOOKUP" else operands, shape)])


def small_rows(shape, dtype="int32"):
    return [[np.asarray(np.random.default_rng(0).integers(0, 50, shape), dtype)]]


@pytest.mark.parametrize(
    ("op", "declared", "fed", "dtype"),
    [
        ("EMBEDDING_LOOKUP", [5], [5], "int32"),
        ("GATHER", [], [], "int32"),
        ("GATHER", [None], [7], "int64"),
        ("GATHER", [1, 5], [3, 5], "int32"),
        ("GATHER", [1, None], [1, 9], "int16"),
        ("GATHER", [None, None], [2, 9], "int64"),
        ("GATHER_ND", [1], [1], "int32"),
        ("GATHER_ND", [1, 5, 1], [1, 5, 1], "int32"),
        ("GATHER_ND", [None, None, 1], [2, 9, 1], "int64"),
    ],
)
def test_only_the_picked_rows_are_dequantized_each_with_its_scale(tmp_path, op, declared, fed, dtype):
    model = lookup(tmp_path / "net.tflite", op, declared, dtype)
    result, _ = quantized(model, "--precision", "w8")
    assert "EMBEDDING_LOOKUP" in ops_of(result)
    assert "DEQUANTIZE" not in ops_of(result)
    assert result.stat().st_size < 0.32 * model.stat().st_size
    for kernels in KERNELS:
        assert snr(model, result, small_rows(fed, dtype), kernels) > 40, kernels
    command("verify", result)


@pytest.mark.parametrize(
    ("width", "blocks", "op"),
    [(64, True, "EMBEDDING_LOOKUP"), (64, False, "EMBEDDING_LOOKUP"), (33, False, "DEQUANTIZE")],
)
def test_a_target_may_ask_for_tables_of_four_bits(tmp_path, width, blocks, op):
    target = tmp_path / "target.json"
    w4 = {"tables": None, "block_ops": ["GATHER" if blocks else "FULLY_CONNECTED"]}
    target.write_text(json.dumps({"version": 1, "extends": "litert", "precisions": {"w4": w4}}))
    model = lookup(tmp_path / "net.tflite", "GATHER", [1, 20], width=width)
    result, _ = quantized(model, "--precision", "w4", "--target", target)
    assert op in ops_of(result)
    assert schema.TensorType.INT4 in [tensor.type for tensor in tensors_of(result, [WORDS, width])]
    assert snr(model, result, small_rows([1, 20])) > 17


@pytest.mark.parametrize(("table", "axis", "shape"), [((WORDS, WIDTH), 1, [WORDS, 5]), ((WORDS, 4), 0, [5, 4])])
def test_columns_and_coordinates_are_no_table(tmp_path, table, axis, shape):
    net = Net()
    picked = net.op("GATHER", [normal(*table), net.input([5], "int32")], shape, axis=axis)
    y = net.op("FULLY_CONNECTED", [picked, net.weights(64, shape[1]), None], [shape[0], 64])
    result, _ = quantized(net.save(tmp_path / "net.tflite", [y]), "--precision", "w8")
    assert {tensor.type for tensor in tensors_of(result, list(table))} == {schema.TensorType.FLOAT32}


@pytest.mark.parametrize("options", ["--target litert-micro", "--placement full"])
def test_an_integer_model_keeps_an_integer_table(tmp_path, options):
    net = Net()
    rows = net.op("GATHER", [net.weights(WORDS, WIDTH), net.input([1, TOKENS], "int32")], ROWS)
    model = net.save(tmp_path / "net.tflite", [dense(net, rows, normal(WIDTH, WIDTH))])
    result, _ = quantized(model, *options.split(), data=sentences(8)["ids"])
    assert ops_of(result)[:2] == ["GATHER", "FULLY_CONNECTED"]
    [table] = tensors_of(result, [WORDS, WIDTH])
    assert (table.type, len(table.quantization.scale)) == (schema.TensorType.INT8, 1)


def product(path, side, adj_x, adj_y, batch, constant_batch):
    """The model, and the shape of its input. The output channels differ a hundredfold."""
    net = Net()
    matrix = normal(32, WIDTH) * np.geomspace(0.01, 1, 32, dtype="f")[:, None]
    own, other = (adj_y, adj_x) if side == "right" else (not adj_x, not adj_y)
    constant = (matrix if own else matrix.T).reshape(*constant_batch, *(matrix if own else matrix.T).shape)
    shape = [*batch, WIDTH, TOKENS] if other else [*batch, TOKENS, WIDTH]
    operands = [net.input(shape), np.ascontiguousarray(constant)][:: 1 if side == "right" else -1]
    result = [*(batch or constant_batch), *([TOKENS, 32] if side == "right" else [32, TOKENS])]
    return net.save(path, [net.op("BATCH_MATMUL", operands, result, adj_x=adj_x, adj_y=adj_y)]), shape


def worst_channel(model, result, x, axis, kernels="AUTO"):
    expected, actual = (np.moveaxis(run_litert(path, [x], kernels)[0], axis, 0) for path in (model, result))
    return min(map(decibels, expected, actual))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("adj_x", "adj_y", "batch", "constant_batch"),
    [(False, False, [1], [1]), (False, True, [2, 3], []), (True, False, [], [1]), (True, True, [], [])],
)
def test_a_product_with_a_constant_has_a_scale_per_channel(tmp_path, side, adj_x, adj_y, batch, constant_batch):
    model, shape = product(tmp_path / "net.tflite", side, adj_x, adj_y, batch, constant_batch)
    result, _ = quantized(model, "--precision", "dynamic")
    for kernels in KERNELS:
        assert worst_channel(model, result, normal(*shape), -1 if side == "right" else -2, kernels) > 33, kernels


@pytest.mark.parametrize(("precision", "least_db", "bits"), [("int8", 33, 8), ("w8", 38, 8), ("w4", 12, 4)])
def test_a_product_with_a_constant_takes_each_precision(tmp_path, precision, least_db, bits):
    model, shape = product(tmp_path / "net.tflite", "right", False, False, [1], [1])
    result, _ = quantized(model, "--precision", precision, data=normal(32, *shape[1:]))
    assert worst_channel(model, result, normal(*shape, seed=2), -1) > least_db
    assert getattr(schema.TensorType, f"INT{bits}") in [tensor.type for tensor in tensors_of(result, [32, WIDTH])]


def test_a_product_with_a_stack_of_matrices_is_no_dense_layer(tmp_path):
    net = Net()
    y = net.op("BATCH_MATMUL", [net.input([2, TOKENS, WIDTH]), net.weights(2, WIDTH, WIDTH)], [2, TOKENS, WIDTH])
    y = net.op("BATCH_MATMUL", [y, net.weights(WIDTH, WIDTH)], [2, TOKENS, WIDTH])
    model = net.save(tmp_path / "net.tflite", [y])
    result, _ = quantized(model, "--precision", "dynamic")
    assert ops_of(result) == ["BATCH_MATMUL", "FULLY_CONNECTED"]
    assert snr(model, result, [[normal(2, TOKENS, WIDTH)]]) > 33


def dense(net, x, matrix, name=None):
    return net.op("FULLY_CONNECTED", [x, matrix, None], [1, TOKENS, len(matrix)], name=name, keep_num_dims=True)


def norm(net, x, gain):
    column = [1, TOKENS, 1]
    centred = net.op("SUB", [x, net.op("MEAN", [x, [2]], column, keep_dims=True)], ROWS)
    variance = net.op("MEAN", [net.op("MUL", [centred, centred], ROWS), [2]], column, keep_dims=True)
    unit = net.op("MUL", [centred, net.op("RSQRT", [net.op("ADD", [variance, [1e-6]], column)], column)], ROWS)
    return net.op("ADD", [net.op("MUL", [unit, gain], ROWS), gain * normal(WIDTH) / 10], ROWS)


def transformer(path):
    """One block with a causal and a padding mask, and a tied head. Two channels of its norms are 60 times the rest,
    and so are two after the GELU, where no constant can take a factor. The padding word is zeros, so only epsilon keeps
    its norm finite."""
    net = Net()
    ids, mask = net.input([1, TOKENS], "int32", name="ids"), net.input([1, TOKENS], name="mask")
    seeds = iter(range(2, 99))

    def matrix(rows, columns):
        return normal(rows, columns, seed=next(seeds)) / np.float32(np.sqrt(columns))

    table = normal(WORDS, 8) @ matrix(8, WIDTH) + matrix(WORDS, WIDTH)
    table[0] = 0
    gain = np.float32([60, 60, *[1] * (WIDTH - 2)])
    square = [1, TOKENS, TOKENS]

    x = net.op("GATHER", [table, ids], ROWS)
    normed = norm(net, x, gain)
    q, k, v = (dense(net, normed, matrix(WIDTH, WIDTH) / gain) for _ in range(3))
    scores = net.op("MUL", [net.op("BATCH_MATMUL", [q, k], square, adj_y=True), [WIDTH**-0.5]], square)
    scores = net.op("ADD", [scores, np.triu(np.full(square[1:], -np.inf, "f"), 1)], square)
    padding = net.op("MUL", [net.op("SUB", [[1.0], mask], [1, TOKENS]), [-3.4e38]], [1, TOKENS])
    shares = net.op("SOFTMAX", [net.op("ADD", [scores, padding], square)], square, beta=1.0)
    x = net.op("ADD", [x, dense(net, net.op("BATCH_MATMUL", [shares, v], ROWS), matrix(WIDTH, WIDTH))], ROWS)

    wide = np.float32([60, 60, *[1] * (4 * WIDTH - 2)])
    up = matrix(4 * WIDTH, WIDTH) / gain * wide[:, None]
    hidden = net.op("BATCH_MATMUL", [norm(net, x, gain), up.T[None].copy()], [1, TOKENS, 4 * WIDTH])
    hidden = net.op("GELU", [hidden], [1, TOKENS, 4 * WIDTH])
    x = net.op("ADD", [x, dense(net, hidden, matrix(WIDTH, 4 * WIDTH) / wide)], ROWS)
    return net.save(path, [dense(net, norm(net, x, np.ones(WIDTH, "f")), table, "head")])


def sentences(count, seed=0, padding=0):
    ids = np.random.default_rng(seed).integers(1, WORDS, (count, TOKENS), "int32")
    ids[:, TOKENS - padding :] = 0
    return {"ids": ids, "mask": np.float32(ids > 0)}


PADDED = [[ids[None], mask[None]] for ids, mask in zip(*sentences(8, seed=1, padding=4).values(), strict=True)]


@pytest.fixture
def block(tmp_path):
    """The model, and the option that calibrates it on sentences without padding."""
    np.savez(tmp_path / "sentences.npz", **sentences(64))
    return transformer(tmp_path / "net.tflite"), ["--data", tmp_path / "sentences.npz"]


def test_a_transformer_needs_no_options(block):
    model, data = block
    result, report = quantized(model, *data)
    integer = {node["op"] for node in report["nodes"] if node["precision"] != "float"}
    assert not integer & {"SOFTMAX", "ADD", "SUB", "MUL", "MEAN", "RSQRT"}
    assert "QUANTIZE" not in ops_of(result)
    assert result.stat().st_size < 0.33 * model.stat().st_size
    for kernels in KERNELS:
        assert snr(model, result, PADDED, kernels) > 33, kernels


def test_smoothing_beats_plain_ranges(block):
    model, data = block
    plain = snr(model, quantized(model, *data, "--ranges", "minmax")[0], PADDED)
    result, _ = quantized(model, *data)
    assert snr(model, result, PADDED) > plain + 6
    ops = ops_of(result)
    assert ops[ops.index("GELU") + 1] == "MUL"


def test_four_bits_gain_from_data(block):
    model, data = block
    blind = snr(model, quantized(model, "--precision", "w4")[0], PADDED)
    result, report = quantized(model, "--precision", "w4", *data)
    assert snr(model, result, PADDED) > blind + 3
    assert [node["precision"] for node in report["nodes"] if node["name"] == "head"] == ["w8"]


@pytest.mark.parametrize("precision", ["int8", "dynamic", "w8", "w4"])
def test_a_tied_table_is_stored_once(block, precision):
    model, data = block
    result, _ = quantized(model, "--precision", precision, *data)
    stored = [tensor for tensor in tensors_of(result, [WORDS, WIDTH]) if tensor.buffer]
    assert len({tensor.buffer for tensor in stored}) == 1
    assert {tensor.type for tensor in stored} == {schema.TensorType.INT8}


@pytest.mark.parametrize("adj_y", [False, True])
def test_circle_keeps_the_ops_that_onert_gets_right(tmp_path, adj_y):
    net = Net()
    rows = net.op("GATHER", [uneven_table(), net.input([1, TOKENS], "int32")], ROWS)
    matrix = net.weights(32, WIDTH) if adj_y else net.weights(WIDTH, 32)
    model = net.save(tmp_path / "net.tflite", [net.op("BATCH_MATMUL", [rows, matrix], [1, TOKENS, 32], adj_y=adj_y)])
    circle, result, back = tmp_path / "net.circle", tmp_path / "out.circle", tmp_path / "back.tflite"
    command("convert", model, "-o", circle)
    command("quantize", circle, "-o", result, "--precision", "w8")
    command("convert", result, "-o", back)
    assert sorted(ops_of(back)) == ["BATCH_MATMUL", "DEQUANTIZE", "GATHER"]
    assert [
        len(own.quantization.scale) for own in tensors_of(back, [32, WIDTH] if adj_y else [WIDTH, 32]) if own.buffer
    ] == [32]
    assert snr(model, back, small_rows([1, TOKENS])) > 38


def test_both_signatures_are_quantized_and_share_their_weights(tmp_path):
    if "BITWRIGHT_DATA" not in os.environ:
        pytest.skip("BITWRIGHT_DATA is not set")
    model = tmp_path / "net.tflite"
    source = Path(os.environ["BITWRIGHT_DATA"]) / "models/control_flow/toy_transformer_two_signatures.tflite"
    model.write_bytes(source.read_bytes())
    random = np.random.default_rng(0)
    inputs = Interpreter(str(model)).get_signature_runner("signature_1").get_input_details()
    feeds = {key: random.integers(0, 100, [9, *own["shape"][1:]]).astype(own["dtype"]) for key, own in inputs.items()}
    np.savez(tmp_path / "data.npz", **{inputs[key]["name"]: array[:8] for key, array in feeds.items()})
    result, report = quantized(model, "--data", tmp_path / "data.npz")
    assert [node["precision"] for node in report["nodes"] if node["op"] == "FULLY_CONNECTED"] == ["dynamic"] * 14
    tables = tensors_of(result, [400, 128])
    assert len(tables) > 1
    assert len({(table.type, table.buffer) for table in tables}) == 1
    assert result.stat().st_size < 0.4 * model.stat().st_size
    for signature in ["signature_1", "signature_2"]:
        feed = {key: array[8:] for key, array in feeds.items()}
        expected, actual = (Interpreter(str(path)).get_signature_runner(signature)(**feed) for path in (model, result))
        assert all(decibels(expected[key], actual[key]) > 25 for key in expected)


def test_a_decoder_step_is_a_sequence_too(tmp_path):
    net, matrix = Net(), normal(WIDTH, WIDTH)
    net.model.signatureDefs = []
    for graph, shape in [(net, ROWS), (net.subgraph(), [1, 1, WIDTH])]:
        x = graph.input(shape)
        graph.returns([graph.op("FULLY_CONNECTED", [x, matrix, None], shape, keep_num_dims=True)])
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = graph.graph.name, graph.index
        signature.inputs = [schema.TensorMapT(name="x", tensorIndex=x)]
        signature.outputs = [schema.TensorMapT(name="y", tensorIndex=graph.graph.outputs[0])]
        net.model.signatureDefs.append(signature)
    result, report = quantized(net.save(tmp_path / "net.tflite", net.graph.outputs), data=normal(16, *ROWS[1:]))
    assert [node["precision"] for node in report["nodes"] if node["op"] == "FULLY_CONNECTED"] == ["dynamic"] * 2
    assert len({tensor.buffer for tensor in tensors_of(result, [WIDTH, WIDTH])}) == 1


def test_a_flattened_image_is_no_sequence(tmp_path):
    net = Net()
    y = net.op("FULLY_CONNECTED", [net.input([None, 4, 4, 8]), net.weights(16, 128), None], [None, 16])
    _, report = quantized(net.save(tmp_path / "net.tflite", [y]), data=normal(16, 4, 4, 8))
    assert [node["precision"] for node in report["nodes"]] == ["int8"]
