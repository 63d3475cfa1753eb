// --effort max: each block of a few layers learns to give the float model's outputs from the quantized model's inputs
// (BRECQ, Li et al. 2021), while a random half of its activations are left unrounded (QDrop, Wei et al. 2022).
//
// Each code is pushed towards its nearest integer, as in AdaRound (Nagel et al. 2020), so that only a steady gradient
// turns it over. Unlike there the forward pass always rounds: relaxed codes forget how second-order rounding made their
// errors cancel, and take far longer to find that again than a CPU allows.
#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/candidate.h"
#include "bitwright/plan/format.h"

namespace bitwright {

struct Relearned {
  Candidate candidate;
  std::vector<std::string> stops;  ///< See training::Derivative.
};

/// A block keeps what it has learned only if that does better on the `judges`. Neither set may be empty.
Relearned learn_rounding(Candidate start, const Format& format, const Samples& samples, const Samples& judges,
                         uint64_t seed, const Workers& workers);

}  // namespace bitwright
