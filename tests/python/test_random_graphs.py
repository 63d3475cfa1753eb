"""Properties that hold for any graph, on seeded random ones. BITWRIGHT_SEEDS=FIRST:END takes other seeds."""

import itertools
import json
import os
import random

import numpy as np
import onnx
import pytest
from circle_files import Circle, save_circle
from nets import all_nodes
from random_graphs import Sketch
from random_mxnet import save_mxnet
from random_onnx import onnx_model
from random_runtimes import (
    litert_modes,
    on_litert,
    on_onert,
    on_onnxruntime,
    onnx_returning_codes,
    onnxruntime_modes,
    simulated_codes,
    tflite_returning_codes,
)
from random_tflite import tflite_net

import bitwright

SEEDS = range(*map(int, os.environ.get("BITWRIGHT_SEEDS", "0:16").split(":")))
FORMATS = ["onnx", "mxnet", "tflite", "circle"]
COMMON = ["int8"] * 6 + ["uint8", "int16", "w4a8", "dynamic", "w8", "w4", "fp16-weights"]
ONNX_TARGETS = {
    "onnxruntime": [*COMMON, "fp16", "bf16"],
    "onnx": COMMON,
    "onnxruntime-arm": COMMON,
    "onnxruntime-avx2": ["int8"],
    "onnxruntime-web": ["int8", "w8", "fp16"],
    "tensorrt": ["int8", "int8", "w8", "fp16"],
    "openvino": ["int8", "int8", "w4"],
    "qnn": ["int8", "uint8", "int16"],
}
TARGETS = {
    "onnx": ONNX_TARGETS,
    "mxnet": ONNX_TARGETS,
    "tflite": {"litert": COMMON, "litert-micro": ["int8", "int16"], "ethos-u": ["int8", "int16"], "edgetpu": ["int8"]},
    "circle": {"circle": [*COMMON, "uint8", "uint8"]},
}
# Kernels that round their float input by a scale of their own, and branches, which hold more than one layer.
UNSIMULATED = {"DynamicQuantizeLinear", "MatMulNBits", "If", "Cast"}
# LiteRT interpolates these in 16 bits, with the precision of about 8.
INTERPOLATED = {"LOGISTIC", "RESIZE_BILINEAR", "RSQRT", "SOFTMAX", "TANH"}
ONERT_STEPS = {"add", "batch_norm", "concat", "conv", "dense", "mul", "pool", "reshape", "sigmoid", "sub"}


def drawn_options(format_name, seed, sketch):
    pick, targets = random.Random(f"options {format_name} {seed}").choice, TARGETS[format_name]
    target = pick([*targets, *[next(iter(targets))] * len(targets)])
    options = {"target": target, "precision": pick(targets[target]), "effort": pick(["fast", "default", "default"])}
    options |= {"placement": pick([None, "full"]), "granularity": pick([None] * 5 + ["tensor"])}
    options |= {"ranges": pick([None] * 5 + ["minmax", "percentile"])}
    if pick(range(6)) == 0 and target in ("onnxruntime", "onnx", "litert", "circle"):
        options["layer"] = {pick(["*1*", "*2*"]): pick(["float", "w8", "int8", "int16"])}
    if target in ("onnxruntime", "onnx") and options["precision"] in ("int8", "w4a8"):
        options |= pick([{}] * 4 + [{"float_type": "fp16"}, {"activation_type": "int8"}, {"activation_type": "auto"}])
    if pick(range(100)) == 0 and seed >= 100:  # It takes seconds.
        options["effort"] = "max"
    if target in ("qnn", "ethos-u", "edgetpu", "litert-micro") or pick(range(6)) == 0:
        options["input_shape"] = {x.name: x.shape for x in sketch.inputs}
    return {key: value for key, value in options.items() if value}


class Trial:
    """A random model as a file, its samples, and what it computes by a route that does not pass through bitwright."""

    def __init__(self, format_name, seed, folder):
        self.folder, self.format = folder, format_name
        self.suffix = ".onnx" if format_name == "mxnet" else f".{format_name}"
        self.sketch = Sketch(seed, "tflite" if format_name == "circle" else format_name)
        self.data = self.sketch.samples(24)
        self.samples = {name: array[:6] for name, array in self.data.items()}
        if self.suffix == ".onnx":
            onnx.save(onnx_model(self.sketch, seed), twin := folder / "net.onnx")
            self.model = twin if format_name == "onnx" else save_mxnet(self.sketch, folder)
            self.expected = list(on_onnxruntime(twin, self.samples).values())
        else:
            net, outputs = tflite_net(self.sketch, seed)
            twin = net.save(folder / "net.tflite", outputs)
            self.model = twin if format_name == "tflite" else save_circle(net, folder / "net.circle", outputs)
            self.expected = list(on_litert(twin, self.samples, "BUILTIN_REF").values())
        self.options = drawn_options(format_name, seed, self.sketch)
        print(f"BITWRIGHT_SEEDS={seed}:{seed + 1}, {format_name}, {self.options}")

    def quantize(self, name, **options):
        # Where a checkpoint leaves the rank open, only the samples say that there is a batch axis.
        data, judged = [{name: array[:, None] for name, array in own.items()} for own in (self.data, self.samples)]
        result = bitwright.quantize(self.model, data, eval_data=judged, **options)
        result.save(path := self.folder / f"{name}{self.suffix}")
        return path, result.report

    def converted(self, path, name, **options):
        bitwright.convert(path, self.folder / name, **options)
        return self.folder / name

    def assert_same(self, actual):
        for expected, own in zip(self.expected, actual.values(), strict=True):
            np.testing.assert_allclose(
                own.reshape(expected.shape), expected, atol=1e-4 * max(np.abs(expected).max(), 1)
            )

    def noise(self, actual):
        """Of each output, as a share of the float output's size."""
        pairs = zip(self.expected, actual.values(), strict=True)
        return np.array([np.linalg.norm(a - b.reshape(a.shape)) / max(np.linalg.norm(a), 1e-3) for a, b in pairs])

    def assert_as_good(self, actual, simulated, mode):
        """Roundings that the simulation lacks may add about as much noise as those that it has."""
        real, expected = self.noise(actual), self.noise(simulated)
        assert np.all(real <= 3 * expected + 0.05), f"{mode}: the noise is {real}, and in simulation {expected}"


@pytest.fixture(params=[(name, seed) for name in FORMATS for seed in SEEDS], ids=lambda own: "{}-{}".format(*own))
def trial(request, tmp_path):
    return Trial(*request.param, tmp_path)


def test_float_rewrites_keep_the_outputs(trial):
    options = {key: trial.options[key] for key in ["input_shape"] if key in trial.options}
    prepared, _ = trial.quantize("prepared", exclude="*", precision="int16", effort="fast", no_check=True, **options)
    if trial.suffix == ".onnx":
        trial.assert_same(on_onnxruntime(prepared, trial.samples))
    else:
        trial.assert_same(on_litert(trial.converted(prepared, "back.tflite"), trial.samples, "BUILTIN_REF"))
        trial.assert_same(on_onnxruntime(trial.converted(trial.model, "view.onnx"), trial.samples))


def quantized(trial):
    """Most graphs are past an NPU's limits. LiteRT's own target then takes them, with every op integer."""
    try:
        return trial.quantize("out", threads=1, keep_failed=True, **trial.options)
    except bitwright.Error as error:
        if "or choose --target litert" not in str(error):
            raise
    trial.options |= {"target": "litert", "placement": "full"}
    return quantized(trial)


def modes_for(trial, path, report):
    """The file that a runtime can load, and that runtime's modes."""
    precisions = {node.precision for node in report.nodes}
    if trial.suffix == ".onnx":
        if trial.format == "onnx" or "input_shape" in trial.options:  # The checker wants ranks.
            onnx.checker.check_model(path, full_check=True)
        on_onnxruntime(path, trial.samples, "ENABLE_ALL")
        exact = json.loads(bitwright.target_json(trial.options["target"])).get("exact_products", False)
        return path, onnxruntime_modes(exact, wide="int16" in precisions)
    if trial.format == "tflite":
        return path, litert_modes(blocks="w4" in precisions)
    if precisions & {"uint8", "int16"}:  # LiteRT has no kernels for Circle's weights of these.
        return path, {}
    return trial.converted(path, "out.tflite"), litert_modes(blocks=False)


def assert_within_a_step(trial, path, simulation, modes):
    is_onnx = path.suffix == ".onnx"
    copy, layers = (onnx_returning_codes if is_onnx else tflite_returning_codes)(path)
    for mode, run in modes.items() if layers else ():
        outputs = run(copy, trial.samples) if is_onnx else run(copy, trial.samples, codes=True)
        simulated = simulated_codes(simulation, trial.samples, {name: outputs[name] for name in layers})
        assert simulated.keys() == layers.keys()
        for name, ops in layers.items():
            steps = np.abs(simulated[name].astype("q") - outputs[name]).max()
            is_hybrid = "QUANTIZE" in ops and ops & {
                "CONV_2D",
                "DEPTHWISE_CONV_2D",
                "FULLY_CONNECTED",
                "TRANSPOSE_CONV",
            }
            most = 256 if outputs[name].dtype == np.int16 and ops & INTERPOLATED else 1
            assert steps <= most or ops & UNSIMULATED or is_hybrid, f"{mode}: '{name}', after {ops}, by {steps} steps"


def test_the_result_is_valid_repeatable_and_runs_as_simulated(trial):
    path, report = quantized(trial)
    assert not bitwright.verify(path, trial.options["target"]).violations
    assert all("collapsed to" in line for line in report.failures)
    again, _ = trial.quantize("again", threads=3, no_check=True, **trial.options)
    assert again.read_bytes() == path.read_bytes()

    # Ops that take their scales as inputs have no fake-quantized form, so their file is its own simulation.
    ops = {node.op_type for node in all_nodes(onnx.load(path).graph)} if trial.suffix == ".onnx" else set()
    has_form = not ops & {"DynamicQuantizeLinear", "MatMulIntegerToFloat", "MatMulNBits", "GatherBlockQuantized"}
    simulation = trial.converted(path, "simulation.onnx", fake_quantize=True) if has_form else path
    simulated = on_onnxruntime(simulation, trial.samples)
    path, modes = modes_for(trial, path, report)
    for mode, run in modes.items():
        trial.assert_as_good(run(path, trial.samples), simulated, mode)
    if has_form:
        assert_within_a_step(trial, path, simulation, modes)


def suits_onert(sketch):
    """Its dense layers flatten their output."""
    flat = all(step.inputs[0].rank == 2 for step in sketch.steps if step.op == "dense")
    return flat and sketch.open == "nothing" and all(step.op in ONERT_STEPS for step in sketch.steps)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_circle_runs_as_simulated_on_onert(seed, tmp_path):
    pytest.importorskip("onert")
    trial = Trial(
        "circle", next(own for own in itertools.count(1000 * seed) if suits_onert(Sketch(own, "tflite"))), tmp_path
    )
    path, _ = trial.quantize("out", precision="uint8", threads=1)
    simulated = on_onnxruntime(trial.converted(path, "simulation.onnx", fake_quantize=True), trial.samples)
    names = [y.name for y in Circle(path).outputs]
    if trial.noise(on_onert(trial.model, trial.samples, names)).max() > 1e-3:
        pytest.skip("onert gets the float model wrong")
    trial.assert_as_good(on_onert(path, trial.samples, names), simulated, "onert")
