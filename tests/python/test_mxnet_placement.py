"""Which nodes are integer, against what MXNet's own pass decides."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from nets import Job, net, normal
from test_int8_options import PASSES, needs_golden

import bitwright

# The differences that docs/mxnet-options.md lists, as the nodes that are integer on one side only.
DIFFERENCES = {
    ("inception", "full"): {"sigmoid0"},
    ("inception", "smart"): {"sigmoid0", "relu2"},
    ("residual", "full"): {"softmax0"},
    ("residual", "smart"): {"relu3"},
    ("two_inputs", "full"): set(),
    ("two_inputs", "smart"): {"relu0", "mul0", "add0"},
}
FOLDED = {"bn0": "conv0"}


def precisions(folder: Path, model: Path, data: object, **options: object) -> dict[str, str]:
    bitwright.quantize(model, data, report=folder / "report.json", quiet=True, **options)
    return {node["name"]: node["precision"] for node in json.loads((folder / "report.json").read_text())["nodes"]}


@needs_golden
@pytest.mark.parametrize("index", range(4))
@pytest.mark.parametrize("graph", ["inception", "residual", "two_inputs"])
def test_placement_is_mxnets(tmp_path: Path, graph: str, index: int) -> None:
    golden = json.loads((PASSES / f"{graph}.expected.json").read_text())
    case, model = golden["int8"][index], PASSES / f"{graph}-symbol.json"
    data = {name: normal(32, *shape[1:]) for name, shape in golden["input_shapes"].items()}
    if "ids" in data:
        data["ids"] = np.floor(np.abs(data["ids"]) * 2)
    options = {"placement": case["mode"], "exclude": case["excluded"]}
    found = precisions(tmp_path, model, data, **options)
    integer = {name for name in case["quantized"] + case["float"] if found[FOLDED.get(name, name)] != "float"}
    assert integer ^ set(case["quantized"]) == DIFFERENCES[graph, case["mode"]]

    # The tensors that MXNet calibrates are enough: nothing is left to run time.
    (tmp_path / "table.json").write_text(json.dumps(dict.fromkeys(case["calibrated_tensors"], (-6, 6))))
    applied = precisions(tmp_path, model, None, range_table=tmp_path / "table.json", **options)
    assert {applied[FOLDED.get(name, name)] for name in integer} == {"int8"}


@needs_golden
def test_exclusion_by_mxnets_op_type(tmp_path: Path) -> None:
    data = normal(32, 3, 8, 8)
    found = precisions(tmp_path, PASSES / "residual-symbol.json", data, placement="full", exclude_op=["Pooling"])
    assert {name for name, precision in found.items() if precision == "float"} == {"pool_in", "pool0"}


@needs_golden
def test_a_checkpoints_lstm_is_dynamic(tmp_path: Path) -> None:
    data = dict(np.load(PASSES.parent / "gluon_lstm.npz"))
    samples = [{name[3:]: array for name, array in data.items() if name.startswith("in_")}]
    bitwright.quantize(PASSES.parent / "gluon_lstm-symbol.json", samples, quiet=True).save(tmp_path / "out.onnx")
    ops = {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}
    assert "DynamicQuantizeLSTM" in ops
    assert "LSTM" not in ops


@pytest.mark.parametrize(
    ("options", "floats"),
    [
        ("", {"before", "lone", "after"}),
        ("--placement full", set()),
        ("--exclude one", {"before", "lone", "one", "between", "after"}),
        ("--placement full --exclude-op MaxPool", {"before", "between", "after"}),
    ],
)
def test_a_cheap_op_needs_a_layer_on_both_sides(tmp_path: Path, options: str, floats: set[str]) -> None:
    text = """(float[N,4,8,8] x) => (float[N,4,1,1] y) {
        [before] a = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) [lone] b = Relu(a) [one] c = Conv(b, w1)
        [between] d = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c) [two] e = Conv(d, w2)
        [after] y = MaxPool<kernel_shape=[2,2]>(e) }"""
    job = Job(tmp_path, net(text, w1=(4, 4, 1, 1), w2=(4, 4, 1, 1))).quantize(*options.split())
    assert {name for name, node in job.nodes.items() if node["precision"] == "float"} == floats
    assert job.snr() > 25


@pytest.mark.parametrize(("last", "precision"), [("Conv(v200, w)", "int8"), ("Tanh(v200)", "float")])
def test_placement_does_not_walk_every_path(tmp_path: Path, last: str, precision: str) -> None:
    fork = "a{0} = MaxPool<kernel_shape=[1,1]>(v{0}) [sum{0}] v{1} = Add(v{0}, a{0}) "
    forks = "".join(fork.format(i, i + 1) for i in range(200))
    model = net(f"(float[1,8,2,2] x) => (float[1,8,2,2] y) {{ v0 = Conv(x, w) {forks} y = {last} }}", w=(8, 8, 1, 1))
    (tmp_path / "table.csv").write_text("x,-1,1\ny,-1,1\n" + "".join(f"v{i},-1,1\n" for i in range(201)))
    job = Job(tmp_path, model).quantize("--range-table", tmp_path / "table.csv", data=False)
    assert {job.nodes[f"sum{i}"]["precision"] for i in range(200)} == {precision}
