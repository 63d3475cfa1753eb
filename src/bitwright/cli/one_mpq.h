// The two ways into Samsung ONE's mixed-precision solver: one-quantize's --ampq, and circle-mpqsolver.
#pragma once

#include "bitwright/api/one_solver.h"
#include "bitwright/cli/one_options.h"

namespace bitwright::one {

std::vector<Flag> ampq_flags();
/// Nothing without --ampq.
std::optional<SolverOptions> ampq_options(const Flags& flags);

/// Writes the mix into `folder` in the form of --quant_config, unless that would replace one of `files`.
void save_mix(const MinMaxOptions& options, const Path& folder, const std::vector<Path>& files);

std::vector<Flag> mpqsolver_flags();
void mpqsolver(const Flags& flags, Console& console);

}  // namespace bitwright::one
