#!/usr/bin/env python3
"""Measures a quantizer on real models. Each result is one line of JSON; README.md explains the fields."""

import argparse
import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any

import scoring
import tomllib
from cases import CASES
from cost import cost_of
from peers import PEERS
from runtimes import RUNTIMES

HERE = Path(__file__).resolve().parent
Result = dict[str, Any]

if more := os.environ.get("YARDSTICK_CASES"):
    CASES.update(runpy.run_path(more)["CASES"])


def measure(name: str, tool: str, command: list[str], runtime: str = "") -> Result:
    """Runs `command`, with {model}, {calib} and {output} filled in, and scores the file that it writes."""
    model = scoring.prepare(name, CASES[name])
    output = model.with_name(tool + model.suffix)
    for stale in model.parent.glob(f"{output.name}*"):
        stale.unlink()
    words = [word.format(model=model, calib=model.parent / "calib", output=output) for word in command]
    result: Result = {"case": name, "tool": tool} | cost_of(words, model.with_name(f"{tool}.log"))
    if "error" in result:
        return result
    try:
        return result | scoring.score(name, CASES[name], output, runtime)
    except Exception as error:  # runtimes raise many unrelated types
        return result | {"error": f"the output does not run: {str(error)[:200]}"}


def measure_peer(name: str, peer: str, runtime: str) -> Result:
    return measure(name, peer, [sys.executable, __file__, "call-peer", name, peer], runtime)


def measure_floor(name: str, model: Path) -> Result:
    command = [sys.executable, str(HERE / "floor.py"), str(model)]
    return {"case": name, "tool": "floor"} | cost_of(command, model.with_name("floor.log"))


def shortfalls(goal: dict[str, Any]) -> list[str]:
    """Runs bitwright, and the goal's peer beside it, and names each limit that is not kept."""
    command = "bitwright quantize {model} --data {calib} -o {output} --keep-failed " + goal.get("flags", "")
    runtime = goal.get("runtime", "")
    ours = measure(goal["case"], "bitwright", command.split(), runtime)
    peer = measure_peer(goal["case"], goal["peer"], runtime) if "peer" in goal and "error" not in ours else {}
    if peer and "error" not in peer:
        print(json.dumps(peer))
        ours["snr_over_peer"] = round(ours["snr_db"] - peer["snr_db"], 1)
        ours |= {f"{key}_vs_peer": round(ours[key] / peer[key], 2) for key in ("seconds", "peak_mb", "speedup", "size")}
    print(json.dumps(ours | {"flags": goal.get("flags", "")}), flush=True)
    if "error" in ours or "error" in peer:
        return ["it failed" if "error" in ours else f"its peer failed: {peer['error']}"]
    low = [f"{key} {ours[key]} < {limit}" for key, limit in goal.get("at_least", {}).items() if not ours[key] >= limit]
    high = [f"{key} {ours[key]} > {limit}" for key, limit in goal.get("at_most", {}).items() if not ours[key] <= limit]
    return low + high


def check_goals(path: Path, group: str, only: list[str]) -> bool:
    goals = [goal for goal in tomllib.loads(path.read_text())[group] if not only or goal["case"] in only]
    short = [f"{goal['case']} ({', '.join(missed)})" for goal in goals if (missed := shortfalls(goal))]
    print(f"{len(goals) - len(short)} of {len(goals)} goals met", *short, sep="; ")
    return bool(goals) and not short


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    actions = {
        "prepare": "write the float model and calib/, and print the model's path",
        "score": "score a quantized FILE",
        "run": "time and score a COMMAND that uses {model}, {calib} and {output}",
        "peer": "time and score a peer",
        "floor": "time one float pass over the calibration samples, on all cores",
        "call-peer": "only call a peer",
    }
    parsers = {action: commands.add_parser(action, help=text) for action, text in actions.items()}
    for own in parsers.values():
        own.add_argument("case", choices=CASES)
    for action in ("score", "run", "peer"):
        parsers[action].add_argument("--runtime", choices=RUNTIMES, help="to score on; default: the format's own")
    parsers["score"].add_argument("file", type=Path)
    parsers["run"].add_argument("command", nargs=argparse.REMAINDER)
    parsers["peer"].add_argument("peer", choices=PEERS)
    parsers["call-peer"].add_argument("peer", choices=PEERS)
    goals = commands.add_parser("goals", help="hold the bitwright on PATH against a group of goals")
    goals.add_argument("group")
    goals.add_argument("cases", nargs="*")
    goals.add_argument("--file", type=Path, default=HERE / "goals.toml")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if not os.path.isdir(os.environ.get("BITWRIGHT_DATA", "")):
        sys.exit(f"set BITWRIGHT_DATA to the folder of models and data that {HERE / 'README.md'} describes")
    if args.action == "goals":
        sys.exit(not check_goals(args.file, args.group, args.cases))

    case = CASES[args.case]
    model = scoring.prepare(args.case, case)
    if args.action == "prepare":
        print(model)
    elif args.action == "call-peer":
        PEERS[args.peer](model, model.with_name(args.peer + model.suffix), case.transformer)
    elif args.action == "score":
        print(json.dumps({"case": args.case} | scoring.score(args.case, case, args.file, args.runtime)))
    elif args.action == "floor":
        print(json.dumps(measure_floor(args.case, model)))
    elif args.action == "peer":
        print(json.dumps(measure_peer(args.case, args.peer, args.runtime)))
    else:
        print(json.dumps(measure(args.case, "candidate", args.command, args.runtime)))


if __name__ == "__main__":
    main()
