// Between typed graphs (see Format) and stored ones, which differ little: TFLite's tensors are typed themselves.
#pragma once

#include "bitwright/plan/target.h"

namespace bitwright::tflite_format {

/// Conversions become QUANTIZE and DEQUANTIZE. A float node reads quantized weights through one DEQUANTIZE per
/// constant, unless its kernel takes them as they are. A table's rows are dequantized as they are picked.
Graph lower(Graph typed, const Target& target);

Graph lift(Graph stored);

}  // namespace bitwright::tflite_format
