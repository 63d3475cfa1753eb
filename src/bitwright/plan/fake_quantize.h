#pragma once

#include "bitwright/plan/format.h"

namespace bitwright {

/// A typed graph (see Format) whose nodes all compute in float32, with the rounding of `typed`. Constants are
/// dequantized, and inputs and outputs are float32 under their old names. A value that was quantized goes through codes
/// (NAME_FQ_Quantize) and back (NAME_FQ_Dequantize), unless its node only moves values that lie on the same grid.
/// With `after_moves` it does so there too.
Graph fake_quantized(Graph typed, const Format& format, bool after_moves = false);

}  // namespace bitwright
