// The search for the cheapest mix of precisions that meets a budget. docs/budgets.md describes it. Not installed.
#pragma once

#include "bitwright/api/examiner.h"

namespace bitwright {

struct Found {
  /// The cheapest result that met the budget, or else the closest. Its report has the search, and what it did.
  Built built;
  Standing standing;
  std::string obstacle;  ///< If it missed: what stands in the way.
};

enum class Aim : uint8_t {
  Cheapest,  ///< That meets the examiner's demands.
  Finest,    ///< That fits the size, with weights of at most 8 bits and the same activations.
};

/// Starts from the recipe's own choices, and only raises. `samples` are those on which to weigh the layers.
Found search(Job& job, Mixer& mixer, const Examiner& examiner, const Samples& samples, Aim aim);

/// Puts a standing's figures into a point of the trade-off.
void describe(SearchPoint& point, const Standing& standing);

}  // namespace bitwright
