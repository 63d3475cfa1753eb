#include "bitwright/algorithms/correct_biases.h"

#include "bitwright/algorithms/layer_taps.h"
#include "bitwright/algorithms/on_sample.h"
#include "bitwright/numerics/channel_means.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// What a position counts where the float model clamps it. Elsewhere it counts 1 more.
constexpr double kClampedWeight = 0.01;
/// Samples in one chunk run side by side, and do not see each other's errors. Each layer amplifies that lag, as it does
/// any preference for later samples, so a chunk stays small beside the number of samples before it.
constexpr size_t kSmallestChunk = 4;
constexpr size_t kLargestChunk = 32;
constexpr size_t kChunksBehind = 8;

/// Weighted sums over the positions of one channel.
struct ChannelError {
  double error = 0;    ///< Float minus quantized.
  double applied = 0;  ///< The offsets that later layers were given.
  double weight = 0;

  ChannelError operator+(const ChannelError& other) const {
    return {error + other.error, applied + other.applied, weight + other.weight};
  }
  float mean_error() const { return weight > 0 ? static_cast<float>(error / weight) : 0; }
  float mean_applied() const { return weight > 0 ? static_cast<float>(applied / weight) : 0; }
};
/// By layer and channel.
using Errors = std::vector<std::vector<ChannelError>>;

/// What is kept of a layer's float output: a byte per element, and sums per channel.
struct FloatSums {
  Shape shape;
  std::vector<float> waiting;  ///< The output, until its gate is known.
  std::optional<std::vector<uint8_t>> unclamped;
  std::vector<MarkedSum> sums;
};

size_t run_length(const LayerTap& layer, const Shape& shape) {
  return layer.channels_last ? 1 : element_count(Shape(shape.begin() + 2, shape.end()));
}

std::vector<MarkedSum> sums_of(const LayerTap& layer, std::span<const float> values, FloatSums& reference) {
  std::vector<uint8_t>& marks = reference.unclamped.value();
  if (marks.size() != values.size()) marks.assign(values.size(), 1);  // The sum broadcasts the layer's output.
  std::vector<MarkedSum> sums(layer.channels);
  sum_marked(values, marks.data(), run_length(layer, reference.shape), sums);
  return sums;
}

class SideBySide {
 public:
  explicit SideBySide(const LayerTaps& taps)
      : layers_(taps.layers),
        exact_(taps.exact, {.probes = exact_probes()}),
        rounded_(taps.rounded, {.probes = rounded_probes(), .integer_kernels = false, .in_line = true}) {}

  /// One sample's errors. Each layer passes on its output corrected by those and the `earlier` ones.
  Errors errors(const Sample& sample, const Errors& earlier) const {
    std::vector<FloatSums> references(layers_.size());
    exact_.observe(sample, [&](const Probed& probed) { remember(probed, references); });
    Errors own(layers_.size());
    rounded_.observe(sample, [&](const Probed& probed) {
      const size_t i = probed.index;
      own[i] = measure(probed, std::move(references[i]));
      std::vector<float> offsets(own[i].size());
      for (size_t c = 0; c < offsets.size(); ++c) {
        offsets[c] = (earlier[i][c] + own[i][c]).mean_error();
        own[i][c].applied = own[i][c].weight * offsets[c];
      }
      shift_channels(probed.values, run_length(layers_[i], probed.shape), offsets, probed.replacement.data());
    });
    return own;
  }

 private:
  /// Each layer's output, and then the gates that are other values.
  std::vector<ValueId> exact_probes() {
    std::vector<ValueId> probes;
    for (const LayerTap& layer : layers_) probes.push_back(layer.exact);
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (layers_[i].gate == layers_[i].exact) continue;
      probes.push_back(layers_[i].gate);
      gated_.push_back(i);
    }
    return probes;
  }

  std::vector<ValueId> rounded_probes() const {
    std::vector<ValueId> probes;
    for (const LayerTap& layer : layers_) probes.push_back(layer.rounded);
    return probes;
  }

  /// A layer's output and its gate may come in either order.
  void remember(const Probed& probed, std::vector<FloatSums>& references) const {
    const bool is_output = probed.index < layers_.size();
    const size_t i = is_output ? probed.index : gated_[probed.index - layers_.size()];
    const LayerTap& layer = layers_[i];
    FloatSums& reference = references[i];
    if (is_output) reference.shape = probed.shape;
    if (!is_output || layer.gate == layer.exact) {
      mark_inside(probed.values, layer.clamp, reference.unclamped.emplace(probed.values.size()).data());
    }
    if (!reference.unclamped) {
      reference.waiting.assign(probed.values.begin(), probed.values.end());
    } else if (is_output) {
      reference.sums = sums_of(layer, probed.values, reference);
    } else if (!reference.waiting.empty()) {
      reference.sums = sums_of(layer, std::exchange(reference.waiting, {}), reference);
    }
  }

  /// A sample says nothing where rounding changed a shape, as after a threshold, or where a sum is not finite.
  std::vector<ChannelError> measure(const Probed& probed, FloatSums reference) const {
    const LayerTap& layer = layers_[probed.index];
    std::vector<ChannelError> errors(layer.channels);
    if (reference.sums.empty() || reference.shape != probed.shape) return errors;
    const std::vector<MarkedSum> sums = sums_of(layer, probed.values, reference);
    const double positions = static_cast<double>(probed.values.size()) / static_cast<double>(layer.channels);
    for (size_t c = 0; c < layer.channels; ++c) {
      const MarkedSum& exact = reference.sums[c];
      const double sum = exact.marked - sums[c].marked + kClampedWeight * (exact.all - sums[c].all);
      if (std::isfinite(sum)) errors[c] = {.error = sum, .weight = exact.marks + kClampedWeight * positions};
    }
    return errors;
  }

  std::vector<LayerTap> layers_;
  std::vector<size_t> gated_;  ///< The layer of each probe on a gate.
  Session exact_;
  Session rounded_;
};

void add_to(Errors& total, const Errors& more) {
  for (size_t i = 0; i < more.size(); ++i) {
    std::ranges::transform(more[i], total[i], total[i].begin(), std::plus{});
  }
}

Errors mean_errors(const LayerTaps& taps, const Samples& samples, const Workers& workers) {
  const SideBySide models(taps);
  Errors total;
  for (const LayerTap& layer : taps.layers) total.emplace_back(layer.channels);
  for (size_t first = 0; first < samples.count;) {
    const size_t count =
        std::min(std::clamp(first / kChunksBehind, kSmallestChunk, kLargestChunk), samples.count - first);
    const Errors earlier = total;
    workers.report("correcting", first, samples.count);
    workers.for_each_then("", count, [&](size_t i) {
      Errors own = on_sample(samples, first + i, [&](const Sample& sample) { return models.errors(sample, earlier); });
      return [&total, own = std::move(own)] { add_to(total, own); };
    });
    first += count;
  }
  workers.report("correcting", samples.count, samples.count);
  return total;
}

}  // namespace

Graph correct_biases(Graph rounded, const Graph& exact, const Plan& plan, const Format& format, const Samples& samples,
                     const Workers& workers) {
  if (samples.count == 0) return rounded;
  const LayerTaps taps = tap_layers(rounded, exact, plan, format);
  if (taps.layers.empty()) return rounded;
  workers.poll();
  const Errors errors = mean_errors(taps, samples, workers);
  for (size_t i = 0; i < errors.size(); ++i) {
    Tensor& bias = rounded.values[taps.layers[i].bias].data;
    std::vector<float> moved = bias.to_vector<float>();
    // Later layers have adapted to the offsets that they saw, which differ a little from the final mean.
    const bool last = i + 1 == errors.size();
    for (size_t c = 0; c < moved.size(); ++c)
      moved[c] += last ? errors[i][c].mean_error() : errors[i][c].mean_applied();
    bias = Tensor(bias.shape(), std::move(moved));
  }
  return rounded;
}

}  // namespace bitwright
