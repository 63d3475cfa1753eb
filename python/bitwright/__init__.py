"""A neural-network quantizer that checks its own results.

result = bitwright.quantize("model.onnx", samples)
print(result.report)
result.save("model.int8.onnx")
"""

import importlib
from typing import TYPE_CHECKING

from bitwright import _load  # _load must be the first to import _native.
from bitwright._commands import (
    Data,
    Model,
    calibrate,
    compare,
    convert,
    edit,
    inspect,
    quantize,
    run,
    target_json,
    targets,
    train,
    verify,
)
from bitwright._error import Error
from bitwright._native import (
    BudgetReport,
    Decoding,
    Distribution,
    Epoch,
    Footprint,
    HeldRange,
    InputRange,
    Inspection,
    LanguageReport,
    LayerReport,
    NodeReport,
    OutputReport,
    PortReport,
    QuantizedTensor,
    Report,
    Result,
    SearchPoint,
    SearchReport,
    Speed,
    TargetSummary,
    Training,
    Verification,
)
from bitwright._options import CalibrateOptions, CompareOptions, DataOptions, QuantizeOptions, TrainOptions
from bitwright._record import record

if TYPE_CHECKING:
    from bitwright import nn
else:

    def __getattr__(name: str) -> object:
        """`nn` needs NumPy, and the `bitwright` command starts without it."""
        if name != "nn":
            raise AttributeError(f"module 'bitwright' has no attribute {name!r}")
        return importlib.import_module("bitwright.nn")


__version__: str = _load.native.version()

__all__ = [
    "BudgetReport",
    "CalibrateOptions",
    "CompareOptions",
    "Data",
    "DataOptions",
    "Decoding",
    "Distribution",
    "Epoch",
    "Error",
    "Footprint",
    "HeldRange",
    "InputRange",
    "Inspection",
    "LanguageReport",
    "LayerReport",
    "Model",
    "NodeReport",
    "OutputReport",
    "PortReport",
    "QuantizeOptions",
    "QuantizedTensor",
    "Report",
    "Result",
    "SearchPoint",
    "SearchReport",
    "Speed",
    "TargetSummary",
    "TrainOptions",
    "Training",
    "Verification",
    "calibrate",
    "compare",
    "convert",
    "edit",
    "inspect",
    "nn",
    "quantize",
    "record",
    "run",
    "target_json",
    "targets",
    "train",
    "verify",
]
