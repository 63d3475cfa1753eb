"""A neural-network quantizer that checks its own results.

result = bitwright.quantize("model.onnx", samples)
print(result.report)
result.save("model.int8.onnx")
"""

from bitwright import _load, nn  # _load must be the first to import _native.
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
    verify,
)
from bitwright._error import Error
from bitwright._native import (
    InputRange,
    Inspection,
    NodeReport,
    OutputReport,
    PortReport,
    QuantizedTensor,
    Report,
    Result,
    Speed,
    TargetSummary,
    Verification,
)
from bitwright._options import CalibrateOptions, CompareOptions, DataOptions, QuantizeOptions

__version__: str = _load.native.version()

__all__ = [
    "CalibrateOptions",
    "CompareOptions",
    "Data",
    "DataOptions",
    "Error",
    "InputRange",
    "Inspection",
    "Model",
    "NodeReport",
    "OutputReport",
    "PortReport",
    "QuantizeOptions",
    "QuantizedTensor",
    "Report",
    "Result",
    "Speed",
    "TargetSummary",
    "Verification",
    "calibrate",
    "compare",
    "convert",
    "edit",
    "inspect",
    "nn",
    "quantize",
    "run",
    "target_json",
    "targets",
    "verify",
]
