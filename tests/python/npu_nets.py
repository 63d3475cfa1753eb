"""TFLite models for the targets with limits, and what the tests of those targets share."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from nets import normal
from tflite_models import SAME, VALID, Activation, Net

import bitwright

DATA = Path(os.environ.get("BITWRIGHT_DATA", ""))
needs_data = pytest.mark.skipif(not (DATA / "models").is_dir(), reason="BITWRIGHT_DATA is not set")


def strides(h, w=None):
    return {"stride_h": h, "stride_w": w or h}


def one_op(op, shape, operands, result, dtype="float32", **options):
    """A function that saves the model and gives samples for it. A tuple among `operands` stands for weights."""

    def build(path):
        net = Net()
        x = net.input(shape, name="x")
        inputs = [
            x if isinstance(own, str) else net.weights(*own) if isinstance(own, tuple) else own for own in operands
        ]
        return net.save(path, [net.op(op, inputs, result, dtype, name="it", **options)]), normal(8, *shape)

    return build


def classifier(path):
    """As Keras exports one: the batch is open, and the head's reshape computes its shape."""
    net = Net()
    x = net.input([None, 16, 16, 3], name="x")
    relu6 = {"fused_activation_function": Activation.RELU6}
    a = net.op("CONV_2D", [x, net.weights(8, 3, 3, 3), net.weights(8)], [None, 8, 8, 8], **strides(2), **relu6)
    depthwise = [a, net.weights(1, 3, 3, 8), net.weights(8)]
    b = net.op("DEPTHWISE_CONV_2D", depthwise, [None, 8, 8, 8], padding=SAME, depth_multiplier=1, **strides(1))
    window = {"filter_height": 8, "filter_width": 8, "padding": VALID, **strides(1)}
    pooled = net.op("AVERAGE_POOL_2D", [net.op("ADD", [a, b], [None, 8, 8, 8])], [None, 1, 1, 8], **window)
    sizes = net.op("SHAPE", [pooled], [4], "int32", out_type=2)
    batch = net.op("STRIDED_SLICE", [sizes, [0], [1], [1]], [], "int32", shrink_axis_mask=1)
    shape = net.op("PACK", [batch, np.int32(8)], [2], "int32", values_count=2)
    rows = net.op("RESHAPE", [pooled, shape], [None, 8])
    logits = net.op("FULLY_CONNECTED", [rows, net.weights(5, 8), net.weights(5)], [None, 5])
    return net.save(path, [net.op("SOFTMAX", [logits], [None, 5], name="y", beta=1.0)]), normal(32, 16, 16, 3)


def quantized(model, samples, target, **options):
    out = model.with_stem(f"out-{Path(target).stem}")
    bitwright.quantize(model, samples, target=target, **{"effort": "fast", **options}).save(out)
    return out


def for_any_cpu(model, samples):
    """Integer throughout, but held to no limits."""
    target = model.with_name("any.json")
    target.write_text('{"extends": "litert", "integer_only": true, "io_types": ["int8"]}')
    return quantized(model, samples, target)


def assert_refused(model, samples, target, rule):
    """By quantize, and by verify in a file that was made for another target, which is returned."""
    with pytest.raises(bitwright.Error, match=rule):
        quantized(model, samples, target)
    other = for_any_cpu(model, samples)
    assert re.search(rule, "\n".join(bitwright.verify(other, target).violations))
    return other
