#!/usr/bin/env python3
"""Quantizes every model under BITWRIGHT_DATA for every target of its format, in each of the target's precisions.

Each run must end in a file that passes its check, or in a message that says what to do. Exits with 1 if one did not.
"""

import argparse
import collections
import importlib
import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import bitwright.__main__
from matrix_data import DATA, SOURCES

import bitwright

FORMATS = {".onnx": "onnx", ".json": "onnx", ".tflite": "tflite", ".circle": "circle"}
SECONDS = 600  # A run that takes longer hangs.
RAW_ERROR = re.compile(r"Traceback|cannot (load|run) the result|std::|^bitwright: (ONNX Runtime|LiteRT|OpenVINO)")
OUTCOMES = {
    "passed": "wrote a file whose error was measured",
    "unmeasured": "wrote a file, and said why its error is unknown",
    "refused": "stopped with a message, and wrote nothing",
    "collapsed": "failed its check for accuracy, and wrote nothing",
    "broken": "crashed, hung, or made a file that the verifier or the runtime refuses",
}

Result = dict[str, Any]


class Run(NamedTuple):
    model: Path
    target: str
    precision: str  # or "no-data", for the command with no options

    @property
    def name(self) -> str:
        return f"{self.model.name}/{self.target}/{self.precision}"


def all_runs() -> Iterator[Run]:
    models = sorted(path for path in (DATA / "models").rglob("*") if path.suffix in FORMATS)
    for target in bitwright.targets():
        offered = json.loads(bitwright.target_json(target.name))["precisions"]
        for precision in ["no-data", *(name for name in offered if name != "uint16")]:  # That one is only verified.
            yield from (
                Run(model, target.name, precision) for model in models if FORMATS[model.suffix] == target.format
            )


def data_options(model: Path, work: Path, known: dict[Path, list[str]]) -> list[str]:
    if model not in known:
        source = next((own for glob, own in SOURCES.items() if fnmatch(model.name, glob)), None)
        if source is None:
            sys.exit(f"matrix_data.py has no samples for {model.name}")
        known[model] = source(Path(tempfile.mkdtemp(dir=work)))
    return known[model]


def be_the_command(arguments: list[str], log: Path) -> None:
    with open(log, "wb") as file:
        os.dup2(file.fileno(), sys.stderr.fileno())
    sys.argv = ["bitwright", *arguments]
    sys.exit(bitwright.__main__.main())


def exit_code(arguments: list[str], log: Path) -> int | None:
    """A fork saves the imports, and keeps a crash to its run. None for a run that hangs."""
    process = multiprocessing.get_context("fork").Process(target=be_the_command, args=(arguments, log))
    process.start()
    process.join(SECONDS)
    code = process.exitcode
    process.kill()
    process.join()
    return code


def outcome_of(code: int | None, errors: str, report: Result, written: bool) -> str:
    if code not in (0, 1, 2, 3) or written != (code == 0) or RAW_ERROR.search(errors):
        return "broken"
    if code == 0:
        return "passed" if report["outputs"] else "unmeasured"
    if code == 3:
        return "collapsed" if all(line.startswith("output '") for line in report["failures"]) else "broken"
    return "refused"


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def attempt(run: Run, options: list[str]) -> Result:
    with tempfile.TemporaryDirectory() as name:
        output, report_file, log = (
            Path(name, own) for own in (f"out.{FORMATS[run.model.suffix]}", "report.json", "log")
        )
        arguments = ["quantize", str(run.model), "-o", str(output), "--target", run.target, *options]
        before = cpu_seconds()
        code = exit_code([*arguments, "--report", str(report_file), "--quiet"], log)
        errors = log.read_text().strip()
        report = json.loads(report_file.read_text()) if report_file.exists() else {}
        return {
            "run": run.name,
            "outcome": outcome_of(code, errors, report, output.exists()),
            "code": code,
            "cpu_seconds": round(cpu_seconds() - before, 2),
            "size": report.get("size"),
            "snr_db": [own["snr_db"] for own in report.get("outputs", [])],
            "messages": (report.get("failures") or errors.splitlines()) + report.get("warnings", []),
        }


def print_messages(results: list[Result]) -> None:
    """One example of each message, whatever its names and numbers."""
    kinds = collections.defaultdict(list)
    for result in results:
        for message in result["messages"]:
            kinds[result["outcome"], re.sub(r"'[^']*'|\S*/\S*|[-\d.]+", "", message)].append((result["run"], message))
    for (outcome, _), cases in sorted(kinds.items()):
        print(f"{outcome}, {len(cases)} like {cases[0][0]}:\n    {cases[0][1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to bitwright.")
    parser.add_argument("results", type=Path, help="a file with a line of JSON per run; runs that it has are skipped")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="on MODEL/TARGET/PRECISION")
    parser.add_argument("--again", nargs="+", default=[], choices=list(OUTCOMES), help="repeats runs that ended so")
    parser.add_argument("--messages", action="store_true", help="prints each kind of error and warning once")
    args, flags = parser.parse_known_args()
    runs = [run for run in all_runs() if any(fnmatch(run.name, glob) for glob in args.only)]
    if not runs:
        sys.exit(f"no run matches among the models in {DATA / 'models'}; check BITWRIGHT_DATA and --only")
    importlib.import_module("ai_edge_litert.interpreter")

    known: dict[Path, list[str]] = {}
    with open(args.results, "a+", encoding="utf-8") as file, tempfile.TemporaryDirectory() as work:
        file.seek(0)
        latest = {result["run"]: result for result in map(json.loads, file)}
        for run in runs:
            if run.name in latest and latest[run.name]["outcome"] not in args.again:
                continue
            options = []
            if run.precision != "no-data":
                options = ["--precision", run.precision, *data_options(run.model, Path(work), known)]
            latest[run.name] = attempt(run, options + flags)
            print(json.dumps(latest[run.name]), file=file, flush=True)
            print(run.name, latest[run.name]["outcome"], file=sys.stderr, flush=True)

    results = [latest[run.name] for run in runs]
    if args.messages:
        print_messages(results)
    counts = collections.Counter(result["outcome"] for result in results)
    for outcome, meaning in OUTCOMES.items():
        print(f"{counts[outcome]:5} {outcome}: {meaning}")
    if counts["broken"]:
        sys.exit("broken: " + ", ".join(result["run"] for result in results if result["outcome"] == "broken"))


if __name__ == "__main__":
    main()
