#include "bitwright/algorithms/round_weights.h"

#include <utility>

#include "bitwright/ir/builder.h"
#include "bitwright/ir/weight_matrix.h"
#include "bitwright/numerics/pairs.h"
#include "bitwright/numerics/row_rounding.h"
#include "bitwright/numerics/second_order.h"
#include "bitwright/plan/fit.h"
#include "bitwright/plan/needs.h"

namespace bitwright {
namespace {

/// One layer's weights as a row-major matrix, on their way to the grid.
class Layer {
 public:
  Layer(const Tensor& weight, const Traits& traits, Quantizer& quantizer)
      : traits_(traits),
        encoding_(quantizer.encoding),
        pair_limit_(quantizer.pair_limit),
        matrix_(weight.shape(), traits),
        shared_(encoding_.scheme.granularity.per_tensor()),
        blocks_(shared_ ? 1 : std::ssize(encoding_.scale) / matrix_.rows()),
        length_(blocks_ > 1 ? encoding_.scheme.granularity.block[1 - traits.weight_axis] : matrix_.columns()),
        values_(weight.size()) {
    for (int64_t r = 0; r < matrix_.rows(); ++r) matrix_.read_row(weight.values<float>(), r, row(r));
  }

  int bits() const { return encoding_.scheme.bits; }

  /// `importance` has an entry per group and column, or none.
  void choose_scales(std::span<const float> importance) {
    if (shared_) return choose_shared_scale();
    for (int64_t r = 0; r < matrix_.rows(); ++r) {
      for (int64_t b = 0; b < blocks_; ++b) {
        float& scale = encoding_.scale[index(r, b)];
        if (encoding_.scheme.bits < 7) {
          const int64_t first = r / group_rows() * matrix_.columns() + b * length_;
          const auto own = importance.empty() ? importance : importance.subspan(first, block(r, b).size());
          const float best = least_error_scale(block(r, b), own, scale, encoding_.steps(index(r, b)));
          // Second-order rounding makes up for rounding far better than for clipping, so it prefers a wider grid.
          scale = encoding_.scheme.storable(own.empty() ? best : std::min(1.2F * best, scale));
        }
        if (pair_limit_ > 0) scale = scale_for_pairs(block(r, b), scale, pair_limit_);
      }
    }
  }

  void round_without_data() {
    const int64_t channels = std::min(length_, traits_.input_channels / traits_.groups);
    for (int64_t r = 0; r < matrix_.rows(); ++r) {
      for (int64_t b = 0; b < blocks_; ++b) {
        round_row(block(r, b), blocks_ > 1 ? std::ssize(block(r, b)) : channels,
                  {encoding_.scale[index(r, b)], encoding_.steps(index(r, b)), pair_limit_});
      }
    }
  }

  /// Returns what each of the group's outputs loses on average.
  std::vector<float> round_group(int64_t group, std::vector<float> moments, std::span<const float> mean,
                                 float damping) {
    const int64_t first = group * group_rows();
    const std::vector<float> trials = scale_trials();
    MatrixGrid grid{.block = length_, .pair_limit = pair_limit_};
    std::vector<float> tried;
    for (int64_t r = first; r < first + group_rows(); ++r) {
      grid.steps.insert(grid.steps.end(), trials.size(), encoding_.steps(index(r, 0)));
      for (size_t t = 0; t < trials.size(); ++t) tried.insert(tried.end(), row(r).begin(), row(r).end());
    }
    for (int64_t b = 0; b < blocks_; ++b) {
      for (int64_t r = first; r < first + group_rows(); ++r) {
        for (const float trial : trials) grid.scales.push_back(encoding_.scale[index(r, b)] * trial);
      }
    }
    const std::vector<float> losses = round_second_order(tried, std::move(moments), grid, damping);

    std::vector<float> lost;
    for (int64_t i = 0; i < group_rows(); ++i) {
      const auto own = std::span(losses).subspan(i * trials.size(), trials.size());
      const size_t best = std::ranges::min_element(own) - own.begin();
      encoding_.scale[index(first + i, 0)] *= trials[best];
      const float* rounded = &tried[(i * trials.size() + best) * mean.size()];
      double sum = 0;
      for (size_t k = 0; k < mean.size(); ++k) {
        sum += static_cast<double>(std::exchange(row(first + i)[k], rounded[k]) - rounded[k]) * mean[k];
      }
      lost.push_back(static_cast<float>(sum));
    }
    return lost;
  }

  Tensor weight(const Shape& shape) {
    std::vector<float> result(values_.size());
    for (int64_t r = 0; r < matrix_.rows(); ++r) matrix_.write_row(result, r, row(r));
    return {shape, std::move(result)};
  }

 private:
  int64_t group_rows() const { return matrix_.rows() / traits_.groups; }
  std::span<float> row(int64_t r) { return std::span(values_).subspan(r * matrix_.columns(), matrix_.columns()); }
  std::span<float> block(int64_t r, int64_t b) {
    return row(r).subspan(b * length_, std::min(length_, matrix_.columns() - b * length_));
  }

  int64_t index(int64_t r, int64_t b) const {
    if (shared_) return 0;
    return traits_.weight_axis == 0 ? r * blocks_ + b : b * matrix_.rows() + r;
  }

  /// Factors on each row's scale, of which the one that rounds best is kept. The shorter the row, the more luck there
  /// is to find: each trial moves a typical weight by a good part of a step.
  std::vector<float> scale_trials() const {
    if (shared_ || blocks_ > 1) return {1};
    const auto count = std::clamp<int64_t>(2048 / length_, 1, 32);
    const bool few_bits = encoding_.scheme.bits < 7;
    std::vector<float> trials;
    for (int64_t t = 0; t < count; ++t) {
      trials.push_back(few_bits ? std::exp2(static_cast<float>(2 * t + 1 - count) / 128)
                                : 1 + static_cast<float>(t) / 200);
    }
    return trials;
  }

  void choose_shared_scale() {
    float& scale = encoding_.scale[0];
    if (encoding_.scheme.bits < 7) scale = least_error_scale(values_, {}, scale, encoding_.steps());
    if (pair_limit_ == 0) return;
    std::vector<float> pairs;
    for (int64_t r = 0; r < matrix_.rows(); ++r) pairs.insert(pairs.end(), row(r).begin(), row(r).end() - length_ % 2);
    scale = scale_for_pairs(pairs, scale, pair_limit_);
  }

  const Traits& traits_;
  Encoding& encoding_;
  int pair_limit_;
  WeightMatrix matrix_;
  bool shared_;
  int64_t blocks_;  ///< Per row.
  int64_t length_;  ///< Of a block.
  std::vector<float> values_;
};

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

void round_with_data(Layer& layer, const Inputs& inputs, const Traits& traits, Tensor* bias) {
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
    const std::vector<float> own =
        layer.round_group(group, std::move(moments[group]), inputs.mean(group), inputs.damping(layer.bits()));
    lost.insert(lost.end(), own.begin(), own.end());
  }
  if (bias == nullptr) return;
  std::ranges::transform(lost, bias->values<float>(), lost.begin(), std::plus());
  *bias = Tensor::list(std::move(lost));
}

const Moments* moments_of(const Graph& graph, const Node& node, const Traits& traits, const Stats& stats) {
  const auto found = stats.patches.find(patches_key(graph, node, traits));
  if (found == stats.patches.end()) return nullptr;
  const Moments& moments = found->second;
  const bool usable = moments.count > 0 && moments.groups == traits.groups && moments.width == traits.window.width() &&
                      traits.output_channels % traits.groups == 0;
  return usable ? &moments : nullptr;
}

}  // namespace

void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers, const Stats& stats,
                   const Equalisation& equalisation) {
  std::vector<std::pair<NodeId, Traits>> layers;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    Traits traits = format.traits(graph, graph.nodes[id]);
    if (!traits.weight_order.empty() && plan.id_at(Port::input(id, traits.find(Role::Weight))) != kNone) {
      layers.emplace_back(id, std::move(traits));
    }
  }
  std::ranges::sort(layers, std::greater(), [](const auto& layer) { return layer.second.window.width(); });

  workers.for_each("rounding", layers.size(), [&](size_t turn) {
    const auto& [id, traits] = layers[turn];
    const Node& node = graph.nodes[id];
    const int index = traits.find(Role::Weight);
    Quantizer& quantizer = plan.quantizers[plan.id_at(Port::input(id, index))];
    Tensor& weight = graph.values[node.inputs[index]].data;
    Layer layer(weight, traits, quantizer);
    if (const Moments* moments = moments_of(graph, node, traits, stats)) {
      const ValueId bias = node.input(traits.bias_slot);
      round_with_data(layer, Inputs(*moments, equalisation.of_inputs(node, traits)), traits,
                      bias != kNone ? &graph.values[bias].data : nullptr);
    } else {
      layer.choose_scales({});
      layer.round_without_data();
    }
    weight = layer.weight(weight.shape());
    quantizer.source = Pinned{};
  });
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
