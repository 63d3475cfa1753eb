"""The real runtimes in each of their modes, and the simulation of one layer at a time that they are held to.

A runner takes a file and its samples by input name, and returns real numbers by output name.
"""

import functools
import subprocess
import sys

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

ONERT = """
import sys, numpy as np, onert.infer
session, data = onert.infer.session(sys.argv[1]), np.load(sys.argv[2])
runs = [[y.copy() for y in session.infer([x[None] for x in sample])] for sample in zip(*data.values())]
np.savez(sys.argv[3], *map(np.concatenate, zip(*runs)))
"""


def each_sample(run, samples):
    count = len(next(iter(samples.values())))
    runs = [run({name: array[i : i + 1] for name, array in samples.items()}) for i in range(count)]
    return {name: np.concatenate([own[name] for own in runs]) for name in runs[0]}


def on_onnxruntime(path, samples, level="DISABLE_ALL", settings=()):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    for key in settings:
        options.add_session_config_entry(f"session.{key}", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names, wanted = [y.name for y in session.get_outputs()], {x.name: samples[x.name] for x in session.get_inputs()}
    return each_sample(lambda feeds: dict(zip(names, session.run(None, feeds), strict=True)), wanted)


def on_litert(path, samples, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES", codes=False):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType[kernels], num_threads=1)
    for x in interpreter.get_input_details():
        interpreter.resize_tensor_input(x["index"], samples[x["name"]][:1].shape)
    interpreter.allocate_tensors()

    def run(feeds):
        for x in interpreter.get_input_details():
            array, (scale, zero) = feeds[x["name"]], x["quantization"]
            if scale:
                array = np.clip(np.rint(array / scale) + zero, np.iinfo(x["dtype"]).min, np.iinfo(x["dtype"]).max)
            interpreter.set_tensor(x["index"], array.astype(x["dtype"]))
        interpreter.invoke()
        outputs = {}
        for y in interpreter.get_output_details():
            array, (scale, zero) = interpreter.get_tensor(y["index"]), y["quantization"]
            outputs[y["name"]] = (array.astype("f") - zero) * np.float32(scale) if scale and not codes else array
        return outputs

    return each_sample(run, samples)


def on_onert(path, samples, names):
    """In a process of its own, as it aborts on what it lacks."""
    data, results = path.with_name("onert_in.npz"), path.with_name("onert_out.npz")
    np.savez(data, **samples)
    done = subprocess.run(
        [sys.executable, "-c", ONERT, path, data, results], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr[-500:]
    return dict(zip(names, np.load(results).values(), strict=True))


def onnxruntime_modes(exact, wide):
    """`exact` keeps x86 CPUs without VNNI from saturating; `wide` keeps 16-bit inputs of dense layers from 8 bits."""
    settings = ["disable_quant_qdq", "x64quantprecision"] * exact + ["qdq_matmulnbits_accuracy_level"] * wide
    levels = ["DISABLE_ALL", "ENABLE_ALL"]
    return {level: functools.partial(on_onnxruntime, level=level, settings=settings) for level in levels}


def litert_modes(blocks):
    """There is no reference kernel for `blocks`."""
    modes = ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"] + ["BUILTIN_REF"] * (not blocks)
    return {kernels: functools.partial(on_litert, kernels=kernels) for kernels in modes}


def layers_before(codes, producers):
    """For each of `codes`, the ops between it and the others. `producers` gives a value's op and inputs."""

    def ops(value):
        op, inputs = producers.get(value, ("input", []))
        return {op}.union(*[ops(x) for x in inputs if x not in codes and x in producers])

    return {value: ops(value) for value in codes}


def onnx_returning_codes(path):
    """A copy of a file that also returns its integer activations, and the ops of the layer before each."""
    model = onnx.load(path)
    read = {x for node in model.graph.node for x in node.input}
    codes = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear" and node.output[0] in read]
    known = {y.name for y in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in codes if name not in known)
    onnx.save(model, copy := path.with_stem("codes"))
    return copy, layers_before(codes, {y: (node.op_type, node.input) for node in model.graph.node for y in node.output})


def tflite_returning_codes(path):
    """The same, but it returns nothing else."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph, names = model.subgraphs[0], {code: name for name, code in vars(schema.BuiltinOperator).items()}
    ops = [(names[model.operatorCodes[op.opcodeIndex].builtinCode], op) for op in graph.operators]
    producers = {y: (name, op.inputs) for name, op in ops for y in op.outputs}
    used = {*graph.outputs, *[x for op in graph.operators for x in op.inputs]}
    grids = {y: graph.tensors[y].quantization for y in [*graph.inputs, *producers] if y in used}
    graph.outputs = [y for y, grid in grids.items() if grid and grid.scale is not None]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (copy := path.with_stem("codes")).write_bytes(builder.Output())
    return copy, {graph.tensors[y].name.decode(): own for y, own in layers_before(graph.outputs, producers).items()}


def simulated_codes(simulation, samples, codes):
    """What a fake-quantized model gives for each of `codes`, when every layer reads those in place of its own."""
    model = onnx.load(simulation)
    graph, feeds = model.graph, dict(samples)
    del graph.output[:], graph.value_info[:]
    for node in graph.node:
        name = node.output[0].removesuffix("_FQ_Quantize")
        if node.op_type == "QuantizeLinear" and name in codes:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(codes[name].dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], dtype, None))
            feeds[node.output[0]] = codes[name]
            node.output[0] = graph.output.add(name=f"simulated {name}").name
    results = on_onnxruntime(model.SerializeToString(), feeds)
    return {name.removeprefix("simulated "): array for name, array in results.items()}
