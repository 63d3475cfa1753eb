"""The least that any calibration must do: load the float model, and run each sample in calib/ beside it once.

Samples run side by side, one per core, so that no core waits for another.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import runtimes


def run_all(model: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    # Threads may share an ONNX Runtime session, but each needs a LiteRT interpreter of its own.
    shared = runtimes.load(model, threads=1) if model.suffix == ".onnx" else None
    idle: SimpleQueue[runtimes.Run] = SimpleQueue()
    for _ in range(cores):
        idle.put(shared or runtimes.load(model, threads=1))

    def run_one(sample: Path) -> None:
        run = idle.get()
        try:
            run(dict(np.load(sample)))
        finally:
            idle.put(run)

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(run_one, sorted((model.parent / "calib").glob("*.npz"))))


if __name__ == "__main__":
    run_all(Path(sys.argv[1]))
