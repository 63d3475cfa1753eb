#include "bitwright/algorithms/overflow.h"

#include "bitwright/algorithms/on_sample.h"
#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/formats/onnx/runnable.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/ir/uses.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/unreached.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// Half of float16's largest number, which leaves room for the inputs that the samples do not show.
constexpr float kLimit = 32752;

using Magnitudes = std::map<ValueId, float>;
using Reasons = std::map<NodeId, std::string>;

/// The computed values at each node's float16 ports.
std::map<NodeId, std::vector<ValueId>> float16_values(const Graph& graph, const Plan& plan) {
  std::map<NodeId, std::vector<ValueId>> values;
  for (const auto& [port, id] : plan.at) {
    const bool reads = port.side == Port::Side::Input;
    if ((!reads && port.side != Port::Side::Output) || plan.quantizers[id].encoding.scheme.type != DType::Float16) {
      continue;
    }
    const Node& node = graph.nodes[port.owner];
    const ValueId value = (reads ? node.inputs : node.outputs)[port.index];
    if (graph.constant(value) == nullptr) values[port.owner].push_back(value);
  }
  return values;
}

Reasons unsafe_values(const Graph& graph, const std::map<NodeId, std::vector<ValueId>>& values, Magnitudes seen) {
  Reasons reasons;
  for (const auto& [node, own] : values) {
    for (const ValueId id : own) {
      const std::string& name = graph.values[id].name;
      if (seen[id] > kLimit) {
        reasons.emplace(node, fmt::format("'{}' reaches {:.5g}, too large for float16", name, seen[id]));
      } else if (underflows(seen[id], DType::Float16)) {
        reasons.emplace(node, fmt::format("'{}' stays under {:.2g}, too small for float16", name, seen[id]));
      }
    }
  }
  return reasons;
}

Overflow with_unreached(Reasons unsafe, const Graph& graph, const std::map<NodeId, std::vector<ValueId>>& values,
                        const Stats& stats) {
  Overflow found{std::move(unsafe)};
  const std::vector<std::string> names = unreached_bodies(graph, stats);
  for (const auto& [node, own] : values) {
    for (const ValueId id : own) {
      const std::string& name = names[graph.values[id].body];
      if (!name.empty() && !found.unsafe.contains(node)) found.unreached.insert(name);
    }
  }
  return found;
}

/// Of the finite elements, over all samples. A value that none of them reached has no entry.
Magnitudes measure(const Graph& view, const std::set<ValueId>& values, const Samples& samples, const Workers& workers) {
  if (values.empty()) return {};
  const std::vector<ValueId> probes(values.begin(), values.end());
  // Probes leave little to fuse, and the fusion of a spelled-out Gelu drops values that they read.
  const Session session(view, {.optimise = false, .probes = probes});
  Magnitudes seen;
  workers.for_each_then("Looking for overflow", samples.count, [&](size_t index) -> std::function<void()> {
    std::vector<float> own(probes.size(), -1);
    on_sample(samples, index, [&](const Sample& sample) {
      session.observe(sample, [&](const Probed& probed) {
        own[probed.index] = std::max(own[probed.index], extent_of(probed.values).range.magnitude());
      });
    });
    return [&, own = std::move(own)] {
      for (size_t i = 0; i < own.size(); ++i) {
        if (own[i] >= 0) seen[probes[i]] = std::max(seen[probes[i]], own[i]);
      }
    };
  });
  return seen;
}

/// The largest sum of magnitudes among the slices along `axis`, or that of all the weights if it is negative.
float largest_gain(const Tensor& weight, int axis) {
  const Shape& shape = weight.shape();
  std::vector<float> sums(axis >= 0 ? shape[axis] : 1);
  const int64_t run = element_count({shape.begin() + axis + 1, shape.end()});
  const float* next = weight.values<float>().data();
  for (const float* const end = next + weight.size(); next != end;) {
    for (float& sum : sums) {
      for (int64_t i = 0; i < run; ++i) sum += std::abs(*next++);
    }
  }
  set_aside(weight);
  return std::ranges::max(sums);
}

/// Whether the range of a layer's input alone shows that its sums are safe, which spares computing them.
bool is_surely_safe(const Graph& graph, const Node& node, const Traits& traits, Magnitudes& seen) {
  float bound = seen[node.inputs[0]] * largest_gain(graph.values[node.inputs[1]].data, traits.weight_axis);
  for (const int i : traits.all(node, Role::Bias)) {
    const Tensor* bias = graph.constant(node.inputs[i]);
    bound += bias != nullptr ? half_loss(*bias, DType::Float16).magnitude : seen[node.inputs[i]];
  }
  return graph.constant(node.inputs[0]) == nullptr && bound <= kLimit;
}

/// The part of a graph that can be run, and the inner sums of some of its nodes.
class Probing {
 public:
  explicit Probing(const Graph& graph)
      : graph_(graph), view_(onnx_format::runnable_part(graph)), uses_(view_), builder_(view_) {}

  bool runs(NodeId id) const {
    return std::ranges::any_of(graph_.nodes[id].outputs,
                               [&](ValueId output) { return output != kNone && uses_.producer(output) != kNone; });
  }

  void watch(const std::vector<ValueId>& values) { watched_.insert(values.begin(), values.end()); }

  void watch_sums(NodeId id) {
    const ValueId sums = onnx_format::add_inner_sums(builder_, graph_.nodes[id]);
    if (sums != kNone) watched_.insert(sums_[id] = sums);
  }

  /// Adds the nodes whose sums are too large.
  Magnitudes run(const Samples& samples, const Workers& workers, Reasons& reasons) const {
    Magnitudes seen = measure(view_, watched_, samples, workers);
    for (const auto& [node, sums] : sums_) {
      if (!seen.contains(sums) || seen[sums] <= kLimit) continue;
      reasons.emplace(node, fmt::format("its inner sums may reach {:.5g}, too large for float16", seen[sums]));
    }
    return seen;
  }

 private:
  const Graph& graph_;
  Graph view_;
  Uses uses_;
  Builder builder_;
  std::set<ValueId> watched_;
  std::map<NodeId, ValueId> sums_;
};

}  // namespace

Overflow unsafe_in_float16(const Graph& graph, const Plan& plan, const Samples& samples, const Workers& workers) {
  const auto values = float16_values(graph, plan);
  std::map<NodeId, Traits> layers;
  Probing first(graph);
  for (const auto& [id, own] : values) {
    if (!first.runs(id)) continue;
    first.watch(own);
    Traits traits = onnx_format::traits(graph, graph.nodes[id]);
    if (traits.weighted()) {
      layers.emplace(id, std::move(traits));
    } else {
      first.watch_sums(id);
    }
  }
  Reasons by_sums;
  Magnitudes seen = first.run(samples, workers, by_sums);
  Reasons reasons = unsafe_values(graph, values, seen);
  reasons.merge(by_sums);
  Stats reached;
  for (const auto& [node, own] : values) {
    for (const ValueId id : own) reached.values[graph.values[id].name].count = seen.count(id);
  }

  Probing second(graph);
  for (const auto& [id, traits] : layers) {
    if (!reasons.contains(id) && !is_surely_safe(graph, graph.nodes[id], traits, seen)) second.watch_sums(id);
  }
  second.run(samples, workers, reasons);
  return with_unreached(std::move(reasons), graph, values, reached);
}

Overflow unsafe_in_float16(const Graph& graph, const Plan& plan, const Stats& stats) {
  Magnitudes seen;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const auto found = stats.values.find(graph.values[id].name);
    if (found != stats.values.end()) seen[id] = found->second.range.magnitude();
  }
  const auto values = float16_values(graph, plan);
  Reasons reasons = unsafe_values(graph, values, std::move(seen));
  return stats.samples > 0 ? with_unreached(std::move(reasons), graph, values, stats) : Overflow{};
}

}  // namespace bitwright
