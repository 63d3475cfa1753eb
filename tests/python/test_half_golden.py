"""The casts of MXNet's own float16 conversion, which BITWRIGHT_DATA holds for three graphs."""

import json
import os
from pathlib import Path

import onnx
import pytest
from nets import command

DATA = os.environ.get("BITWRIGHT_DATA")
PASSES = Path(DATA or "", "golden/mxnet/passes")

pytestmark = pytest.mark.skipif(not DATA, reason="BITWRIGHT_DATA is not set")


def casts_of(graph):
    """Each Cast to a float type, as its source, its type and its readers, under MXNet's names."""
    producers = {output: node for node in graph.node for output in node.output}

    def source(name):
        node = producers.get(name)
        if node is None:
            return name
        # A dense layer's own Flatten, as in "fc1/Flatten", comes before the Cast.
        return source(node.input[0]) if "/" in node.name else node.name

    found = set()
    for cast in graph.node:
        if cast.op_type != "Cast" or cast.name:
            continue
        readers = [node.name.split("/")[0] for node in graph.node if cast.output[0] in node.input]
        readers += [f"<output {i}>" for i, output in enumerate(graph.output) if output.name == cast.output[0]]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(cast.attribute[0].i).name
        found.add((source(cast.input[0]), dtype, frozenset(readers)))
    return found


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("name", ["inception", "residual", "two_inputs"])
def test_casts_stand_where_mxnet_puts_them(tmp_path, name, index):
    case = json.loads((PASSES / f"{name}.expected.json").read_text())["amp"][index]
    expected = {(own["inputs"][0], own["dtype"], frozenset(own["consumers"])) for own in case["casts"]}
    if "defect" in case:
        # Without the defect, add0 reads both its inputs in float16, as do the nodes after it.
        expected -= {
            ("relu0", "float32", frozenset({"conv1", "add0"})),
            ("conv2", "float32", frozenset({"add0"})),
            ("flat0", "float16", frozenset({"fc0"})),
        }
        expected.add(("relu0", "float32", frozenset({"conv1"})))
    options = ["--precision", "fp16", "--convert-at-run-time", *(f"--exclude={node}" for node in case["excluded"])]
    command("quantize", PASSES / f"{name}-symbol.json", "-o", tmp_path / "out.onnx", *options)
    assert casts_of(onnx.load(tmp_path / "out.onnx").graph) == expected
