#pragma once

#include "bitwright/cli/arguments.h"

namespace bitwright {

/// Throws, before any work is done, if a file to be written is an input, is named twice, or cannot be written.
void check_output_paths(const Invocation& call);

}  // namespace bitwright
