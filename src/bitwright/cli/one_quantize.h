// Samsung ONE's one-quantize: the three steps from a float model to a quantized one, or one of the other actions.
#pragma once

#include "bitwright/cli/one_options.h"

namespace bitwright::one {

std::vector<Flag> one_quantize_flags();
void one_quantize(const Flags& command_line, Console& console);

}  // namespace bitwright::one
