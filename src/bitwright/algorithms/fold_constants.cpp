#include "bitwright/algorithms/fold_constants.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "bitwright/base/error.h"
#include "bitwright/base/spill.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// A result may have more elements than its operands together, up to this many.
constexpr double kSmallResult = 1 << 14;
/// A session holds its operands and two copies of its results, so it is given about this many elements at most.
constexpr double kSessionElements = 1 << 24;
/// Each round goes over the whole graph. What is left after the last is still computed correctly at run time.
constexpr int kMaxRounds = 64;

bool is_never_folded(const Node& node) {
  static const std::set<std::string_view> ops{"Bernoulli",   "Constant",       "DequantizeLinear",     "Dropout",
                                              "Multinomial", "QuantizeLinear", "DynamicQuantizeLinear"};
  return !node.domain.empty() || node.op.starts_with("Random") || ops.contains(node.op) || !node.bodies().empty();
}

/// Ops that are safe to run without knowing the shape of the result.
bool never_grows(const Node& node) {
  static const std::set<std::string_view> ops{"Cast",    "Compress", "Concat",    "Flatten", "Identity", "Neg",
                                              "NonZero", "Reshape",  "Shape",     "Size",    "Slice",    "Split",
                                              "Sqrt",    "Squeeze",  "Transpose", "Unique",  "Unsqueeze"};
  return ops.contains(node.op);
}

/// Of all the values together; those of unknown shape count as `unknown`.
double elements(const Graph& graph, const std::vector<ValueId>& ids, double unknown) {
  double sum = 0;
  for (const ValueId id : ids) {
    if (id == kNone) continue;
    const std::optional<Shape> shape = graph.values[id].static_shape();
    double count = shape ? 1 : unknown;
    for (const int64_t size : shape.value_or(Shape{})) count *= static_cast<double>(size);
    sum += count;
  }
  return sum;
}

/// What no result may pass. A chain of nodes that each double their operand would fill any memory.
double ceiling_of(const Graph& graph) {
  constexpr double kCopies = 4;
  double stored = 1 << 18;
  for (const Value& value : graph.values) stored += static_cast<double>(value.data.size());
  return kCopies * stored;
}

bool stays_small(const Graph& graph, const Node& node, double ceiling) {
  if (elements(graph, node.outputs, 0) > ceiling) return false;
  const double results = elements(graph, node.outputs, std::numeric_limits<double>::infinity());
  return never_grows(node) || results <= std::max(kSmallResult, elements(graph, node.inputs, 0));
}

/// The result of a Shape or Size, if the sizes that it reads are fixed.
Tensor measured(const Graph& graph, const Node& node) {
  if ((!node.is("Shape") && !node.is("Size")) || node.input(0) == kNone) return {};
  const Value& x = graph.values[node.inputs[0]];
  if (!x.shape) return {};
  const int64_t rank = x.rank();
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(node.get<int64_t>("start"));
  const int64_t end = std::max(start, bound(node.get("end", rank)));
  Shape sizes = sizes_of(Dims(x.shape->begin() + start, x.shape->begin() + end));
  if (std::ranges::find(sizes, -1) != sizes.end()) return {};
  return node.is("Size") ? Tensor::scalar(element_count(sizes)) : Tensor::list(std::move(sizes));
}

/// The result of a Transpose of a weight, or of a Cast of one to float32. These need no session and its copies.
Tensor rearranged(const Graph& graph, const Node& node) {
  const Tensor* weight = graph.constant(node.input(0));
  if (weight == nullptr || !is_float(weight->dtype()) || weight->size() <= std::llround(kSmallResult)) return {};
  Tensor result;
  if (node.is("Cast") && node.get<int64_t>("to") == onnx_format::onnx_type(DType::Float32)) {
    result = weight->cast(DType::Float32);
  } else if (node.is("Transpose")) {
    Shape axes(weight->rank());
    std::iota(axes.begin(), axes.end(), 0);
    const Shape order = node.get("perm", Shape(axes.rbegin(), axes.rend()));
    if (std::ranges::is_permutation(order, axes)) result = weight->transposed({order.begin(), order.end()});
  }
  set_aside(*weight);
  return spilled(std::move(result));
}

/// One pass over a graph with inferred shapes. It leaves the graph untidy.
class Round {
 public:
  /// `failed` holds the first outputs of the nodes that the runtime rejected.
  Round(Graph& graph, double ceiling, std::unordered_set<ValueId>& failed, const Workers& workers)
      : graph_(&graph), uses_(graph), ceiling_(ceiling), failed_(&failed), workers_(&workers) {}

  /// Returns whether anything was folded.
  bool run() {
    std::vector<NodeId> rest;
    for (NodeId id = 0; id < graph_->node_count(); ++id) {
      Node& node = graph_->nodes[id];
      if (node.outputs.empty()) continue;
      Tensor result = measured(*graph_, node);
      if (!result && node.outputs[0] != kNone) result = rearranged(*graph_, node);
      if (result) {
        workers_->poll();
        graph_->values[node.outputs[0]].set_data(std::move(result));
        node.remove();
        folded_ = true;
      } else {
        rest.push_back(id);
      }
    }
    fold(rest);
    return folded_;
  }

 private:
  /// Folds all that it can in one session. If that fails it goes on by halves, to leave out only the nodes at fault.
  void fold(std::span<const NodeId> candidates) {
    workers_->poll();
    const std::vector<NodeId> nodes = computable(candidates);
    if (nodes.empty() || (fits_a_session(nodes) && evaluate(nodes))) return;
    if (nodes.size() == 1) {
      failed_->insert(graph_->nodes[nodes[0]].outputs[0]);
      return;
    }
    fold(std::span(nodes).first(nodes.size() / 2));
    fold(std::span(nodes).subspan(nodes.size() / 2));
  }

  bool fits_a_session(const std::vector<NodeId>& nodes) const {
    double sum = 0;
    for (const NodeId id : nodes) sum += elements(*graph_, graph_->nodes[id].inputs, 0);
    return nodes.size() == 1 || sum <= kSessionElements;
  }

  std::vector<NodeId> computable(std::span<const NodeId> candidates) const {
    std::vector<NodeId> nodes;
    std::unordered_set<ValueId> computed{kNone};
    const auto known = [&](ValueId id) { return graph_->constant(id) != nullptr || computed.contains(id); };
    for (const NodeId id : candidates) {
      const Node& node = graph_->nodes[id];
      if (!std::ranges::all_of(node.inputs, known) || is_never_folded(node)) continue;
      if (failed_->contains(node.outputs[0]) || !stays_small(*graph_, node, ceiling_)) continue;
      nodes.push_back(id);
      computed.insert(node.outputs.begin(), node.outputs.end());
    }
    return nodes;
  }

  /// The outputs of `nodes`, which are sorted, that something else needs.
  std::vector<ValueId> results_of(const std::vector<NodeId>& nodes) const {
    const auto outside = [&](Use use) { return !std::ranges::binary_search(nodes, use.node); };
    std::vector<ValueId> results;
    for (const NodeId id : nodes) {
      std::ranges::copy_if(graph_->nodes[id].outputs, std::back_inserter(results), [&](ValueId output) {
        return output != kNone && (uses_.returned(output) || std::ranges::any_of(uses_.readers(output), outside));
      });
    }
    return results;
  }

  /// A graph of one body, with only `nodes` and their values.
  Graph extract(const std::vector<NodeId>& nodes, const std::vector<ValueId>& results) const {
    Graph part{.opsets = graph_->opsets, .extra = graph_->extra};
    std::unordered_map<ValueId, ValueId> new_ids{{kNone, kNone}};
    const auto carry = [&](std::vector<ValueId> ids) {
      for (ValueId& id : ids) {
        const auto [entry, is_new] = new_ids.emplace(id, static_cast<ValueId>(part.values.size()));
        if (is_new) {
          Value& value = part.values.emplace_back(Value{.name = graph_->values[id].name});
          if (const Tensor* data = graph_->constant(id)) value.set_data(*data);
        }
        id = entry->second;
      }
      return ids;
    };
    for (const NodeId id : nodes) {
      const Node& node = graph_->nodes[id];
      part.nodes.push_back({node.op, carry(node.inputs), carry(node.outputs), node.attributes});
    }
    part.main().outputs = carry(results);
    return part;
  }

  bool evaluate(const std::vector<NodeId>& nodes) {
    require_onnxruntime();
    const std::vector<ValueId> results = results_of(nodes);
    std::vector<Tensor> tensors;
    try {
      tensors = Session(extract(nodes, results), {.optimise = false}).run({});
    } catch (const Error&) {
      return false;
    }
    if (std::ranges::any_of(tensors, std::logical_not{})) return false;
    for (size_t i = 0; i < results.size(); ++i) graph_->values[results[i]].set_data(spilled(std::move(tensors[i])));
    for (const NodeId id : nodes) graph_->nodes[id].remove();
    folded_ = true;
    return true;
  }

  Graph* graph_;
  Uses uses_;
  double ceiling_;
  std::unordered_set<ValueId>* failed_;
  const Workers* workers_;
  bool folded_ = false;
};

}  // namespace

Graph fold_constants(Graph graph, const Workers& workers) {
  graph = onnx_format::infer_shapes(tidy(std::move(graph)));
  const double ceiling = ceiling_of(graph);
  std::unordered_set<ValueId> failed;
  for (int round = 0; round < kMaxRounds && Round(graph, ceiling, failed, workers).run(); ++round) {
    graph = onnx_format::infer_shapes(tidy(std::move(graph)));
  }
  return graph;
}

}  // namespace bitwright
