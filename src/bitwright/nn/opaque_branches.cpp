#include "bitwright/nn/opaque_branches.h"

#include <algorithm>

#include "bitwright/ir/tidy.h"
#include "bitwright/train/term.h"

namespace bitwright::nn {
namespace {

using training::op;
using training::Term;

/// `x` reshaped to its own sizes, plus a zero that is not known until the condition is.
Term hidden(Term x, Term condition) {
  const Term flag = cast(condition, DType::Int64);
  const Term zero = reshape(flag, {1}) * x.integers({0});
  return op("Reshape", {x, op("Shape", {x}) + zero});
}

}  // namespace

Graph with_opaque_branches(Graph graph) {
  const auto is_fixed = [&](ValueId id) { return graph.values[id].static_shape().has_value(); };
  if (std::ranges::all_of(graph.feeds(), is_fixed)) return graph;
  Builder builder(graph);
  for (NodeId owner = 0, count = graph.node_count(); owner < count; ++owner) {
    if (!graph.nodes[owner].is("If") || graph.nodes[owner].body != kMainBody) continue;
    const Term condition{&builder, graph.nodes[owner].inputs.at(0)};
    std::map<ValueId, Term> copies;
    // The nodes of its bodies come just before it.
    for (NodeId id = owner - 1; id >= 0 && graph.nodes[id].body != kMainBody; --id) {
      for (size_t i = 0; i < graph.nodes[id].inputs.size(); ++i) {
        const Term x{&builder, graph.nodes[id].inputs[i]};
        if (!x || x.value().body != kMainBody || !is_float(x.value().dtype) || is_fixed(x.id)) continue;
        if (!copies[x.id]) copies[x.id] = hidden(x, condition);
        graph.nodes[id].inputs[i] = copies[x.id].id;
      }
    }
  }
  return sorted(std::move(graph));
}

}  // namespace bitwright::nn
