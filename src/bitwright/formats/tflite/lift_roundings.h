// Reading the conversions of a float model as what it was trained with.
#pragma once

#include "bitwright/plan/learned.h"

namespace bitwright::tflite_format {

/// Whether it is a FAKE_QUANT, or a QUANTIZE or DEQUANTIZE between float32 and codes.
bool only_converts(const Graph& graph, const Node& node);

/// FAKE_QUANT, and QUANTIZE with its DEQUANTIZE -> a rounding. Of a constant, or from constant codes, they give a
/// constant with a grid. Other conversions stay as they are.
Learned lift_roundings(Graph graph);

}  // namespace bitwright::tflite_format
