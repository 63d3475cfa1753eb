// A model of what raising nodes to finer precisions gains and costs. Errors from different roundings add up.
#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/costs.h"
#include "bitwright/plan/format.h"

namespace bitwright {

/// A precision, as one node would have it. Float32 counts as 32 bits.
struct Rung {
  std::string precision;
  int read_bits = 32;   ///< To which it rounds its inputs.
  int write_bits = 32;  ///< In which it takes and gives activations.
  int weight_bits = 32;
  double time = 1;  ///< Relative to float.
  double bytes = 0;
};

/// A quantized node, with the clamp that it absorbs.
struct Site {
  std::vector<NodeId> nodes;
  std::vector<Rung> rungs;  ///< The present one, and then the finer ones that the target has for it.
  bool has_weights = false;
  double work = 0;  ///< Its time in float.
};

/// One rounding: of a site's weights, or of the activations that share a quantizer.
struct Noise {
  std::vector<ValueId> values;       ///< Where it shows.
  std::optional<Encoding> encoding;  ///< Absent for weights.
  std::vector<size_t> readers;       ///< Sites. It is gone once these and the writers are all in float.
  std::vector<size_t> writers;
  bool at_interface = false;  ///< The type of an input or output of the model keeps it.
  bool meets_float = false;   ///< A float node reads or writes one of the values.
  double elements = 0;
  double error = 0;  ///< What it alone adds to the model's outputs, relative to their signal.
};

struct TradeOff {
  std::vector<Site> sites;
  std::vector<Noise> noises;
  double conversion = 0;  ///< As in Costs.
};

/// The sites and the roundings of a fitted plan, without errors. `main` is the precision that the plan started from,
/// and `elements` gives a value's size in one sample. Nodes that the user named get no finer rungs.
TradeOff trade_off_of(const Graph& graph, const Format& format, const Target& target, const Costs& costs,
                      const Precision& main, const Choices& choices, const Plan& plan,
                      const std::function<double(ValueId)>& elements);

}  // namespace bitwright
