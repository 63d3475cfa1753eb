"""The options of the commands. Their defaults and their validation are in the native library."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypedDict

from bitwright._error import Error
from bitwright._load import native

Path: TypeAlias = str | os.PathLike[str]


class DataOptions(TypedDict, total=False):
    """How samples are read and run."""

    samples: int
    seed: int
    threads: int
    device: str
    resize: int | str | Sequence[int]
    crop: int | str | Sequence[int]
    letterbox: bool
    mean: float | Sequence[float]
    std: float | Sequence[float]
    bgr: bool
    tokenizer: Path
    tokens: int
    feedback: str | Sequence[str] | Mapping[str, str]
    recipe: Path
    quiet: bool


class BudgetOptions(TypedDict, total=False):
    min_snr: float
    max_flips: float
    max_drop: float
    max_size: float | str


class CompareOptions(DataOptions, BudgetOptions, total=False):
    report: Path | Sequence[Path]
    keep_failed: bool


class CalibrateOptions(DataOptions, total=False):
    """What shapes the quantized model, and so the statistics that it needs."""

    precision: str
    target: Path
    effort: str
    ranges: str
    granularity: str
    block_size: int
    placement: str
    float_type: str
    half_op: str | Sequence[str] | Mapping[str, str]
    activation_type: str
    convert_at_run_time: bool
    range_table: Path
    exclude: str | Sequence[str]
    exclude_op: str | Sequence[str]
    layer: str | Sequence[str] | Mapping[str, str]
    input_type: str | Sequence[str] | Mapping[str, str]
    output_type: str | Sequence[str] | Mapping[str, str]
    input_shape: str | Sequence[str] | Mapping[str, str | Sequence[int]]
    outputs: str | Sequence[str]
    ray: str


class QuantizeOptions(CalibrateOptions, BudgetOptions, total=False):
    mix: Sequence[str] | Mapping[str, str]
    held_out: int
    external_data: str
    shard_size: float | str
    save_range_table: Path
    stats: Path | Sequence[Path]
    report: Path | Sequence[Path]
    tune_speed: bool
    explain: bool
    no_check: bool
    keep_failed: bool


class TrainOptions(QuantizeOptions, total=False):
    epochs: int
    batch_size: int
    learning_rate: float
    checkpoint: Path
    resume: bool


def recipe_and_quiet(options: DataOptions) -> tuple[native.Recipe, bool]:
    given = {name: value for name, value in options.items() if name not in ("recipe", "quiet")}
    return recipe_of(given, options.get("recipe")), bool(options.get("quiet"))


def recipe_of(options: Mapping[str, object], file: Path | None = None) -> native.Recipe:
    import json

    given = {name: value for name, value in options.items() if value is not None}
    return native.Recipe(file, json.dumps(given, default=_plain))


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise Error(f"an option has a value of type {type(value).__name__}; pass text, a number, a list or a dict", 2)
