"""Layers inside If, Loop, Scan and WHILE."""

import numpy as np
import onnx
import pytest
from nets import net, normal
from tflite_models import Net

import bitwright

SIZE = 128
X = normal(512, SIZE)


def branches():
    def branch(name):
        return f"""{name} () => (float[N,{SIZE}] {name}_y) {{
            {name}_a = Tanh(x)
            [{name}_first] {name}_b = MatMul({name}_a, w)
            {name}_c = Relu({name}_b)
            [{name}_second] {name}_y = MatMul({name}_c, w)
        }}"""

    return net(
        f"""(float[N,{SIZE}] x, bool flag) => (float[N,{SIZE}] y) {{
            [gate] y = If<then_branch={branch("yes")}, else_branch={branch("no")}>(flag)
        }}""",
        w=(SIZE, SIZE),
    )


def loop():
    return net(
        f"""(float[N,{SIZE}] x) => (float[N,{SIZE}] y) {{
            [outer] start = MatMul(x, w)
            y = Loop<body=step (int64 i, bool go, float[N,{SIZE}] h) => (bool on, float[N,{SIZE}] next) {{
                on = Identity(go)
                [inner] a = MatMul(h, w)
                next = Tanh(a)
            }}>(three, , start)
        }}""",
        w=(SIZE, SIZE),
        three=np.int64(3),
    )


def scan():
    return net(
        f"""(float[4,1,{SIZE}] x) => (float[1,{SIZE}] y) {{
            y = Scan<num_scan_inputs=1, body=step (float[1,{SIZE}] h, float[1,{SIZE}] row) => (float[1,{SIZE}] next) {{
                a = Add(h, row)
                [inner] b = MatMul(a, w)
                next = Tanh(b)
            }}>(start, x)
        }}""",
        w=(SIZE, SIZE),
        start=np.zeros((1, SIZE), "f"),
    )


@pytest.mark.parametrize("precision", ["int8", "w8a8", "int16", "w8"])
@pytest.mark.parametrize(
    ("model", "data", "layers"),
    [
        (branches, {"x": X, "flag": np.arange(512) % 2 == 0}, ["yes_first", "yes_second", "no_first", "no_second"]),
        (loop, X, ["outer", "inner"]),
        (scan, normal(512, 4, 1, SIZE), ["inner"]),
    ],
    ids=["If", "Loop", "Scan"],
)
def test_layers_are_quantized_and_their_weight_is_stored_once(model, data, layers, precision, tmp_path):
    result = bitwright.quantize(model(), data, precision=precision)
    result.save(tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    precisions = {node.name: node.precision for node in result.report.nodes}
    assert "float" not in [precisions[name] for name in layers]
    assert result.report.size_after < 2 * SIZE * SIZE
    assert result.report.outputs[0].snr_db > 25


def test_one_warning_names_a_branch_that_no_sample_reached():
    report = bitwright.quantize(branches(), {"x": X, "flag": np.ones(512, bool)}, precision="w8a8").report
    [warning] = [line for line in report.warnings if "reached" in line]
    assert "the else_branch of If 'gate'" in warning
    precisions = {node.name: node.precision for node in report.nodes}
    assert (precisions["yes_first"], precisions["no_first"], precisions["no_second"]) == ("int8", "dynamic", "dynamic")


@pytest.mark.parametrize("from_stats", [False, True])
@pytest.mark.parametrize(("flags", "count"), [([True, True], 1), ([True, False], 0)])
def test_half_precision_names_a_branch_that_no_sample_reached(flags, count, from_stats, tmp_path):
    data = {"x": X[:64], "flag": np.tile(flags, 32)}
    if from_stats:
        bitwright.calibrate(branches(), data, tmp_path / "stats")
    source = {"stats": tmp_path / "stats"} if from_stats else {"data": data}
    warnings = bitwright.quantize(branches(), precision="fp16", **source).report.warnings
    assert ["the else_branch of If 'gate'" in line for line in warnings if "reached" in line] == [True] * count


def test_tflite_while(tmp_path):
    main = Net()
    condition, body = main.subgraph(), main.subgraph()
    count, _ = condition.input([], "int32"), condition.input([1, SIZE])
    go = condition.tensor([], "bool")
    condition.node("LESS", [count, 3], [go])
    condition.graph.outputs = [go]
    count, state = body.input([], "int32"), body.input([1, SIZE])
    later = body.tensor([], "int32")
    body.node("ADD", [count, 1], [later])
    body.graph.outputs = [later, body.op("FULLY_CONNECTED", [state, normal(SIZE, SIZE) / 11, None], [1, SIZE])]
    ends = [main.tensor([], "int32"), main.tensor([1, SIZE])]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    main.node("WHILE", [0, main.input([1, SIZE])], ends, **options)

    report = bitwright.quantize(main.save(tmp_path / "net.tflite", ends[1:]), X).report
    assert [node.precision for node in report.nodes if node.op == "FULLY_CONNECTED"] in (["int8"], ["dynamic"])
    assert report.size_after < 2 * SIZE * SIZE
    assert report.outputs[0].snr_db > 25
