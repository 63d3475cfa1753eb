#!/usr/bin/env python3
"""Shows that the time of `bitwright quantize` grows in proportion to a model's nodes, apart from the runtimes' own."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from deep_models import SHAPE, WRITERS

SAMPLES = 8
TICKS_A_SECOND = 250
MOST_PER_NODE = 2  # How much dearer a node may get. A small graph fits in the CPU's caches, and a large one does not.
RUNTIME = re.compile(r"libonnxruntime|ai_edge_litert")
PYTHON = re.compile(r"python[\d.]*(\.so[\d.]*)?$|numpy|lib-dynload")
SYSTEM = re.compile(r"^\[|/(libc|libm|libstdc\+\+|libgcc_s|ld-linux[\w-]*)\.so")


@dataclass
class Profile:
    runtime: float = 0  # CPU seconds in ONNX Runtime and LiteRT.
    own: Counter[str] = field(default_factory=Counter)  # Ticks, by function.

    def own_seconds(self) -> float:
        return self.own.total() / TICKS_A_SECOND


def profile_of(command: list[str], folder: Path) -> Profile:
    """A tick in the kernel or the C library goes to the code in which its thread was last seen. Python's are dropped,
    as they are its start and would flatter the larger model."""
    record = str(folder / "perf.data")
    perf = ["perf", "record", "--quiet", "--event=cpu-clock", f"--freq={TICKS_A_SECOND}", "--output", record, "--"]
    subprocess.run([*perf, *command], check=True)
    ticks = subprocess.check_output(["perf", "script", "--input", record, "--fields", "tid,ip,sym,dso"], text=True)
    profile = Profile()
    last_seen: dict[str, tuple[str, str]] = {}
    for thread, function, library in re.findall(r"^ *(\d+) +\w+ (.*) \((.*)\)$", ticks, re.MULTILINE):
        if not SYSTEM.search(library):
            last_seen[thread] = function, library
        function, library = last_seen.get(thread, ("", "python"))
        if RUNTIME.search(library):
            profile.runtime += 1 / TICKS_A_SECOND
        elif not PYTHON.search(library):
            profile.own[function] += 1
    return profile


def quantizing(suffix: str, nodes: int, flags: list[str]) -> Profile:
    with tempfile.TemporaryDirectory() as name:
        model, data, output = (f"{name}/{file}" for file in (f"model.{suffix}", "data.npy", f"output.{suffix}"))
        WRITERS[suffix](nodes, Path(model))
        np.save(data, np.random.default_rng(1).normal(size=(SAMPLES, *SHAPE)).astype(np.float32))
        command = ["bitwright", "quantize", model, "--data", data, "-o", output, "--threads", "1", "--quiet", *flags]
        return profile_of(command, Path(name))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to bitwright.")
    options.add_argument("--nodes", type=int, nargs=2, default=[2000, 20000], metavar=("FEW", "MANY"))
    options.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    options.add_argument("--efforts", nargs="+", default=["fast", "default"])
    options.add_argument("--functions", type=int, default=0, metavar="N", help="also list the N that take longest")
    args, flags = options.parse_known_args()
    slow = []
    for effort in args.efforts:
        for suffix in args.formats:
            few, many = (quantizing(suffix, nodes, ["--effort", effort, *flags]) for nodes in args.nodes)
            ratio = many.own_seconds() / few.own_seconds()
            result = {"format": suffix, "effort": effort, "nodes": args.nodes, "ratio": round(ratio, 1)}
            result["own_seconds"] = [round(profile.own_seconds(), 2) for profile in (few, many)]
            result["runtime_seconds"] = [round(profile.runtime, 2) for profile in (few, many)]
            print(json.dumps(result), flush=True)
            for function, ticks in many.own.most_common(args.functions):
                print(f"{few.own[function] / TICKS_A_SECOND:7.2f} {ticks / TICKS_A_SECOND:7.2f}  {function:.140}")
            if ratio > MOST_PER_NODE * args.nodes[1] / args.nodes[0]:
                slow.append(f"{suffix} at {effort} effort")
    if slow:
        sys.exit(f"time grows faster than the nodes: {', '.join(slow)}")


if __name__ == "__main__":
    main()
