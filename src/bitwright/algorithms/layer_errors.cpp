#include "bitwright/algorithms/layer_errors.h"

#include "bitwright/algorithms/channel_fit.h"
#include "bitwright/algorithms/disturbed_runs.h"
#include "bitwright/algorithms/narrow_down.h"
#include "bitwright/algorithms/rounded_runs.h"
#include "bitwright/algorithms/slices.h"
#include "bitwright/ir/builder.h"

namespace bitwright {
namespace {

constexpr size_t kBins = 64;
/// The products that one stage may spend, unless its fewest runs take more. Counting them keeps the result the same on
/// every machine.
constexpr double kWork = 2e11;
/// What float32 arithmetic alone may leave.
constexpr double kExactDb = 100;

using Results = std::vector<std::vector<float>>;  ///< By pair; empty for one that cannot be compared.
using Line = ChannelFit::Line;

/// Each float output becomes a copy, so that a disturbance of the value itself shows in it.
Graph with_copied_outputs(Graph view) {
  Builder builder(view);
  for (ValueId& id : view.main().outputs) {
    if (!is_float(view.values[id].dtype)) continue;
    id = builder.op("Cast", {id}, {{"to", int64_t{1}}});
    view.values[id].dtype = DType::Float32;
  }
  return view;
}

DisturbedRuns float_runs(const TypedModel& original, const std::vector<LayerPair>& pairs) {
  const Graph view = with_copied_outputs(float32_view(original));
  std::map<std::string, size_t> numbers;
  for (size_t i = 0; i < pairs.size(); ++i) numbers[pairs[i].float_value] = i;
  for (const Value& value : view.values) {
    if (value.dtype != DType::Float32) numbers.erase(value.name);
  }
  return {view, numbers};
}

/// One pair's sums over samples, in the float model's units.
struct Tally {
  Energy accumulated;
  Energy own;
  double unrounded_noise = 0;  ///< What is left of its own if its result is not rounded.
  std::vector<double> counts = std::vector<double>(kBins);

  void merge(const Tally& later) {
    accumulated += later.accumulated;
    own += later.own;
    unrounded_noise += later.unrounded_noise;
    std::ranges::transform(counts, later.counts, counts.begin(), std::plus{});
  }
};

/// Zero for what cannot be compared.
float error_of(float actual, float expected, const Line& line) {
  return line.gain != 0 && std::isfinite(expected) ? (actual - line.offset) / line.gain - expected : 0;
}

/// `sums` are by output.
void add_differences(std::vector<Energy>& sums, const DisturbedRuns::Outputs& exact,
                     const DisturbedRuns::Outputs& disturbed) {
  sums.resize(exact.size());
  for (size_t output = 0; output < exact.size(); ++output) {
    if (exact[output].size() != disturbed[output].size()) continue;
    for (size_t i = 0; i < exact[output].size(); ++i) {
      const double value = exact[output][i];
      sums[output] += {.signal = value * value, .noise = std::pow(disturbed[output][i] - value, 2)};
    }
  }
}

class Analysis {
 public:
  Analysis(const TypedModel& original, const TypedModel& quantized, const std::vector<LayerPair>& pairs,
           const Samples& samples, const Workers& workers)
      : pairs_(pairs),
        samples_(samples),
        workers_(workers),
        float_(float_runs(original, pairs)),
        rounded_(quantized, pairs),
        tallies_(pairs.size()) {
    for (const ValueId id : original.graph.feeds()) inputs_.push_back(original.graph.values[id]);
  }

  std::vector<LayerError> run() {
    constexpr double kPerElement = 100;
    constexpr double kPerLayer = 1e6;
    const Results first = float_results(samples_.read(0));
    for (size_t i = 0; i < first.size(); ++i) {
      work_ +=
          kPerLayer + static_cast<double>(first[i].size()) * (static_cast<double>(pairs_[i].products) + kPerElement);
    }
    count_ = std::min(affordable(10, 4, 32), samples_.count);
    fit_channels();
    workers_.for_each_then("Following errors", count_, [&](size_t index) {
      return [this, more = tally(samples_.read(index))] {
        for (size_t i = 0; i < more.size(); ++i) tallies_[i].merge(more[i]);
      };
    });
    std::vector<LayerError> errors;
    for (size_t i = 0; i < pairs_.size(); ++i) errors.push_back(describe(i));
    find_harm(errors);
    return errors;
  }

 private:
  /// How often the work allows this many runs.
  size_t affordable(size_t runs, double least, double most) const {
    return static_cast<size_t>(std::clamp(kWork / work_ / static_cast<double>(runs), least, most));
  }

  /// A value that a loop computes several times is left out.
  Results float_results(const Sample& sample, DisturbedRuns::Outputs* outputs = nullptr) const {
    Results results(pairs_.size());
    std::vector<bool> seen(pairs_.size());
    auto own = float_.run(sample, [&](size_t i, std::span<const float> values, std::span<float> /*result*/) {
      results[i].assign(values.begin(), seen[i] ? values.begin() : values.end());
      seen[i] = true;
    });
    if (outputs != nullptr) *outputs = std::move(own);
    return results;
  }

  void run_beside(const Results& expected, const Sample& sample, bool rounds, const RoundedRuns::Visit& visit) const {
    rounded_.run(inputs_, sample, rounds, [&](size_t i, const Probed& probed) {
      if (probed.values.size() == expected[i].size()) visit(i, probed);
    });
  }

  void fit_channels() {
    std::vector<PairedSums> sums(pairs_.size());
    workers_.for_each_then("Matching layers", count_, [&](size_t index) {
      const Sample sample = samples_.read(index);
      const Results expected = float_results(sample);
      std::vector<PairedSums> own(pairs_.size());
      run_beside(expected, sample, false,
                 [&](size_t i, const Probed& probed) { own[i] = {probed.shape, expected[i], probed.replacement}; });
      return [&sums, own = std::move(own)] {
        for (size_t i = 0; i < own.size(); ++i) sums[i].merge(own[i]);
      };
    });
    for (size_t i = 0; i < sums.size(); ++i) {
      fits_.push_back(sums[i].fit(pairs_[i].copies, pairs_[i].may_be_rescaled));
      ranges_.push_back(sums[i].range(fits_[i]));
    }
  }

  /// Each layer reads the float model's values. Those in `results` are replaced by the errors that the layers add.
  void isolate(Results& results, const Sample& sample, std::vector<Tally>& tallies) const {
    Results errors(results.size());
    run_beside(results, sample, true, [&](size_t i, const Probed& probed) {
      errors[i] = std::move(results[i]);
      const Range clamp = pairs_[i].clamp;
      fits_[i].for_each(probed.shape, [&](size_t at, const Line& line) {
        const float expected = errors[i][at];
        const float computed = std::clamp(probed.values[at], clamp.min, clamp.max);
        const double unrounded = error_of(computed, expected, line);
        const double error = unrounded + (error_of(probed.replacement[at], expected, line) - unrounded) / line.copies;
        errors[i][at] = static_cast<float>(error);
        tallies[i].unrounded_noise += unrounded * unrounded;
        tallies[i].own.noise += error * error;
        probed.replacement[at] = line.gain != 0 ? line.gain * expected + line.offset : computed;
      });
    });
    results = std::move(errors);
  }

  std::vector<Tally> tally(const Sample& sample) const {
    std::vector<Tally> tallies(pairs_.size());
    Results expected = float_results(sample);
    run_beside(expected, sample, true, [&](size_t i, const Probed& probed) {
      Energy energy{.count = probed.values.size()};
      const Range range = ranges_[i];
      const float per_unit = range.max > range.min ? kBins / (range.max - range.min) : 0;
      fits_[i].for_each(probed.shape, [&](size_t at, const Line& line) {
        const float value = expected[i][at];
        if (line.gain == 0 || !std::isfinite(value)) return;
        const double error = error_of(probed.replacement[at], value, line);
        energy.signal += double{value} * value;
        energy.noise += error * error;
        const float bin = (line.gain * value + line.offset - range.min) * per_unit;
        ++tallies[i].counts[bin > 0 ? static_cast<size_t>(std::min<float>(bin, kBins - 1)) : 0];
      });
      tallies[i].accumulated = energy;
      tallies[i].own.signal = energy.signal;
    });
    isolate(expected, sample, tallies);
    return tallies;
  }

  static double decibels(const Energy& energy) { return std::isfinite(energy.noise) ? energy.snr_db() : -kIdenticalDb; }

  LayerError describe(size_t i) const {
    const LayerPair& pair = pairs_[i];
    const Tally& tally = tallies_[i];
    LayerReport report{pair.label.name, pair.label.op, pair.precision};
    if (tally.accumulated.count == 0) return {report};
    report.snr_db = decibels(tally.accumulated);
    if (!ranges_[i].empty()) report.distribution = {ranges_[i].min, ranges_[i].max, tally.counts};
    if (pair.encoding && pair.encoding->scale.size() == 1) {
      report.range = {pair.encoding->range().min, pair.encoding->range().max};
    }
    return {report, tally.unrounded_noise < tally.own.noise / 2};
  }

  /// For each group of pairs, the worst output's relative error when the float model gets just their errors.
  std::vector<double> harm_of(const Groups& groups) const {
    std::vector<std::vector<Energy>> sums(groups.size());
    const size_t count = std::min(affordable(groups.size(), 1, 16), count_);
    for (size_t index = 0; index < count; ++index) {
      const Sample sample = samples_.read(index);
      DisturbedRuns::Outputs exact;
      Results errors = float_results(sample, &exact);
      std::vector<Tally> unused(pairs_.size());
      isolate(errors, sample, unused);
      workers_.for_each(count == 1 ? "Weighing layers" : "", groups.size(), [&](size_t group) {
        const auto disturbed =
            float_.run(sample, [&](size_t i, std::span<const float> values, std::span<float> result) {
              if (errors[i].size() != values.size() || !std::ranges::binary_search(groups[group], i)) return;
              std::ranges::transform(values, errors[i], result.begin(), std::plus{});
            });
        add_differences(sums[group], exact, disturbed);
      });
      workers_.report("Weighing layers", index + 1, count);
    }
    std::vector<double> harm(groups.size());
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const Energy& output : sums[group]) {
        if (std::isfinite(output.noise / output.signal))
          harm[group] = std::max(harm[group], output.noise / output.signal);
      }
    }
    return harm;
  }

  void find_harm(std::vector<LayerError>& errors) const {
    std::vector<size_t> suspects;
    for (size_t i = 0; i < errors.size(); ++i) {
      if (!errors[i].report.snr_db || decibels(tallies_[i].own) >= kExactDb) continue;
      if (std::isfinite(tallies_[i].own.noise)) {
        suspects.push_back(i);
      } else {
        errors[i].report.harm_snr_db = -kIdenticalDb;  // The outputs of a layer that overflows say nothing.
      }
    }
    const auto measure = [&](const Groups& groups) { return harm_of(groups); };
    for (const auto& [i, harm] : narrow_down(suspects, affordable(1, 24, 128), measure)) {
      if (harm > 0) errors[i].report.harm_snr_db = Energy{.signal = 1, .noise = harm}.snr_db();
    }
  }

  const std::vector<LayerPair>& pairs_;
  const Samples& samples_;
  const Workers& workers_;
  DisturbedRuns float_;
  RoundedRuns rounded_;
  std::vector<Value> inputs_;
  double work_ = 0;   ///< Of one run, in products.
  size_t count_ = 0;  ///< Of the samples that are used.
  std::vector<ChannelFit> fits_;
  std::vector<Range> ranges_;
  std::vector<Tally> tallies_;
};

}  // namespace

std::vector<LayerError> layer_errors(const TypedModel& original, const TypedModel& quantized,
                                     const std::vector<LayerPair>& pairs, const Samples& samples,
                                     const Workers& workers) {
  return Analysis(original, quantized, pairs, samples, workers).run();
}

}  // namespace bitwright
