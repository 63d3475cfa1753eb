"""Lays a case out on disk, and compares a quantized file with the case's float model."""

import os
import pickle
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import runtimes
from cases import Case

ZOO = Path(os.environ.get("BITWRIGHT_ZOO", Path.home() / ".cache/bitwright-zoo"))


def prepare(name: str, case: Case) -> Path:
    """Returns the float model. Beside it, calib/ holds one .npz per sample, with arrays named after the inputs."""
    model = ZOO / name / f"model{case.suffix}"
    if not (model.parent / "ready").exists():
        (model.parent / "calib").mkdir(parents=True, exist_ok=True)
        case.make(model)
        for index, (feed, _) in enumerate(_feeds(model, case, calibration=True)):
            np.savez(model.parent / f"calib/{index:04}.npz", allow_pickle=False, **feed)
        (model.parent / "ready").touch()
    return model


def score(name: str, case: Case, candidate: Path, runtime: str = "") -> dict[str, Any]:
    """The float outputs always come from the format's own runtime. Both models are timed on `runtime`."""
    model = prepare(name, case)
    cache = model.with_name("float.pickle")
    if not cache.exists():
        cache.write_bytes(pickle.dumps(_evaluate(model, model, case)))
    expected, actual = pickle.loads(cache.read_bytes()), _evaluate(model, candidate, case, runtime)
    result = {
        "metric": case.task.metric,
        "float": round(expected["metric"], 2),
        "quantized": round(actual["metric"], 2),
        "loss": round((expected["metric"] - actual["metric"]) * case.task.better, 2),
        "snr_db": round(min(map(_snr, expected["signals"], actual["signals"])), 1),
        "size": round(_bytes(candidate) / _bytes(model), 3),
        "speedup": round(_speedup(model, candidate, next(_feeds(model, case, calibration=False))[0], runtime), 2),
    }
    if case.task.decides:
        result["flips"] = round(100 * float(np.mean(expected["answers"] != actual["answers"])), 2)
    return result


def _feeds(model: Path, case: Case, calibration: bool) -> Iterator[tuple[runtimes.Feed, Any]]:
    names = runtimes.input_names(model)
    for inputs, truth in case.samples(calibration):
        yield dict(zip(names, inputs, strict=True)), truth


def _evaluate(model: Path, candidate: Path, case: Case, runtime: str = "") -> dict[str, Any]:
    run = runtimes.load(candidate, 2, runtime)
    results, answers, signals = [], [], []
    for feed, truth in _feeds(model, case, calibration=False):
        outputs = run(feed)
        results.append(case.task.read(outputs, truth))
        answers.append(outputs[0].argmax(-1).ravel())
        signals.append([_signal(output, case) for output in outputs])
    return {
        "metric": case.task.total(results),
        "answers": np.concatenate(answers),
        "signals": [np.concatenate(parts) for parts in zip(*signals, strict=True)],
    }


def _signal(output: np.ndarray, case: Case) -> np.ndarray:
    """A fixed random subset of the output. Scores lose their mean first, which no softmax or arg-max sees."""
    flat = (output - output.mean(-1, keepdims=True) if case.task.decides else output).ravel()
    return flat if flat.size <= 20_000 else flat[np.random.default_rng(0).integers(flat.size, size=20_000)]


def _snr(expected: np.ndarray, actual: np.ndarray) -> float:
    expected, actual = expected.astype(np.float64), np.nan_to_num(actual.astype(np.float64), nan=1e30)
    return float(10 * np.log10(np.sum(expected**2) / max(np.sum((expected - actual) ** 2), 1e-30)))


def _bytes(model: Path) -> int:
    """The file together with its external data, which is named after it."""
    return sum(path.stat().st_size for path in model.parent.glob(f"{model.name}*"))


def _speedup(model: Path, candidate: Path, feed: runtimes.Feed, runtime: str) -> float:
    """Float time over quantized time on one thread: the best of alternating runs, for about three seconds."""
    runs = [runtimes.load(path, 1, runtime) for path in (model, candidate)]
    times: list[list[float]] = [[], []]
    deadline = time.perf_counter() + 3
    while len(times[0]) < 7 or time.perf_counter() < deadline:
        for run, own in zip(runs, times, strict=True):
            start = time.perf_counter()
            run(feed)
            own.append(time.perf_counter() - start)
    return min(times[0]) / min(times[1])
