// The user's wishes, resolved against one graph. To change a Plan, change these and plan again.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

/// The range that a value has by the user's table.
struct GivenRange {
  Range range;
  bool listed = true;  ///< Otherwise it follows from the ranges of the values that this one is computed from.
};

struct Choices {
  std::vector<Decision> nodes;  ///< The precision wanted for each node, or kFloat and why.
  std::vector<bool> named;      ///< By node: whether the user chose that precision for it. May be empty.
  std::set<NodeId> float32;     ///< The float nodes that stay float32, whatever the type of the others.
  bool full_placement = false;
  bool per_channel = true;
  int64_t block_size = 0;                ///< For the precisions and ops that take blocks; 0 for a scale per channel.
  std::map<ValueId, DType> input_types;  ///< For the model's own inputs that do not stay as they are.
  std::map<ValueId, DType> output_types;
  std::map<ValueId, GivenRange> ranges;
  /// By node: an integer layer that writes floats, as the range of its output is not known. May be empty.
  std::vector<bool> float_outputs;
};

/// Applies GLOB=PRECISION and op:TYPE=PRECISION in order, to the nodes of `graph` and to those folded into them.
/// A rule that matches none of those, and no node of `original` either, is an error that suggests near names.
void select_layers(Choices& choices, const Graph& graph, const Graph& original, const std::vector<std::string>& rules);

/// Resolves TYPE and NAME=TYPE against the inputs or the outputs. A bare type applies to those that are float32.
std::map<ValueId, DType> select_types(const Graph& graph, const std::vector<ValueId>& ports,
                                      const std::vector<std::string>& rules);

/// How the reason starts for which a node stays float that calibration has not seen.
inline constexpr std::string_view kUnreached = "no sample reached ";

/// Leaves in float each quantized node that reads or writes a value that was infinite, or that no sample reached.
/// Returns a warning per value; none means that the plan can be fitted.
std::vector<std::string> avoid_unusable_values(Choices& choices, const Graph& graph, const Plan& plan,
                                               const Stats& stats);

}  // namespace bitwright
