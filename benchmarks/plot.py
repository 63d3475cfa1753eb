#!/usr/bin/env python3
"""Plots accuracy against the quantizer's time, from the lines that yardstick.py prints: plot.py OUT.png RESULTS..."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

COLUMNS = 3


def results(paths: list[str]) -> dict[str, dict[str, Any]]:
    """The 8-bit results by case and then by the label of their point."""
    cases: dict[str, dict[str, Any]] = {}
    for path in paths:
        for line in Path(path).read_text().splitlines():
            result = json.loads(line) if line.startswith("{") else {}
            flags = result.get("flags", "")
            if "snr_db" in result and "--precision" not in flags:
                label = result["tool"] + (" fast" if "--effort fast" in flags else "")
                cases.setdefault(result["case"], {})[label] = result
    return {case: points for case, points in cases.items() if len(points) > 2}


def plot(cases: dict[str, dict[str, Any]]) -> Figure:
    rows = -(-len(cases) // COLUMNS)
    figure = Figure(figsize=(3.6 * COLUMNS, 2.9 * rows), layout="constrained")
    for index, (case, points) in enumerate(cases.items(), start=1):
        axes = figure.add_subplot(rows, COLUMNS, index, title=case)
        for label, result in points.items():
            place = result["seconds"], result["snr_db"]
            axes.scatter(*place, color="tab:blue" if label.startswith("bitwright") else "tab:gray")
            axes.annotate(label, place, xytext=(0, 6), textcoords="offset points", ha="center", fontsize=9)
        axes.margins(0.3)
        axes.set(xlim=(0, None), xlabel="seconds to quantize", ylabel="SNR against float, dB")
        axes.grid(alpha=0.3)
    return figure


if __name__ == "__main__":
    plot(results(sys.argv[2:])).savefig(sys.argv[1], dpi=90)
