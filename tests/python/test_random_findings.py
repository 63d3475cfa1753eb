"""The faults that random graphs and ONNX's backend cases found, each in its smallest form."""

import numpy as np
import onnx
import pytest
from circle_files import save_circle
from nets import Job, net, normal, outputs, snr
from random_runtimes import on_litert, on_onert
from tflite_models import Net

import bitwright


@pytest.mark.parametrize(("dilation", "precision"), [(1, "int8"), (2, "float")])
def test_an_average_pool_that_names_its_dilations_loads(tmp_path, dilation, precision):
    model = net(
        f"""(float[1,8,8,8] x) => (float[1,8,?,?] y) {{
            a = Conv(x, w1)
            [pool] b = AveragePool<kernel_shape=[2,2], dilations=[{dilation},{dilation}]>(a)
            y = Conv(b, w2)
        }}""",
        opset=19,
        w1=(8, 8, 1, 1),
        w2=(8, 8, 1, 1),
    )
    job = Job(tmp_path, model).quantize()
    assert job.nodes["pool"]["precision"] == precision
    assert job.snr() > 25


def test_a_range_up_to_a_list_of_one_loads_once_its_rank_is_known(tmp_path):
    model = net(
        """(float[1,8] x) => (float[1,8] y) {
            sizes = Shape(x)
            axes = Cast<to=7>(first)
            count = Slice(sizes, one, two, axes)
            steps = Range(start, count, step)
            offsets = Cast<to=1>(steps)
            a = Add(x, offsets)
            y = MatMul(a, w)
        }""",
        **{"first": np.int32([0]), "one": [1], "two": [2], "start": 0, "step": 1, "w": (8, 8)},
    )
    onnx.save(model, source := tmp_path / "net.onnx")
    bitwright.quantize(source).save(result := tmp_path / "out.onnx")
    samples, weights = normal(4, 8), onnx.numpy_helper.to_array(model.graph.initializer[-1])
    assert snr((samples + np.arange(8)) @ weights, outputs(result, samples)) > 25


def test_a_scan_that_declares_no_shapes_is_checked_in_fp16():
    model = net(
        """(float[4,8,8] x) => (float[8,8] y) {
            y = Scan<num_scan_inputs=1, body=step (float[] state, float[] row) => (float[] next) {
                a = MatMul(state, w)
                b = Unsqueeze(a, axes)
                c = Squeeze(b, axes)
                next = Add(c, row)
            }>(first, x)
        }""",
        first=(8, 8),
        w=(8, 8),
        axes=[0],
    )
    report = bitwright.quantize(model, normal(4, 4, 8, 8), precision="fp16").report
    assert "fp16" in [node.precision for node in report.nodes]
    assert report.outputs[0].snr_db > 40


def test_run_widens_four_bit_outputs_also_when_their_number_is_odd():
    model = net("(float[1,3] x) => (int4[1,3] y) { y = Cast<to=22>(x) }", opset=21)
    samples = np.float32([[-8, 0, 7], [1, 2, -3]])
    np.testing.assert_array_equal(bitwright.run(model, samples)["y"], samples.astype("int8"), strict=True)


def test_run_names_an_output_that_is_no_array(tmp_path):
    model = net("(float[1,3] x) => (float[1,3] y, seq(float[1,3]) z) { y = Relu(x) z = SequenceConstruct(x) }")
    with pytest.raises(bitwright.Error, match=r"'z' is no array .* convert --outputs"):
        bitwright.run(model, normal(2, 3))
    bitwright.convert(model, tmp_path / "cut.onnx", outputs="y")
    assert list(bitwright.run(tmp_path / "cut.onnx", normal(2, 3))) == ["y"]


def test_a_model_that_is_newer_than_the_runtime_gets_advice_and_no_source_lines():
    with pytest.raises(bitwright.Error, match="export the model with an older opset") as caught:
        bitwright.run(net("(float[1,3] x) => (float[1,3] y) { y = Relu(x) }", opset=99), normal(2, 3))
    assert "Opset 99" in str(caught.value)
    assert "::" not in str(caught.value)


def test_a_narrow_four_bit_layer_runs_without_xnnpack(tmp_path):
    model = Net()
    y = model.input([1, 64], name="x")
    for width, height in [(64, 64), (64, 2), (2, 64)]:
        y = model.op(
            "FULLY_CONNECTED", [y, model.weights(height, width), None], [1, height], name=f"from{width}to{height}"
        )
    source, samples = model.save(tmp_path / "net.tflite", [y]), {"x": normal(8, 64)}
    result = bitwright.quantize(source, precision="w4")
    result.save(tmp_path / "out.tflite")
    assert [node.precision for node in result.report.nodes] == ["w4", "w4", "w8"]
    assert snr(*[on_litert(path, samples)["from2to64"] for path in (source, tmp_path / "out.tflite")]) > 10


def test_a_dynamic_grouped_convolution_with_one_scale_runs_without_xnnpack(tmp_path):
    model, samples = Net(), {"x": normal(2, 6, 6, 32)}
    operands = [model.input([1, 6, 6, 32], name="x"), model.weights(4, 3, 3, 16), model.weights(4)]
    y = model.op("CONV_2D", operands, [1, 6, 6, 4], name="y", stride_h=1, stride_w=1)
    source, result = model.save(tmp_path / "net.tflite", [y]), tmp_path / "out.tflite"
    bitwright.quantize(source, precision="dynamic", granularity="tensor").save(result)
    assert result.stat().st_size < source.stat().st_size / 2 + 500
    assert snr(on_litert(source, samples)["y"], on_litert(result, samples)["y"]) > 30


def test_onert_returns_an_output_that_a_float_node_also_reads(tmp_path):
    pytest.importorskip("onert")
    model, samples = Net(), {"x": normal(16, 16)}
    a = model.op("FULLY_CONNECTED", [model.input([1, 16], name="x"), model.weights(8, 16), None], [1, 8], name="a")
    ends = [a, model.op("ADD", [model.op("MUL", [a, [2.0]], [1, 8]), [1.0]], [1, 8], name="b")]
    expected = on_litert(model.save(tmp_path / "net.tflite", ends), samples)
    source = save_circle(model, tmp_path / "net.circle", ends)
    bitwright.quantize(source, samples, precision="uint8").save(result := tmp_path / "out.circle")
    actual = on_onert(result, samples, list(expected))
    assert min(snr(expected[name], actual[name]) for name in expected) > 20
