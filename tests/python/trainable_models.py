"""The same small network in each format, fixed at a batch of one, and the runtimes that judge files made from it."""

import numpy as np
import onnx
from circle_files import save_circle
from nets import net, normal, session
from tflite_models import SAME, VALID, Activation, Net, run_litert


def norm(name, channels):
    random = np.random.default_rng(channels)
    return {
        f"{name}.{part}": random.uniform(0.5, 1.5, channels).astype("f") for part in ("gain", "bias", "mean", "var")
    }


def onnx_net():
    """Takes [1,4,8,8]."""
    statistics = norm("bn", 16)
    statistics["bn.gain"][::3] *= -1
    return net(
        """(float[1,4,8,8] x) => (float[1,10] y) {
            [stem] a = Conv<pads=[1,1,1,1]>(x, w1)
            b = BatchNormalization<momentum=0.75>(a, "bn.gain", "bn.bias", "bn.mean", "bn.var")
            c = Clip(b, zero, six)
            [grouped] d = Conv<pads=[1,1,1,1], group=4>(c, w2, b2)
            e = Add(c, d)
            f = Relu(e)
            g = MaxPool<kernel_shape=[2,2], strides=[2,2]>(f)
            [depthwise] h = Conv<pads=[1,1,1,1], group=16>(g, w3, b3)
            i = Concat<axis=1>(g, h)
            j = GlobalAveragePool(i)
            k = Reshape(j, row)
            features = Dropout(k, rate)
            [head] y = Gemm<transB=1>(features, w4, b4)
        }""",
        w1=(16, 4, 3, 3),
        w2=(16, 4, 3, 3),
        b2=(16,),
        w3=(16, 1, 3, 3),
        b3=(16,),
        w4=(10, 32),
        b4=(10,),
        zero=0.0,
        six=6.0,
        rate=0.25,
        row=[1, 32],
        **statistics,
    )


def lite_net():
    """Takes [1,8,8,4]. Returns the network and its outputs."""
    own = Net()
    window = {"stride_w": 1, "stride_h": 1, "padding": SAME}
    large, small = [1, 8, 8, 16], [1, 4, 4, 16]

    def layer(op, x, name, weight, shape, **options):
        operands = [x, own.weights(*weight, name=f"w{name}"), own.weights(shape[-1], name=f"b{name}")]
        return own.op(op, operands, shape, **options)

    x = own.input([1, 8, 8, 4], name="x")
    a = layer("CONV_2D", x, 1, (16, 3, 3, 4), large, fused_activation_function=Activation.RELU6, **window)
    b = layer("DEPTHWISE_CONV_2D", a, 2, (1, 3, 3, 16), large, depth_multiplier=1, **window)
    c = own.op("RELU", [own.op("ADD", [a, b], large)], large)
    d = own.op("MAX_POOL_2D", [c], small, stride_w=2, stride_h=2, filter_width=2, filter_height=2, padding=VALID)
    e = own.op("CONCATENATION", [d, layer("CONV_2D", d, 3, (16, 1, 1, 16), small, **window)], [1, 4, 4, 32], axis=3)
    f = own.op(
        "RESHAPE", [own.op("MEAN", [e, [1, 2]], [1, 1, 1, 32], keep_dims=True), [1, 32]], [1, 32], name="features"
    )
    return own, [layer("FULLY_CONNECTED", f, 4, (10, 32), [1, 10])]


def saved(folder, suffix):
    """The file, and 32 samples."""
    path = folder / f"net{suffix}"
    if suffix == ".onnx":
        onnx.save(onnx_net(), path)
        return path, normal(32, 4, 8, 8)
    own, outputs = lite_net()
    return own.save(path, outputs) if suffix == ".tflite" else save_circle(own, path, outputs), normal(32, 8, 8, 4)


def on_runtime(path, samples):
    """The first output, sample by sample. LiteRT runs a Circle file of these ops once it has TFLite's header."""
    if path.suffix == ".onnx":
        loaded = session(path)
        return np.concatenate([loaded.run(None, {loaded.get_inputs()[0].name: x[None]})[0] for x in samples])
    if path.suffix == ".circle":
        path = as_tflite(path)
    return np.concatenate([run_litert(path, [x[None]], "AUTO")[0] for x in samples])


def as_tflite(path):
    content = path.read_bytes()
    assert content[4:8] == b"CIR0"
    own = Net()
    own.model = type(own.model).InitFromPackedBuf(content)
    own.model.version = 3
    return own.save(path.with_suffix(".circle.tflite"), [])
