// Cutting a student into stretches of a few layers, where few values pass.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright {

struct Block {
  /// What it reads that depends on the sample: the model's inputs and values of earlier blocks.
  std::vector<ValueId> inputs;
  /// The float values that it hands on or returns.
  std::vector<ValueId> outputs;
  /// The places among `parts` of those that no earlier block reads.
  std::vector<size_t> parts;
};

/// Blocks of at least two layers, in running order; a deep model gets about `most`. A block ends where one value
/// passes, as after a residual sum, or if it has grown long, where several do. Its outputs are values that
/// `exact`, the float model in its own format, computes: only those have one name in every view of it. `view` and
/// `parts` are a Student's, with the shapes inferred.
std::vector<Block> split_into_blocks(const Graph& view, const std::vector<ValueId>& parts, const Graph& exact,
                                     int most);

}  // namespace bitwright
