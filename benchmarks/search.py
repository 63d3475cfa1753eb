#!/usr/bin/env python3
"""Holds a budget search to three times a default run, and to NNCF's accuracy control at the same --max-drop."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import runtimes
import scoring
from cases import CASES
from yardstick import Result, measure

MOST_TIMES = 3
# Two timings of one file differ by about this much.
SAME_SPEED = 0.97


def write_validation(name: str, folder: Path) -> None:
    """Every second evaluation sample, with its label. The others are fresh to both tools."""
    model = scoring.prepare(name, CASES[name])
    if (folder / "labels.csv").exists():
        return
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    names, rows = runtimes.input_names(model), ["file,label"]
    for index, (inputs, label) in enumerate(CASES[name].samples(False)):
        if index % 2 == 0:
            np.savez(folder / f"samples/{index:04}.npz", allow_pickle=False, **dict(zip(names, inputs, strict=True)))
            rows.append(f"{index:04}.npz,{label}")
    (folder / "labels.csv").write_text("\n".join(rows))


def call_nncf(model: Path, output: Path, folder: Path, drop: float) -> None:
    """With the settings of the peer `nncf-tuned`."""
    import nncf
    import onnx
    import onnxruntime

    def accuracy(proto: Any, rows: Iterable[list[str]]) -> tuple[float, list[float]]:
        session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
        right = [float(session.run(None, feed_of(row))[0].argmax() == int(row[1])) for row in rows]
        return float(np.mean(right)), right

    def feed_of(row: list[str]) -> runtimes.Feed:
        return dict(np.load(folder / "samples" / row[0]))

    rows = [line.split(",") for line in (folder / "labels.csv").read_text().splitlines()[1:]]
    result = nncf.quantize_with_accuracy_control(
        onnx.load(model),
        nncf.Dataset(sorted((model.parent / "calib").glob("*.npz")), lambda path: dict(np.load(path))),
        nncf.Dataset(rows, feed_of),
        accuracy,
        max_drop=drop / 100,
        preset=nncf.QuantizationPreset.MIXED,
        advanced_quantization_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.DISABLE),
    )
    onnx.save(result, output)


def timed(name: str, tool: str, command: list[str]) -> Result:
    before = os.times()
    result = measure(name, tool, command)
    after = os.times()
    result["cpu_seconds"] = round(sum(after[2:4]) - sum(before[2:4]), 1)
    print(json.dumps(result), flush=True)
    if "error" in result:
        sys.exit(f"{tool} failed")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="resnet50", choices=CASES, help="an ONNX classifier")
    parser.add_argument("--max-drop", type=float, default=1)
    parser.add_argument("--min-snr", type=float, default=38, help="a second budget, which the default run misses")
    parser.add_argument("--clock", default="seconds", choices=["seconds", "cpu_seconds"])
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--call-nncf", type=Path, metavar="OUTPUT", help=argparse.SUPPRESS)
    args = parser.parse_args()
    model = scoring.prepare(args.case, CASES[args.case])
    folder = model.with_name("validation")
    if args.call_nncf:
        return call_nncf(model, args.call_nncf, folder, args.max_drop)
    write_validation(args.case, folder)

    quantize = ["bitwright", "quantize", "{model}", "--data", "{calib}", "-o", "{output}"]
    drop = ["--max-drop", str(args.max_drop)]
    labelled = ["--eval-data", str(folder / "samples"), "--labels", str(folder / "labels.csv")]
    default = timed(args.case, "default", quantize)
    by_snr = timed(args.case, "min-snr", [*quantize, "--min-snr", str(args.min_snr)])
    by_drop = timed(args.case, "max-drop", [*quantize, *drop, *labelled])
    gate = ["bitwright", "compare", str(model), str(model.with_stem("min-snr")), "--data", str(folder / "samples")]
    goals = {
        "--min-snr takes at most three default runs": by_snr[args.clock] <= MOST_TIMES * default[args.clock],
        "--max-drop takes at most three default runs": by_drop[args.clock] <= MOST_TIMES * default[args.clock],
        "--min-snr holds": subprocess.run([*gate, "-q", "--min-snr", str(args.min_snr)], check=False).returncode == 0,
        "--max-drop holds": by_drop["loss"] <= args.max_drop,
    }
    if not args.no_peer:
        own = [sys.executable, __file__, "--case", args.case, *drop, "--call-nncf", "{output}"]
        peer = timed(args.case, "nncf-accuracy-control", own)
        goals["it is faster than NNCF"] = by_drop[args.clock] < peer[args.clock]
        goals["its model is as fast as NNCF's"] = by_drop["speedup"] >= SAME_SPEED * peer["speedup"]
    if missed := [goal for goal, met in goals.items() if not met]:
        sys.exit("missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
