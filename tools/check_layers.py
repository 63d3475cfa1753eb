"""Checks that each folder includes only those below it, and keeps libraries in their folders: check_layers.py ROOT."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include those of its row, and whatever they may include.
USES = {
    "base": [],
    "numerics": ["base"],
    "ir": ["numerics"],
    "plan": ["ir"],
    "formats/onnx": ["plan"],
    "formats/tflite": ["plan"],
    "data": ["formats/onnx"],
    "formats/mxnet": ["data"],
    "runtime": ["formats/onnx"],
    "train": ["runtime"],
    "nn": ["train"],
    "report": ["plan"],
    "algorithms": ["train", "data", "report"],
    "api": ["algorithms", "nn", "formats/mxnet", "formats/tflite"],
    ".": ["api"],
    "cli": ["."],
    "bindings": ["cli"],
}

# What a folder's tests may include besides: an algorithm is tested on both formats.
TEST_USES = {"algorithms": ["formats/tflite"]}

# The one folder that may include headers whose names start so.
HOMES = {
    "hwy/": "numerics",
    "cblas.h": "numerics",
    "onnx/": "formats/onnx",
    "google/protobuf/": "formats/onnx",
    "flatbuffers/": "formats/tflite",
    "onnxruntime": "runtime",
    "CLI/": "cli",
    "nanobind/": "bindings",
}


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(used) for used in USES[folder]))


def violations(root: Path) -> Iterator[str]:
    for file in sorted([*root.rglob("*.h"), *root.rglob("*.cpp")]):
        folder = str(file.parent.relative_to(root))
        if folder not in USES:
            yield f"{file}: {folder}/ has no row in {Path(__file__).name}"
            continue
        is_test = file.stem.endswith("_test")
        allowed = reachable(folder).union(TEST_USES.get(folder, []) if is_test else [])
        for header in re.findall(r'^#include [<"](.+?)[>"]', file.read_text(), re.MULTILINE):
            if header.startswith("bitwright/"):
                if str(Path(header).parent.relative_to("bitwright")) not in allowed:
                    yield f"{file}: {folder}/ may not include {header}"
            elif not is_test:
                for prefix, home in HOMES.items():
                    if header.startswith(prefix) and folder != home:
                        yield f"{file}: only {home}/ may include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or 0)
