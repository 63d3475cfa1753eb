"""One-node TFLite models for each rule of the conversion to ONNX."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
from tflite_models import SAME, VALID, Activation

random = np.random.default_rng(0)


@dataclass
class Fed:
    """An operand that is an input of the model. The sizes along its `open` axes are not fixed."""

    array: np.ndarray
    open: tuple = ()


@dataclass
class Case:
    op: str
    operands: list
    options: dict = field(default_factory=dict)
    types: list | None = None  # of the outputs; one like the first input unless given


def weights(*shape):
    return random.normal(0, 0.5, shape).astype("f")


def x(*shape, open=()):
    return Fed(weights(*shape) * 6, open)


def positive(*shape):
    return Fed(random.uniform(0.5, 3, shape).astype("f"))


def ints(values):
    return Fed(np.array(values, "int32"))


def bools(*shape):
    return Fed(random.random(shape) < 0.5)


def case(op, *operands, types=None, **options):
    return Case(op, list(operands), options, types)


def layers():
    for padding, stride, dilation, open in product([SAME, VALID], [1, 2, 4], [1, 2], [(0,), (0, 1, 2)]):
        window = {"padding": padding, "stride_h": stride, "stride_w": min(stride, 3)}
        dilated = {**window, "dilation_h_factor": dilation, "dilation_w_factor": 1}
        yield case("CONV_2D", x(2, 8, 9, 4, open=open), weights(6, 3, 2, 4), weights(6), **dilated)
        yield case("DEPTHWISE_CONV_2D", x(2, 8, 9, 3, open=open), weights(1, 3, 2, 6), weights(6), **dilated)
        if dilation == 1:
            for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]:
                yield case(op, x(2, 7, 9, 3, open=open), filter_height=4, filter_width=3, **window)
            shape = [2, 10, 11, 5]
            rows, columns = (10, 11) if padding == SAME else (8, 10)
            image = x(2, -(-rows // stride), -(-columns // min(stride, 3)), 4, open=open)
            yield case("TRANSPOSE_CONV", shape, weights(5, 3, 2, 4), image, weights(5), **window)
    unit = {"stride_h": 1, "stride_w": 1}
    for activation in [Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1]:
        fused = {"fused_activation_function": activation}
        yield case("CONV_2D", x(1, 5, 5, 4), weights(6, 3, 3, 2), weights(6), **unit, **fused)
        yield case("FULLY_CONNECTED", x(3, 4), weights(5, 4), weights(5), **fused)
        yield case("SUB", x(3, 4), x(4), **fused)
    yield case("CONV_2D", x(1, 5, 5, 4), x(6, 3, 3, 4), x(6), **unit)
    yield case(
        "TRANSPOSE_CONV",
        ints([1, 8, 8, 3]),
        weights(3, 3, 3, 2),
        x(1, 4, 4, 2),
        stride_h=2,
        stride_w=2,
        types=["float32"],
    )
    for keep, bias in product([False, True], [weights(5), None]):
        yield case("FULLY_CONNECTED", x(2, 3, 4, open=(0,)), weights(5, 4), bias, keep_num_dims=keep)
    yield case("FULLY_CONNECTED", x(2, 3, 4), weights(5, 12), None)
    yield case("FULLY_CONNECTED", x(2, 8), x(5, 4), None)
    for left, right in product([False, True], repeat=2):
        yield case("BATCH_MATMUL", x(2, 3, 4, 4), weights(3, 4, 4), adj_x=left, adj_y=right)


def arithmetic():
    for op in ["ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LOGISTIC", "NEG"]:
        yield case(op, x(3, 8))
    for op in ["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "SIGN", "SIN", "SQUARE", "TANH"]:
        yield case(op, x(3, 8))
    for op in ["LOG", "RSQRT", "SQRT"]:
        yield case(op, positive(3, 8))
    for op in ["ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "MUL", "SQUARED_DIFFERENCE", "SUB"]:
        yield case(op, x(3, 8), x(8))
        yield case(op, ints([7, -7, 7, -7, 6]), [2, 2, -2, -2, 3])
    for op in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield case(op, ints([1, 2, 3]), 2, types=["bool"])
    yield case("ROUND", Fed(np.array([0.5, 1.5, -2.5, 0.7], "f")))
    yield case("GELU", x(3, 8), approximate=True)
    yield case("LEAKY_RELU", x(3, 8), alpha=0.3)
    yield case("PRELU", x(1, 3, 3, 4), weights(1, 1, 4))
    yield case("POW", positive(3, 8), x(8))
    yield case("ATAN2", x(4, 8), x(4, 8))
    yield case("ADD_N", x(5), x(5), x(5))
    yield case("BITWISE_XOR", ints([1, -2, 7]), [3, 3, 3])
    yield case("LOGICAL_AND", bools(4, 4), bools(4))
    yield case("LOGICAL_OR", bools(4, 4), bools(4))
    yield case("LOGICAL_NOT", bools(4, 4))
    yield case("SELECT", Fed(np.array([True, False, True])), x(3, 3), x(3, 3), types=["float32"])
    yield case("SELECT_V2", Fed(np.array([True, False, True])), x(3, 3), x(1), types=["float32"])
    yield case("SELECT_V2", bools(9), bools(9), bools(9))
    yield case("FAKE_QUANT", x(64), min=-1.3, max=4.0, num_bits=6)
    for to in ["int32", "int64", "bool", "float32"]:
        yield case("CAST", x(8), types=[to])


def moves():
    yield case("RESHAPE", x(2, 3, 4, open=(0,)), [-1, 12])
    yield case("RESHAPE", x(2, 3, 4), ints([4, -1]))
    yield case("RESHAPE", x(2, 3, 4), new_shape=[6, 4])
    yield case("RESHAPE", x(1, 1), np.zeros(0, "int32"))
    yield case("SQUEEZE", x(1, 3, 1), squeeze_dims=[-1])
    yield case("SQUEEZE", x(1, 3, 1))
    yield case("EXPAND_DIMS", x(2, 3), -2)
    yield case("TRANSPOSE", x(2, 3, 4), [-1, 0, 1])
    yield case("CONCATENATION", x(2, 3), x(2, 1), axis=-1)
    yield case("PACK", x(2, 3), x(2, 3), values_count=2, axis=-2)
    yield case("PACK", ints(3), 4, values_count=2)
    yield case("PAD", x(2, 3), [[1, 0], [2, 3]])
    yield case("PAD", x(2, 3), ints([[1, 0], [2, 3]]))
    yield case("PADV2", x(2, 3), [[1, 0], [2, 3]], [1.5])
    for mode in [0, 1]:
        yield case("MIRROR_PAD", x(3, 4), [[1, 2], [3, 0]], mode=mode)
    yield case("SHAPE", x(2, 3, open=(0,)), types=["int32"], out_type=2)
    yield case("RANK", x(2, 3), types=["int32"])
    yield case("TILE", x(2, 3), [2, 3])
    yield case("FILL", ints([2, 3]), 1.5, types=["float32"])
    yield case("ZEROS_LIKE", x(2, 3))
    yield case("RANGE", 9, ints(1), -3)
    yield case("BROADCAST_TO", x(3, 1), [2, 3, 4])
    yield case("BROADCAST_ARGS", ints([3, 1]), [2, 1, 4])
    for axis in [-1, 0, 1]:
        yield case("ONE_HOT", ints([[0, -1], [2, 5]]), 3, 2.0, -1.0, axis=axis, types=["float32"])


def slices():
    yield case("SLICE", x(4, 5), [1, 2], [2, -1])
    yield case("SLICE", x(4, 5), ints([1, 2]), [2, -1])
    for masks in [
        {},
        {"begin_mask": 5, "end_mask": 2},
        {"end_mask": 4, "shrink_axis_mask": 3},
        {"new_axis_mask": 2},
        {"ellipsis_mask": 2},
        {"ellipsis_mask": 1, "new_axis_mask": 2},
        {"shrink_axis_mask": 1, "new_axis_mask": 2},
    ]:
        yield case("STRIDED_SLICE", x(4, 5, 6, 5), [1, -3, 4], [3, 5, 0], [1, 2, -1], **masks)
        yield case("STRIDED_SLICE", x(4, 5, 6, 5), ints([1, -3, 4]), ints([3, 5, 0]), [1, 2, -1], **masks)
    yield case("STRIDED_SLICE", ints([5, 6, 7]), [-1], [0], [1], shrink_axis_mask=1)
    yield case("STRIDED_SLICE", x(8), [2], [3], [1], offset=True)
    yield case("REVERSE_V2", x(2, 3, 4), [1, 2])
    yield case("SPLIT", -1, x(2, 6), num_splits=3, types=["float32"] * 3)
    for open in [(), (1,)]:
        yield case("SPLIT_V", x(2, 7, open=open), [1, -1, 2], -1, num_splits=3, types=["float32"] * 3)
    yield case("UNPACK", x(2, 3, 4), num=3, axis=-2, types=["float32"] * 3)
    for axis, batch in [(0, 0), (-1, 0), (1, 1), (2, 1)]:
        yield case("GATHER", x(2, 3, 4, 5), ints([[[1, 0, 1]], [[0, 0, 1]]]), axis=axis, batch_dims=batch)
    yield case("GATHER_ND", x(2, 3, 4), ints([[1, 2], [0, 1]]))
    yield case("EMBEDDING_LOOKUP", ints([3, 0]), weights(4, 5), types=["float32"])
    for start in [[1, 2], [-1, 9]]:
        yield case("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 2), ints(start))


def spatial():
    for op, flags in product(
        ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    ):
        for size in [[12, 12], [9, 7], [3, 1]]:
            yield case(op, x(2, 4, 6, 3, open=(0,)), size, **flags)
        yield case(op, x(2, 4, 6, 3, open=(1, 2)), ints([8, 12]), **flags)
    yield case("SPACE_TO_DEPTH", x(1, 4, 6, 3), block_size=2)
    yield case("DEPTH_TO_SPACE", x(1, 2, 3, 8), block_size=2)
    for open in [(), (0, 1)]:
        yield case("SPACE_TO_BATCH_ND", x(2, 5, 4, 3, open=open), [2, 3], [[1, 0], [0, 2]])
        yield case("SPACE_TO_BATCH_ND", x(2, 5, 3, open=open), [2], [[0, 1]])
        yield case("BATCH_TO_SPACE_ND", x(12, 3, 2, 3, open=open), [2, 3], [[1, 0], [0, 2]])
        yield case("BATCH_TO_SPACE_ND", x(4, 3, 3, open=open), [2], [[0, 1]])


def reductions():
    for op in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
        yield case(op, x(2, 3, 4), [-1, 2, 0])
        yield case(op, x(2, 3, 4), ints(1), keep_dims=True)
    yield case("SUM", x(2, 3), np.zeros(0, "int32"))
    yield case("REDUCE_PROD", ints([2, 3, 4]), [0])
    yield case("REDUCE_ANY", bools(8, 2), [1])
    yield case("REDUCE_ALL", bools(8, 2), [1])
    yield case("ARG_MAX", x(3, 4), -1, types=["int32"], output_type=2)
    yield case("ARG_MIN", x(3, 4), [0], types=["int64"], output_type=4)
    yield case("TOPK_V2", x(3, 6), 2, types=["float32", "int32"])
    for exclusive, reverse in product([False, True], repeat=2):
        yield case("CUMSUM", x(3, 4), -1, exclusive=exclusive, reverse=reverse)
    for beta in [1.0, 0.4]:
        yield case("SOFTMAX", x(2, 3, 4), beta=beta)
    yield case("LOG_SOFTMAX", x(2, 3, 4))
    yield case("L2_NORMALIZATION", Fed(np.array([[3, 4], [0, 0]], "f")))
    yield case("LOCAL_RESPONSE_NORMALIZATION", x(1, 2, 2, 8), radius=2, bias=1.5, alpha=0.1, beta=0.6)


CASES = [*layers(), *arithmetic(), *moves(), *slices(), *spatial(), *reductions()]
