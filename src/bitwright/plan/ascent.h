// The order in which to raise nodes: always the step that removes most error for its cost.
#pragma once

#include "bitwright/plan/trade_off.h"

namespace bitwright {

/// How much time and size count, each relative to the start's.
struct Prices {
  double time = 1;
  double size = 1;
  double most_added_bytes = std::numeric_limits<double>::infinity();
};

struct Ascent {
  /// A mix, as the model predicts it.
  struct Step {
    std::vector<std::pair<size_t, size_t>> raised;  ///< Since the step before: sites, and their new rungs.
    double error = 0;
    double time = 0;  ///< Relative to float, conversions included.
    double cost = 0;  ///< By the prices.
  };

  /// The first is the start. They end before no weights would be quantized any more.
  std::vector<Step> steps;
  std::vector<double> last_errors;  ///< By noise: what the last step leaves of it.
  bool ran_out_of_room = false;     ///< Whether the size kept a step from being taken.

  /// By site, up to and with that step.
  std::map<size_t, size_t> rungs_at(size_t step) const;
};

Ascent ascend(const TradeOff& model, const Prices& prices);

}  // namespace bitwright
