#include "bitwright/plan/smooth.h"

#include <numeric>

#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/plan/channel_fold.h"
#include "bitwright/plan/needs.h"
#include "bitwright/plan/norm_outliers.h"
#include "bitwright/plan/smoothing_factors.h"

namespace bitwright {
namespace {

/// A product of its own takes one or two percent of a layer's time.
constexpr float kLeastGainForANodeDb = 2;

using Floats = std::vector<float>;

/// What is to be done for one group.
struct Step {
  DenseGroup group;
  Smoothing smoothing;  ///< Without factors if nothing is.
  Floats gains;         ///< One over the factors.
  bool shifts = false;
  std::vector<std::optional<ChannelFold>> folds;  ///< By input.
  std::vector<ValueId> biases;                    ///< By layer.
};

void decide(Step& step, const Graph& graph, const Format& format, const Plan& plan, const Stats& stats,
            const FoldFinder& finder) {
  const DenseGroup& group = step.group;
  const ColumnSummary columns = group.columns(graph, stats).with_headroom();
  if (columns.ranges.empty()) return;
  for (const ValueId input : group.inputs) step.folds.push_back(finder.before(input, group));
  step.shifts = std::ranges::all_of(step.folds, [](const auto& fold) { return fold && fold->offset != kNone; });
  for (const MatrixUse& layer : group.layers) {
    step.biases.push_back(finder.bias_of(layer));
    const Traits traits = format.traits(graph, graph.nodes[layer.node]);
    // A new sum cannot come after a fused clamp or a quantized output.
    const bool open = traits.clamp == Range::unbounded() && plan.id_at(Port::output(layer.node, 0)) == kNone;
    const bool has_own = traits.bias_slot >= 0 && graph.nodes[layer.node].input(traits.bias_slot) != kNone;
    if (!open && !has_own) step.shifts = false;
  }

  const MatrixUse& first = group.layers[0];
  const Scheme& weights = plan.encoding_at(first.port())->scheme;
  const Encoding* input =
      plan.encoding_at(Port::input(first.node, format.traits(graph, graph.nodes[first.node]).find(Role::Data)));
  const SmoothingGoal goal{
      .input = input != nullptr ? std::optional(input->scheme) : std::nullopt,
      .weights = weights,
      .block = weights.granularity.blockwise() ? weights.granularity.block[1 - first.row_axis] : group.channels,
      .weight_share = stats.patches.empty() ? 1 : kSecondOrderShare,
      .shifts = step.shifts,
      .tied = !group.tables.empty()};
  Smoothing best = best_smoothing(columns, DenseWeights(graph, group), goal);
  const bool is_free = std::ranges::all_of(step.folds, &std::optional<ChannelFold>::has_value);
  if (best.gain_db <= (is_free ? 0 : kLeastGainForANodeDb)) return;
  step.smoothing = std::move(best);
  for (const float factor : step.smoothing.factors) step.gains.push_back(1 / factor);
}

/// Both factors are optional.
Tensor scaled(const Tensor& matrix, int row_axis, const Floats* rows, const Floats* columns) {
  const Floats* outer = row_axis == 0 ? rows : columns;
  const Floats* inner = row_axis == 0 ? columns : rows;
  Floats values = matrix.to_vector<float>();
  const size_t length = matrix.shape()[1];
  const Floats ones(length, 1);
  for (size_t line = 0; line * length < values.size(); ++line) {
    const float own = outer != nullptr ? (*outer)[line] : 1;
    const float* others = inner != nullptr ? inner->data() : ones.data();
    for (size_t i = 0; i < length; ++i) values[line * length + i] *= own * others[i];
  }
  return {matrix.shape(), std::move(values)};
}

Floats product(const Tensor& matrix, int row_axis, const Floats& vector) {
  const auto values = matrix.values<float>();
  const size_t length = matrix.shape()[1];
  std::vector<double> sums(matrix.shape()[row_axis]);
  for (size_t line = 0; line * length < values.size(); ++line) {
    const auto own = values.subspan(line * length, length);
    if (row_axis == 0) sums[line] = std::inner_product(own.begin(), own.end(), vector.begin(), 0.0);
    for (size_t i = 0; row_axis == 1 && i < length; ++i) sums[i] += own[i] * vector[line];
  }
  set_aside(matrix);
  return {sums.begin(), sums.end()};
}

/// Collects the changes of all groups first, as one constant may take part in two of them.
class Smoother {
 public:
  Smoother(Graph& graph, const Format& format, Stats& stats)
      : graph_(graph), format_(format), stats_(stats), builder_(graph) {}

  void add(const Step& step) {
    const DenseGroup& group = step.group;
    for (size_t i = 0; i < group.inputs.size(); ++i) smooth_input(step, group.inputs[i], step.folds[i]);
    for (size_t i = 0; i < group.layers.size(); ++i) {
      MatrixChange& change = matrix(group.layers[i]);
      change.columns = &step.smoothing.factors;
      if (!step.shifts) continue;
      change.offsets = &step.smoothing.offsets;
      change.has_new_bias = step.biases[i] == kNone;
      change.bias = change.has_new_bias ? new_bias(group.layers[i]) : step.biases[i];
    }
    for (const MatrixUse& table : group.tables) {
      matrix(table).columns = &step.smoothing.factors;
      append(table.node, format_.product_op, step.gains);
    }
  }

  void finish(const Workers& workers) {
    std::vector<MatrixChange*> all;
    for (auto& [node, change] : matrices_) all.push_back(&change);
    workers.for_each("smoothing", all.size(), [&](size_t index) {
      const MatrixChange& change = *all[index];
      Tensor& weight = graph_.values[change.use.value(graph_)].data;
      if (change.offsets != nullptr) {
        const Floats lost = product(weight, change.use.row_axis, *change.offsets);
        const Floats* gains = change.has_new_bias ? change.rows : nullptr;
        edit(change.bias,
             [&](size_t i, float bias) { return (bias + lost[i]) * (gains != nullptr ? (*gains)[i] : 1); });
      }
      set_aside(std::exchange(weight, spilled(scaled(weight, change.use.row_axis, change.rows, change.columns))));
    });
    for (const auto& [fold, step] : folds_) {
      for (const ValueId id : fold->constants) {
        const bool shifts = step->shifts && id == fold->offset;
        edit(id, [&, own = step](size_t i, float old) {
          return (old - (shifts ? own->smoothing.offsets[i] : 0)) * own->gains[i];
        });
      }
    }
    workers.for_each("", moments_.size(), [&](size_t index) {
      const auto [moments, step] = moments_[index];
      moments->transform(step->smoothing.offsets, step->gains);
    });
  }

 private:
  struct MatrixChange {
    MatrixUse use;
    const Floats* rows = nullptr;
    const Floats* columns = nullptr;
    const Floats* offsets = nullptr;  ///< Of its input, which `bias` makes up for.
    ValueId bias = kNone;
    bool has_new_bias = false;
  };

  MatrixChange& matrix(const MatrixUse& use) {
    return matrices_.try_emplace(use.node, MatrixChange{use}).first->second;
  }

  template <class Function>
  void edit(ValueId constant, Function function) {
    Tensor& data = graph_.values[constant].data;
    Floats values = data.to_vector<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = function(i, values[i]);
    data = Tensor(data.shape(), std::move(values));
  }

  void smooth_input(const Step& step, ValueId input, const std::optional<ChannelFold>& fold) {
    ValueId smoothed = input;
    if (fold) {
      folds_.emplace_back(&*fold, &step);
      if (fold->layer) matrix(*fold->layer).rows = &step.gains;
    } else {
      builder_.enter(graph_.values[input].body);
      smoothed = builder_.add_like(input, "_smooth");
      const ValueId gains = builder_.constant(graph_.values[input].name + "_gain", Tensor::list(step.gains));
      builder_.add(Node{format_.product_op, {input, gains}, {smoothed}});
    }
    ValueStats seen = smoothed_stats(stats_.values.at(graph_.values[input].name), step);
    stats_.values[graph_.values[smoothed].name] = std::move(seen);

    bool has_moments = false;
    for (const MatrixUse& layer : step.group.layers) {
      Node& node = graph_.nodes[layer.node];
      const Traits traits = format_.traits(graph_, node);
      ValueId& read = node.inputs[traits.find(Role::Data)];
      if (read != input) continue;
      auto entry = has_moments ? decltype(stats_.patches)::node_type{}
                               : stats_.patches.extract(patches_key(graph_, node, traits));
      read = smoothed;
      if (entry.empty()) continue;
      entry.key() = patches_key(graph_, node, traits);
      moments_.emplace_back(&stats_.patches.insert(std::move(entry)).position->second, &step);
      has_moments = true;
    }
  }

  /// Only what can be derived: its range has no outliers left to clip.
  static ValueStats smoothed_stats(const ValueStats& seen, const Step& step) {
    ValueStats result{.count = seen.count, .shape = seen.shape};
    result.columns = seen.columns.moved(step.smoothing.offsets, step.gains);
    result.range = seen.columns.with_headroom().moved(step.smoothing.offsets, step.gains).range();
    return result;
  }

  ValueId new_bias(const MatrixUse& layer) {
    const Floats zeros(graph_.values[layer.value(graph_)].data.shape()[layer.row_axis]);
    const int slot = format_.traits(graph_, graph_.nodes[layer.node]).bias_slot;
    if (slot < 0) return append(layer.node, format_.sum_op, zeros);
    builder_.enter(graph_.nodes[layer.node].body);
    std::vector<ValueId>& inputs = graph_.nodes[layer.node].inputs;
    inputs.resize(std::max<size_t>(inputs.size(), slot + 1), kNone);
    return inputs[slot] = builder_.constant(graph_.values[layer.value(graph_)].name + "_bias", Tensor::list(zeros));
  }

  /// Puts an op with a new constant, which it returns, between a node and its output.
  ValueId append(NodeId id, const std::string& op, const Floats& numbers) {
    builder_.enter(graph_.nodes[id].body);
    const ValueId output = graph_.nodes[id].outputs[0];
    graph_.nodes[id].name = graph_.label(graph_.nodes[id]).name;
    const ValueId raw = graph_.nodes[id].outputs[0] = builder_.add_like(output, "_smooth");
    const ValueId constant =
        builder_.constant(graph_.values[output].name + "_" + lower_case(op), Tensor::list(numbers));
    builder_.add(Node{op, {raw, constant}, {output}});
    return constant;
  }

  Graph& graph_;
  const Format& format_;
  Stats& stats_;
  Builder builder_;
  std::map<NodeId, MatrixChange> matrices_;
  std::vector<std::pair<const ChannelFold*, const Step*>> folds_;
  std::vector<std::pair<Moments*, const Step*>> moments_;
};

Graph smoothed(Graph graph, const Format& format, const std::vector<Step>& steps, Stats& stats,
               const Workers& workers) {
  if (steps.empty()) return graph;
  Smoother smoother(graph, format, stats);
  for (const Step& step : steps) smoother.add(step);
  smoother.finish(workers);
  return tidy(std::move(graph));
}

}  // namespace

Graph smooth(Graph graph, const Format& format, const Plan& plan, Stats& stats, const Workers& workers) {
  std::vector<Step> steps;
  for (DenseGroup& group : dense_groups(graph, format, plan)) steps.push_back({std::move(group)});
  const FoldFinder finder(graph, format, plan);
  workers.for_each("", steps.size(), [&](size_t index) { decide(steps[index], graph, format, plan, stats, finder); });
  std::erase_if(steps, [](const Step& step) { return step.gains.empty(); });
  return smoothed(std::move(graph), format, steps, stats, workers);
}

Graph smooth_by_gains(Graph graph, const Format& format, const Plan& plan, const Workers& workers) {
  const Uses uses(graph);
  const FoldFinder finder(graph, format, plan);
  std::vector<Step> steps;
  Stats unseen;
  for (const DenseGroup& group : dense_groups(graph, format, plan)) {
    const NodeId first = group.layers[0].node;
    const QuantizerId input = plan.id_at(Port::input(first, format.traits(graph, graph.nodes[first]).find(Role::Data)));
    if (input == kNone || !std::holds_alternative<Dynamic>(plan.quantizers[input].source)) continue;
    const Floats factors = factors_from_gains(graph, format, uses, group);
    if (factors.empty()) continue;
    Step& step = steps.emplace_back(Step{group, {Floats(factors.size()), factors}});
    for (const float factor : factors) step.gains.push_back(1 / factor);
    step.folds.push_back(finder.before(group.inputs[0], group));
    unseen.values[graph.values[group.inputs[0]].name];
  }
  return smoothed(std::move(graph), format, steps, unseen, workers);
}

}  // namespace bitwright
