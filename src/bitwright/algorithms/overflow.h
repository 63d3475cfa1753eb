// The nodes whose numbers float16 cannot hold, as the float model shows them.
#pragma once

#include <set>

#include "bitwright/data/samples.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

struct Overflow {
  /// Of the nodes with a float16 port, each that reads, writes or sums up more than half of that type's largest number,
  /// or has a value that lies wholly below its normal ones; with the reason.
  std::map<NodeId, std::string> unsafe;
  /// The branches in which other such nodes lie, and that no sample reached.
  std::set<std::string> unreached;
};

/// `graph` is an ONNX graph.
Overflow unsafe_in_float16(const Graph& graph, const Plan& plan, const Samples& samples, const Workers& workers);

/// The same from statistics, which show the values but not the sums.
Overflow unsafe_in_float16(const Graph& graph, const Plan& plan, const Stats& stats);

}  // namespace bitwright
