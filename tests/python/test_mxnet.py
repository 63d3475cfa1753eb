"""MXNet checkpoints that the tests write themselves: layouts, commands, selectors and bad files."""

import json
import struct

import numpy as np
import onnx
import onnxruntime
import pytest
from mxnet_files import DEVICE, MAGIC, Net, conv_net, dense_net, params_bytes, record, shape_bytes
from nets import command, normal

import bitwright


def outputs_of(symbol, shaped=False, **inputs):
    shapes = {name: array.shape for name, array in inputs.items()} if shaped else None
    bitwright.convert(symbol, symbol.with_name("net.onnx"), input_shape=shapes)
    return onnxruntime.InferenceSession(symbol.with_name("net.onnx")).run(None, inputs)


def dense(net, x):
    return x.reshape(len(x), -1) @ net.params["fc_weight"].T + net.params["fc_bias"]


def close(found, wanted):
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def refusal(symbol, **options):
    with pytest.raises(bitwright.Error) as raised:
        bitwright.convert(symbol, symbol.with_name("refused.onnx"), **options)
    assert not symbol.with_name("refused.onnx").exists()
    return str(raised.value)


@pytest.mark.parametrize("layout", ["legacy", "v1", "v2", "v3", "npz"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_reads_every_layout_of_arrays(layout, dtype, tmp_path):
    net = dense_net()
    net.params = {name: array.astype(dtype) for name, array in net.params.items()}
    close(outputs_of(net.save(tmp_path, layout=layout), data=normal(2, 6))[0], dense(net, normal(2, 6)))


@pytest.mark.parametrize("layout", ["row_sparse", "csr"])
def test_reads_sparse_arrays_and_passes_over_empty_ones(layout, tmp_path):
    net = dense_net()
    weight = net.params["fc_weight"]
    weight[1] = weight[2, ::2] = 0
    symbol = net.save(tmp_path)
    records = {
        "empty": struct.pack("<Iii", MAGIC["v2"], 0, 0),
        "unknown": struct.pack("<Iii", MAGIC["v3"], 0, -1),
        "scalar": record(np.array(2, "f"), "v3"),
        "fc_weight": record(weight, layout),
        "fc_bias": record(net.params["fc_bias"]),
    }
    (tmp_path / "net-0000.params").write_bytes(params_bytes(records))
    close(outputs_of(symbol, data=normal(2, 6))[0], dense(net, normal(2, 6)))


def test_reads_a_symbol_of_the_oldest_layout(tmp_path):
    net = Net()
    net.add("BatchNorm", "bn", "data", net.param("bn_gamma", 3), net.param("bn_beta", 3), eps=9)
    net.add("argmax", "best", "bn", axis=-1)
    mean, variance = (net.params[net.param(f"bn_moving_{name}", 3, low=1)] for name in ("mean", "var"))
    symbol = net.save(tmp_path)
    old = net.symbol("bn", "best")
    del old["attrs"]
    for node in old["nodes"]:
        node.update(param=node.pop("attrs"), inputs=[entry[:2] for entry in node["inputs"]], backward_source_id=-1)
    old["nodes"][net.places["bn"]]["attr"] = {"eps": "0.5", "lr_mult": "2"}
    symbol.write_text("\ufeff" + json.dumps(old, indent=2).replace("\n", "\r\n"))

    x = normal(4, 3)
    normalised, best = outputs_of(symbol, data=x)
    close(normalised, (x - mean) / np.sqrt(variance + 0.5) + net.params["bn_beta"])
    assert best.tolist() == [normalised.argmax()]


def test_takes_the_latest_epoch_unless_params_names_a_file(tmp_path):
    net, x = dense_net(), normal(2, 6)
    symbol = net.save(tmp_path)
    first = dense(net, x)
    for name in ("net-10000", "net-0009", "net-b-20000"):
        net.params["fc_bias"] += 1
        net.save_params(tmp_path / f"{name}.params")
    close(bitwright.run(symbol, x)["fc_output"], first + 1)
    close(bitwright.run(symbol, x, params=tmp_path / "net-0000.params")["fc_output"], first)
    np.save(tmp_path / "x.npy", x)
    command("run", symbol, "--params", tmp_path / "net-0009.params", "--data", tmp_path / "x.npy", "-o", tmp_path / "y")
    close(np.load(tmp_path / "y")["fc_output"], first + 2)


@pytest.mark.parametrize("option", ["--save-recipe", "--external-data"])
def test_never_writes_over_the_weights_that_it_found(option, tmp_path):
    symbol, params = dense_net().save(tmp_path), tmp_path / "net-0000.params"
    before = params.read_bytes()
    path = params.name if option == "--external-data" else params
    assert "replace an input" in command("quantize", symbol, "-o", tmp_path / "out.onnx", option, path, code=1).stderr
    assert params.read_bytes() == before


def test_every_command_reads_a_checkpoint(samples, tmp_path):
    symbol, data, result = conv_net().save(tmp_path), tmp_path / "x.npy", tmp_path / "int8.onnx"
    model = symbol, "--params", (tmp_path / "net-0000.params").rename(tmp_path / "weights")
    np.save(data, samples)
    inspection = json.loads(command("inspect", *model, "--json").stdout)
    assert inspection["format"] == "mxnet"
    assert [(port["name"], port["shape"]) for port in inspection["inputs"]] == [("data", "[?,3,?,?]")]
    command("calibrate", *model, "--data", data, "-o", tmp_path / "stats")
    command("quantize", *model, "--stats", tmp_path / "stats", "-o", result)
    onnx.checker.check_model(result, full_check=True)
    assert bitwright.verify(result).quantized_nodes >= 3
    command("compare", *model, result, "--data", data, "--min-snr", "25")
    assert "should end in .onnx" in command("quantize", *model, "-o", tmp_path / "a.tflite", code=2).stderr
    assert "--params" in command("quantize", *model, "-o", model[2], code=1).stderr
    assert "--params" in command("inspect", result, *model[1:], code=2).stderr


def test_values_have_mxnets_names(tmp_path):
    bitwright.convert(conv_net().save(tmp_path), tmp_path / "net.onnx", outputs="conv0_output,floor0_output")
    graph = onnx.load(tmp_path / "net.onnx").graph
    assert [(node.name, *node.output) for node in graph.node] == [
        (name, f"{name}_output") for name in ("conv0", "bn0", "floor0")
    ]


@pytest.mark.parametrize(
    ("selector", "floats"),
    [
        ({}, set()),
        ({"exclude": "conv1"}, {"conv1"}),
        ({"exclude": "bn0"}, {"conv0"}),
        ({"exclude_op": "BatchNorm"}, {"conv0"}),
        ({"exclude_op": "Convolution"}, {"conv0", "conv1"}),
        ({"layer": "op:FullyConnected=float"}, {"fc", "fc/Flatten"}),
        ({"exclude": "floor0"}, {"ceiling0"}),
    ],
)
def test_selectors_match_mxnets_names_and_ops(selector, floats, samples, tmp_path):
    report = bitwright.quantize(conv_net().save(tmp_path), samples, effort="fast", **selector).report
    assert {node.name for node in report.nodes if "excluded" in node.reason} == floats


def test_a_misspelt_op_gets_mxnets_spelling(samples, tmp_path):
    with pytest.raises(bitwright.Error, match="did you mean 'Convolution'"):
        bitwright.quantize(conv_net().save(tmp_path), samples, exclude_op="Convoluton")


@pytest.mark.parametrize(("row", "rank"), [((6,), 2), ((1, 6), 2), ((2, 3), 3)])
def test_an_input_of_unknown_rank_takes_it_from_the_data(row, rank, tmp_path):
    net, x = dense_net(), normal(32, *row)
    symbol = net.save(tmp_path)
    close(bitwright.run(symbol, x)["fc_output"], dense(net, x))
    bitwright.quantize(symbol, x).save(tmp_path / "int8.onnx")
    onnx.checker.check_model(tmp_path / "int8.onnx", full_check=True)
    assert len(onnx.load(tmp_path / "int8.onnx").graph.input[0].type.tensor_type.shape.dim) == rank


def test_a_target_that_needs_fixed_shapes_gets_them_from_the_data(samples, tmp_path):
    symbol = conv_net().save(tmp_path)
    target = tmp_path / "fixed.json"
    target.write_text(json.dumps(json.loads(bitwright.target_json("onnx")) | {"static_shapes": True}))
    bitwright.quantize(symbol, samples, target=target).save(tmp_path / "int8.onnx")
    assert bitwright.inspect(tmp_path / "int8.onnx").inputs[0].shape == "[1,3,8,8]"
    with pytest.raises(bitwright.Error, match="--input-shape"):
        bitwright.quantize(symbol, target=target)


def test_a_checkpoint_may_compute_in_float16(samples, tmp_path):
    net = conv_net()
    wanted = outputs_of(net.save(tmp_path), data=samples)[0]
    net.params = {name: own if "bn0" in name else own.astype("float16") for name, own in net.params.items()}
    net.nodes[net.places["data"]]["attrs"] = {"__dtype__": "2"}
    symbol = net.save(tmp_path)
    found = outputs_of(symbol, data=samples.astype("float16"))[0]
    assert found.dtype == "float16"
    np.testing.assert_allclose(found, wanted, atol=0.005 * abs(wanted).max())
    assert bitwright.quantize(symbol, samples).report.outputs[0].snr_db > 25


def test_an_lstm_reads_its_gates_in_mxnets_order(tmp_path):
    net, x = Net(), normal(3, 2, 5)
    pieces = {"w": (16, 5), "r": (16, 4), "wb": (16,), "rb": (16,)}
    flat = [net.add("Reshape", f"flat_{name}", net.param(name, *shape), shape=-1) for name, shape in pieces.items()]
    net.add("_rnn_param_concat", "all", *flat, dim=0)
    states = net.add("_zeros", "h", shape=(1, 0, 4)), net.add("_ones", "c", shape=(1, 0, 4))
    net.add("RNN", "lstm", "data", "all", *states, mode="lstm", num_layers=1, state_size=4)
    w, r, wb, rb = net.params.values()
    hidden, cell = np.zeros((2, 4)), 1
    for step, found in zip(x, outputs_of(net.save(tmp_path), data=x)[0], strict=True):
        gates = np.split(step @ w.T + hidden @ r.T + wb + rb, 4, axis=1)
        enter, forget, _, leave = 1 / (1 + np.exp(-np.array(gates)))
        cell = forget * cell + enter * np.tanh(gates[2])
        hidden = leave * np.tanh(cell)
        close(found, hidden)
    del net.params["r"]
    assert "the parameter 'r' of 'lstm' is missing" in refusal(net.save(tmp_path))


def pooled(x, kernel, stride, pad, convention, kind, count_pads):
    rounded = np.ceil if convention == "full" else np.floor
    starts = np.arange(rounded((len(x) + 2 * pad - kernel) / stride) + 1, dtype=int) * stride - pad
    windows = [x[max(start, 0) : start + kernel] for start in starts]
    if kind == "max":
        return [window.max(initial=np.finfo("f").min) for window in windows]
    padded = np.minimum(starts + kernel, len(x) + pad) - starts
    return [window.sum() / (size if count_pads else len(window)) for window, size in zip(windows, padded, strict=True)]


@pytest.mark.parametrize("shaped", [False, True])
def test_pools_follow_mxnets_windows(shaped, tmp_path):
    net, x, expected = Net(), normal(1, 1, 9), {}
    for kernel, stride, pad in [(3, 2, 0), (4, 2, 1), (4, 3, 1), (2, 2, 1), (5, 4, 2)]:
        for convention in ("valid", "full"):
            for kind, count_pads in [("max", True), ("avg", True), ("avg", False)]:
                if not count_pads and convention == "full" and pad + stride > kernel:
                    continue  # MXNet divides by zero for a window that holds only padding.
                options = {"pooling_convention": convention, "pool_type": kind, "count_include_pad": count_pads}
                name = net.add("Pooling", f"p{len(expected)}", "data", kernel=kernel, stride=stride, pad=pad, **options)
                expected[name] = pooled(x[0, 0], kernel, stride, pad, convention, kind, count_pads)
    for found, wanted in zip(outputs_of(net.save(tmp_path, *expected), shaped, data=x), expected.values(), strict=True):
        close(found[0, 0], np.float32(wanted))


@pytest.mark.parametrize("shaped", [False, True])
@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ("SwapAxis", {"dim1": 1, "dim2": -1}, lambda x: x.swapaxes(1, -1)),
        ("Reshape", {"shape": "(-4L, -1L, 1L, -2L)"}, lambda x: x[:, None]),
        ("Reshape", {"shape": (-2, -3), "reverse": True}, lambda x: x.reshape(2, 3, 8)),
        ("sum", {"axis": (0, -1), "exclude": True}, lambda x: x.sum((1, 2))),
        ("max", {"axis": (0, 1, 2, 3)}, lambda x: x.max()[None]),
        ("argmin", {"axis": -1}, lambda x: x.argmin(-1)),
        ("argmax", {"keepdims": True}, lambda x: x.argmax(keepdims=True)),
        ("slice", {"begin": "[None]", "end": "[None]", "step": "[-1]"}, lambda x: x[::-1]),
        ("Pooling", {"global_pool": 1, "pool_type": "sum"}, lambda x: x.sum((2, 3), keepdims=True)),
        ("Pooling", {"kernel": (3, 4), "layout": "NHWC"}, lambda x: x.max((1, 2), keepdims=True)),
        ("_contrib_AdaptiveAvgPooling2D", {"output_size": (4, 1)}, lambda x: x.mean(3, keepdims=True)),
        ("dot", {"transpose_a": True}, lambda x: np.tensordot(x, x, (0, 0))),
        ("dot", {"transpose_b": True}, lambda x: np.tensordot(x, x, (3, 3))),
        ("_npx_reshape", {"newshape": (-5, -6, 2, -1, -4)}, lambda x: x.reshape(6, 2, 2, 2)),
        ("_npi_rtrue_divide_scalar", {"scalar": 2}, lambda x: 2 / x),
        ("rsqrt", {}, lambda x: x**-0.5),
        ("ones_like", {}, np.ones_like),
        ("hard_sigmoid", {}, lambda x: np.clip(0.2 * x + 0.5, 0, 1)),
    ],
)
def test_operators_agree_with_numpy(op, attributes, expected, shaped, tmp_path):
    net, x = Net(), abs(normal(2, 3, 4, 2)) + 1
    net.add(op, "y", *["data"] * (2 if op == "dot" else 1), **attributes)
    close(outputs_of(net.save(tmp_path), shaped, data=x)[0], expected(x))


def test_a_convolution_may_have_its_channels_last(tmp_path):
    net, x = Net(), normal(2, 3, 3, 5)
    net.add("Convolution", "y", "x", net.param("w", 4, 3, 3, 5), kernel=(3, 3), num_filter=4, no_bias=1, layout="NHWC")
    close(outputs_of(net.save(tmp_path), x=x)[0], np.einsum("nhwc,fhwc->nf", x, net.params["w"])[:, None, None])


@pytest.mark.parametrize("rate", [0.5, 1])
@pytest.mark.parametrize("options", [{}, {"target": "tensorrt"}, {"precision": "fp16"}])
def test_an_idle_dropout_changes_neither_the_converted_nor_the_quantized_model(rate, options, tmp_path):
    x, found = normal(32, 16), []
    for op, settings in [("Dropout", {"p": rate}), ("_copy", {})]:
        net = Net()
        net.add("FullyConnected", "fc0", "data", net.param("w0", 16, 16), num_hidden=16, no_bias=True)
        net.add(op, "between", "fc0", **settings)
        net.add("Activation", "relu", "between", act_type="relu")
        net.add("FullyConnected", "fc1", "relu", net.param("w1", 16, 16), num_hidden=16, no_bias=True)
        symbol = net.save(tmp_path)
        close(outputs_of(symbol, shaped=True, data=x)[0], (x @ net.params["w0"].T).clip(0) @ net.params["w1"].T)
        onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)
        bitwright.quantize(symbol, x, quiet=True, **options).save(tmp_path / "out.onnx")
        found.append((tmp_path / "out.onnx").read_bytes())
    assert found[0] == found[1]


def test_dropout_that_is_always_on_stays(tmp_path):
    net = Net()
    net.add("Dropout", "y", "data", mode="always", p=0.75)
    assert set(outputs_of(net.save(tmp_path), data=np.ones(200, "f"))[0]) == {0, 4}


def test_nodes_may_share_a_name_and_heads_may_repeat(tmp_path):
    net, x = Net(), normal(3)
    net.add("negative", "fwd", net.add("relu", "fwd", "data"))
    found = outputs_of(net.save(tmp_path, "fwd", "fwd", "data"), data=x)
    close(np.stack(found), np.stack([-x.clip(0), -x.clip(0), x]))


def test_refuses_params_that_are_cut_anywhere(tmp_path):
    symbol, params = dense_net().save(tmp_path), tmp_path / "net-0000.params"
    whole = params.read_bytes()
    for size in range(len(whole)):
        params.write_bytes(whole[:size])
        assert "net-0000.params" in (message := refusal(symbol))
        assert "truncated" in message


@pytest.mark.parametrize(("offset", "words"), [(16, "arrays"), (32, "axes"), (36, "array 1 of 2"), (-19, "a name")])
def test_refuses_a_size_field_larger_than_the_file(offset, words, tmp_path):
    symbol, params = dense_net().save(tmp_path), tmp_path / "net-0000.params"
    content = bytearray(params.read_bytes())
    struct.pack_into("<i", content, offset, 2**31 - 1)
    params.write_bytes(content)
    assert words in refusal(symbol)


def test_refuses_a_sparse_array_that_would_be_huge(tmp_path):
    symbol = dense_net().save(tmp_path)
    head = struct.pack("<Ii", MAGIC["v2"], 1) + shape_bytes((0, 1000)) + shape_bytes((10**9, 1000)) + DEVICE
    (tmp_path / "net-0000.params").write_bytes(params_bytes({"w": head + struct.pack("<ii", 0, 6) + shape_bytes((0,))}))
    assert "over the limit" in refusal(symbol)


def test_names_what_is_wrong_with_a_parameter(tmp_path):
    net = conv_net()
    net.params["w1"] = net.params["w1"][:8]
    assert "Convolution 'conv1': 'w1' is stored as [8,16,3,3]" in refusal(net.save(tmp_path))
    del net.params["bn0_moving_var"]
    assert "the parameter 'bn0_moving_var' of 'bn0' is missing" in refusal(net.save(tmp_path))
    assert "holds only weights" in refusal(tmp_path / "net-0000.params")
    (tmp_path / "net-0000.params").unlink()
    assert "no net-NNNN.params" in refusal(tmp_path / "net-symbol.json")


def test_refuses_an_input_shape_that_does_not_fit(tmp_path):
    symbol = conv_net().save(tmp_path)
    assert "[?,3,?,?]" in refusal(symbol, input_shape="1x8x8x3")
    assert "'fc': it takes 256 numbers, but gets 400" in refusal(symbol, input_shape="1x3x9x9")


def test_names_an_unknown_operator_unless_the_model_is_cut_before_it(tmp_path):
    net, x = dense_net(), normal(2, 6)
    net.add("_contrib_box_nms", "nms0", "fc")
    symbol = net.save(tmp_path)
    assert "unknown operator _contrib_box_nms (node 'nms0')" in refusal(symbol)
    bitwright.convert(symbol, tmp_path / "cut.onnx", outputs="fc_output")
    close(onnxruntime.InferenceSession(tmp_path / "cut.onnx").run(None, {"data": x})[0], dense(net, x))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[[0, 0, 0], ", "[[3, 0, 0], ", "cycle"),
        ("[[0, 0, 0], ", "[[9, 0, 0], ", "refers to node 9"),
        ("[[0, 0, 0], ", "[[0, 1, 0], ", "output 1 of 'data'"),
        ("[[0, 0, 0], ", "[[-1], ", "[node, output]"),
        ('"4"', '"four"', "'num_hidden' is 'four'"),
        ('"4"', "[" * 100_000, "nested"),
        ('"nodes"', '"layers"', "not an MXNet symbol"),
        ("]}}", "]", "not valid JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_refuses_a_damaged_symbol(old, new, words, tmp_path):
    symbol = dense_net().save(tmp_path)
    symbol.write_text(symbol.read_text().replace(old, new))
    assert words in (message := refusal(symbol))
    assert "net-symbol.json" in message
