"""Fuzzes each parser in turn: run.py FUZZER [PARSER ...]. The seeds are the files that some of the tests write."""

import argparse
import hashlib
import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent.parent / "python"
SEEDING_TESTS = ["bodies", "data_formats", "hard_cases_*", "mxnet", "one_rules", "range_tables", "replay", "to_onnx"]
LARGEST_SEED = 16_000
MOST_SEEDS = 400

# How to tell each parser's files.
STARTS = {
    "onnx": rb"\x08[\x03-\x0d]",
    "flatbuffer": rb"....(TFL3|CIR0)",
    "mxnet": rb'\s*{\s*"nodes"',
    "params": rb"\x12\x01\0\0",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04",
    "statistics": rb"bitwright statistics",
    "checkpoint": rb"bitwright checkpoint",
    "recipe": rb'{\s*"version": 1,.*"effort"',
    "target": rb'{.*"(extends|precisions)":',
    "range_table": rb'# bitwright range table|(name|tensor)[,;]|{.*"ranges": *{',
}


def gather_seeds(sources, corpora):
    found = {parser: {} for parser in STARTS}
    for file in (file for source in sources for file in sorted(source.rglob("*"))):
        if not file.is_file() or (file.stat().st_size > LARGEST_SEED and not file.is_relative_to(TESTS)):
            continue
        content = file.read_bytes()
        for parser in (parser for parser, start in STARTS.items() if re.match(start, content, re.DOTALL)):
            if parser == "mxnet" and (weights := sorted(file.parent.glob("*.params"))):
                content += b"\0" + weights[0].read_bytes()
            found[parser][hashlib.sha1(content).hexdigest()] = content
    for parser, seeds in found.items():
        (corpora / parser).mkdir(parents=True, exist_ok=True)
        for name in sorted(seeds)[:MOST_SEEDS]:
            (corpora / parser / name).write_bytes(seeds[name])


def fuzz(fuzzer, parser, folder, seconds):
    """Whether it found nothing."""
    flags = [f"-max_total_time={seconds}", "-timeout=25", "-rss_limit_mb=4096", f"-artifact_prefix={folder}/{parser}-"]
    log = folder / f"{parser}.log"
    with log.open("w") as file:
        done = subprocess.run([fuzzer, f"--parser={parser}", *flags, folder / "corpora" / parser], stderr=file)
    last = [line for line in log.read_text(errors="replace").splitlines() if re.match(r"#\d+\s+DONE|SUMMARY", line)]
    print(f"{parser}: {last[-1] if last else 'failed'}" + (f"; see {log}" if done.returncode else ""), flush=True)
    return done.returncode == 0


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("fuzzer", type=Path)
    options.add_argument("parsers", nargs="*", default=list(STARTS))
    options.add_argument("--seconds", type=int, default=600, help="for each parser")
    given = options.parse_args()
    folder = given.fuzzer.parent / "fuzz"
    if not (folder / "corpora").exists():
        folder.mkdir(exist_ok=True)
        tests = [file for name in SEEDING_TESTS for file in sorted(TESTS.glob(f"test_{name}.py"))]
        subprocess.run([sys.executable, "-m", "pytest", "-q", f"--basetemp={folder}/seeds", *tests], check=True)
        gather_seeds([folder / "seeds", TESTS / "stored", TESTS.parent.parent / "targets"], folder / "corpora")
    clean = [fuzz(given.fuzzer, parser, folder, given.seconds) for parser in given.parsers]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
