#include "bitwright/algorithms/round_weights.h"

#include "bitwright/algorithms/layer_rounding.h"
#include "bitwright/base/spill.h"
#include "bitwright/ir/builder.h"
#include "bitwright/plan/fit.h"
#include "bitwright/plan/needs.h"
#include "bitwright/plan/shared_matrices.h"

namespace bitwright {
namespace {

/// A layer's moments as they are after equalising.
class Inputs {
 public:
  Inputs(const Moments& moments, std::vector<float> factors) : moments_(moments), factors_(std::move(factors)) {}

  std::vector<float> mean(int64_t group) const {
    std::vector<float> result = moments_.mean(group);
    std::ranges::transform(result, gains(group), result.begin(), std::multiplies());
    return result;
  }

  std::vector<float> second(int64_t group, bool centred) const {
    std::vector<float> result = moments_.second(group, centred);
    const std::vector<float> gain = gains(group);
    for (size_t i = 0; i < gain.size(); ++i) {
      for (size_t j = 0; j < gain.size(); ++j) result[i * gain.size() + j] *= gain[i] * gain[j];
    }
    return result;
  }

  /// The less data there is for the width, the more of the moments is chance. Coarse grids suffer most from that.
  float damping(int bits) const {
    return 0.005F + (bits < 7 ? 0.3F : 0.05F) * static_cast<float>(moments_.width) / static_cast<float>(moments_.count);
  }

 private:
  std::vector<float> gains(int64_t group) const {
    const int64_t depth = std::ssize(factors_) / moments_.groups;
    std::vector<float> gain(moments_.width);
    for (int64_t i = 0; i < moments_.width; ++i) gain[i] = 1 / factors_[group * depth + i % depth];
    return gain;
  }

  const Moments& moments_;
  std::vector<float> factors_;
};

void round_with_data(LayerRounding& layer, const Inputs& inputs, const Traits& traits, Tensor* bias,
                     float more_damping) {
  const int64_t width = traits.window.width();
  std::vector<std::vector<float>> moments;
  std::vector<float> importance;
  for (int64_t group = 0; group < traits.groups; ++group) {
    // Without a bias to take up the mean error, the rounding has to.
    moments.push_back(inputs.second(group, bias != nullptr));
    for (int64_t i = 0; i < width; ++i) importance.push_back(std::max(moments.back()[i * width + i], 0.0F));
  }
  layer.choose_scales(importance);
  std::vector<float> lost;
  for (int64_t group = 0; group < traits.groups; ++group) {
    const std::vector<float> own = layer.round_group(group, std::move(moments[group]), inputs.mean(group),
                                                     inputs.damping(layer.bits()) + more_damping);
    lost.insert(lost.end(), own.begin(), own.end());
  }
  if (bias == nullptr) return;
  std::ranges::transform(lost, bias->values<float>(), lost.begin(), std::plus());
  *bias = Tensor::list(std::move(lost));
}

/// A weight to round, and the other copies of it.
struct Task {
  NodeId node;
  Traits traits;
  std::vector<MatrixUse> shared;  ///< Starts with its own use, unless it is empty.
};

class WeightRounder {
 public:
  WeightRounder(Graph& graph, Plan& plan, const Format& format, const Stats& stats, const Equalisation& equalisation)
      : graph_(graph), plan_(plan), format_(format), stats_(stats), equalisation_(equalisation) {}

  /// The widest come first, as they take longest.
  std::vector<Task> tasks() const {
    std::map<NodeId, std::vector<MatrixUse>> sets;
    for (const auto& set : shared_matrices(graph_, format_, plan_)) {
      for (const MatrixUse& use : set) sets[use.node];
      sets[set[0].node] = set;
    }
    std::vector<Task> all;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      Task task{id, format_.traits(graph_, graph_.nodes[id])};
      const QuantizerId quantizer = plan_.id_at(Port::input(id, task.traits.find(Role::Weight)));
      if (task.traits.weight_order.empty() || quantizer == kNone) continue;
      if (std::holds_alternative<Pinned>(plan_.quantizers[quantizer].source)) continue;
      if (!stats_.patches.empty() && !stats_.patches.contains(patches_key(graph_, graph_.nodes[id], task.traits)))
        continue;
      if (const auto set = sets.find(id); set != sets.end()) {
        if (set->second.empty()) continue;
        task.shared = set->second;
      }
      all.push_back(std::move(task));
    }
    std::ranges::stable_sort(all, std::greater(), [](const Task& task) { return task.traits.window.width(); });
    return all;
  }

  void round(const Task& task, bool thorough) {
    const Node& node = graph_.nodes[task.node];
    const int index = task.traits.find(Role::Weight);
    Quantizer& quantizer = plan_.quantizers[plan_.id_at(Port::input(task.node, index))];
    Tensor& weight = graph_.values[node.inputs[index]].data;
    LayerRounding layer(weight, task.traits, quantizer, thorough);
    set_aside(weight);

    Moments merged;
    const Moments* moments = moments_of(task.node);
    ValueId bias = node.input(task.traits.bias_slot);
    for (const MatrixUse& use : task.shared) {
      if (const Moments* own = use.is_table ? nullptr : moments_of(use.node)) merged.merge(*own);
      if (!use.is_table && use.node != task.node) bias = kNone;
    }
    if (merged.count > 0) moments = &merged;

    if (moments != nullptr) {
      // Errors that cancel in a layer's outputs are plain errors to a table.
      const float more_damping = std::ranges::any_of(task.shared, &MatrixUse::is_table) ? 0.3F : 0;
      round_with_data(layer, Inputs(*moments, equalisation_.of_inputs(node, task.traits)), task.traits,
                      bias != kNone ? &graph_.values[bias].data : nullptr, more_damping);
    } else {
      layer.choose_scales({});
      layer.round_without_data();
    }
    if (layer.changed()) weight = spilled(layer.take_weight());
    quantizer.source = Pinned{};
    for (size_t i = 1; i < task.shared.size(); ++i) follow(task.shared[0], task.shared[i]);
  }

 private:
  const Moments* moments_of(NodeId id) const {
    const Traits traits = format_.traits(graph_, graph_.nodes[id]);
    const auto found = stats_.patches.find(patches_key(graph_, graph_.nodes[id], traits));
    if (found == stats_.patches.end()) return nullptr;
    const Moments& moments = found->second;
    const bool usable = moments.count > 0 && moments.groups == traits.groups &&
                        moments.width == traits.window.width() && traits.output_channels % traits.groups == 0;
    return usable ? &moments : nullptr;
  }

  /// A layer keeps its own grid if its kernel needs another.
  void follow(const MatrixUse& leader, const MatrixUse& use) {
    const Quantizer& led = plan_.quantizers[plan_.id_at(leader.port())];
    Quantizer& own = plan_.quantizers[plan_.id_at(use.port())];
    const Shape& shape = graph_.values[leader.value(graph_)].data.shape();
    Encoding encoding = use.row_axis == leader.row_axis ? led.encoding : transposed(led.encoding, shape);
    own.source = Pinned{};
    if (!use.is_table && (encoding.scheme != own.encoding.scheme || led.pair_limit != own.pair_limit)) {
      return round({use.node, format_.traits(graph_, graph_.nodes[use.node])}, false);
    }
    own.encoding = std::move(encoding);
    copy_matrix(graph_, leader, use);
  }

  Graph& graph_;
  Plan& plan_;
  const Format& format_;
  const Stats& stats_;
  const Equalisation& equalisation_;
};

}  // namespace

void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers, const Stats& stats,
                   const Equalisation& equalisation, bool thorough) {
  WeightRounder rounder(graph, plan, format, stats, equalisation);
  const std::vector<Task> tasks = rounder.tasks();
  workers.for_each("rounding", tasks.size(), [&](size_t turn) { rounder.round(tasks[turn], thorough); });
  fit_biases(plan, graph);
}

Graph with_biases(Graph graph, const Format& format) {
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    if (traits.kind != OpKind::Layer || traits.bias_slot < 0 || node.input(traits.bias_slot) != kNone) continue;
    const Value& weight = graph.values[node.inputs[traits.find(Role::Weight)]];
    if (weight.dtype != DType::Float32 || !traits.obstacle.empty()) continue;
    builder.enter(node.body);
    node.inputs.resize(std::max<size_t>(node.inputs.size(), traits.bias_slot + 1), kNone);
    node.inputs[traits.bias_slot] =
        builder.constant(weight.name + "_bias", Tensor::zeros(DType::Float32, {traits.output_channels}));
  }
  return graph;
}

}  // namespace bitwright
