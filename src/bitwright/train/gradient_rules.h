// How a gradient passes back through one node. Each family of ops has a table of rules in a file of its own.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitwright/train/term.h"

namespace bitwright::training {

/// A node, as its rule sees it. Its inputs and outputs have the shapes that could be inferred.
struct Backward {
  Builder* builder;
  Node node;
  std::vector<Term> output_gradients;  ///< Empty terms where the loss does not depend on an output.
  std::vector<bool> wanted;            ///< By input: whether it is a real number that depends on a parameter.

  /// Real numbers of any width come as float32, which is also the type of every gradient.
  Term x(size_t index = 0) const;
  Term y(size_t index = 0) const;
  Term dy(size_t index = 0) const { return output_gradients.at(index); }
  bool wants(size_t index) const { return index < wanted.size() && wanted[index]; }
};

/// By input, each in that input's shape. An empty term, or none, is a gradient of zero. Those that are not wanted are
/// dropped with their nodes, so a rule need not ask.
using Gradients = std::vector<Term>;

/// What a rule throws for a form of its op that it does not cover.
struct NoRule {
  std::string form;  ///< "with 3 spatial axes".
};

using Rule = Gradients (*)(const Backward&);
/// By op; those outside the standard domain as "domain.Op".
using Rules = std::map<std::string, Rule>;

/// Convolutions, max pooling, and the ops of train/ops.h.
Rules kernel_rules();
/// Arithmetic, casts, and the ops whose gradient is zero.
Rules elementwise_rules();
/// Activations and softmax.
Rules activation_rules();
Rules matrix_rules();
Rules attention_rules();
/// Reductions and global pools.
Rules reduction_rules();
Rules norm_rules();
/// Ops that move, copy or pick elements.
Rules shape_rules();
/// Average pooling and resizing.
Rules resampling_rules();

/// Those of every family.
const Rules& all_rules();

/// Null if the node's op has no rule.
Rule rule_for(const Node& node);

}  // namespace bitwright::training
