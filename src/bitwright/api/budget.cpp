#include "bitwright/api/budget.h"

#include <numeric>

#include "bitwright/algorithms/feedback.h"
#include "bitwright/algorithms/fidelity.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

bool holds_probabilities(const Tensor& scores, int64_t classes) {
  const std::span<const float> row = scores.values<float>().first(classes);
  return std::ranges::min(row) >= 0 && std::abs(std::reduce(row.begin(), row.end()) - 1) < 1e-3F;
}

double score_of(const Metric& metric, const OpenModel& model) {
  const TemporaryFolder folder;
  const bool has_file = !model.stored.files.empty() && !model.checkpoint;
  const Path path = has_file ? model.stored.files.front() : folder / ("model" + model.format->suffix);
  if (!has_file) model.format->write(model.stored.graph, path, {});
  return metric(path);
}

/// Flips and drops grow about as the square root of the noise.
double excess_of(double found, double limit) {
  constexpr double kMost = 1e3;
  if (found <= 0) return 0;
  return found < kMost * limit ? std::pow(found / limit, 2) : kMost * kMost;
}

void hold(Standing& standing, bool met, double excess, std::string miss) {
  constexpr double kBarely = 1.1;
  standing.excess = std::max(standing.excess, met ? std::min(excess, 1.0) : std::max(excess, kBarely));
  if (!met) standing.misses.push_back(std::move(miss));
}

}  // namespace

Recipe for_labels(Recipe recipe, const Data& labels) {
  if (given(labels)) recipe.samples = INT64_MAX;
  return recipe;
}

std::optional<LabelledOutput> read_labels(const OpenModel& open, const Data& labels, const Samples& samples,
                                          std::vector<std::string>& notes, const Workers& workers) {
  if (!given(labels)) return std::nullopt;
  if (samples.count == 0) throw usage_error("--labels needs the samples that they are of; give --data or --eval-data");
  const LoadedModel model = load(open, open.format->lift(open.stored.graph));
  const std::vector<Tensor> outputs = run_real(model, model.inputs, samples.read(0));
  const auto classes_of = [&](size_t i) { return class_count(outputs[i].shape()); };
  std::vector<size_t> places;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype() == DType::Float32 && outputs[i].size() > 0 && classes_of(i) > 0) places.push_back(i);
  }
  if (places.empty()) {
    throw error("no output of {} is shaped like class scores, so labels do not apply; leave them out", open.name);
  }
  std::ranges::stable_partition(places, [&](size_t i) { return holds_probabilities(outputs[i], classes_of(i)); });
  const std::string& name = model.outputs[places[0]].name;
  if (places.size() > 1) notes.push_back(fmt::format("the labels are for the output '{}'", name));
  const int64_t classes = classes_of(places[0]);
  return LabelledOutput{name, Labels(labels, samples, {outputs[places[0]].size() / classes, classes}, workers)};
}

bool has_accuracy_budget(const Recipe& recipe) { return recipe.min_snr || recipe.max_flips || recipe.max_drop; }

void require_scorable(const Recipe& recipe, const Task& task) {
  const bool has_labels = given(task.labels);
  if (has_labels && task.metric) throw usage_error("give labels or a metric, not both");
  if (recipe.max_drop && !has_labels && !task.metric) {
    throw usage_error("--max-drop needs --labels, or a metric in Python or C++; without them, use --max-flips");
  }
  if (!recipe.max_drop && (has_labels || task.metric)) {
    throw usage_error("{} is for --max-drop; give that too", has_labels ? "--labels" : "a metric");
  }
}

Budget::Budget(const Recipe& recipe, Scoring scoring, const OpenModel& original, bool margins)
    : recipe_(recipe), scoring_(std::move(scoring)), margins_(margins) {
  if (scoring_.metric || !recipe.max_drop) scoring_.labelled.reset();
  if (!scoring_.metric) return;
  float_score_ = score_of(scoring_.metric, original);
  if (!std::isfinite(float_score_)) {
    throw error("the metric gives {} for the float model; it must return a finite number", float_score_);
  }
}

Standing Budget::weigh(const OpenModel& model) const {
  Standing standing{.size = model.stored.size};
  if (scoring_.metric && recipe_.max_drop) {
    const double score = score_of(scoring_.metric, model);
    const double drop = std::isfinite(score) ? float_score_ - score : std::numeric_limits<double>::infinity();
    if (std::isfinite(drop)) standing.drop = drop;
    standing.notes.push_back(fmt::format("the metric goes from {:.6g} to {:.6g}", float_score_, score));
    // A drop of exactly the limit must not fail by the rounding of the difference.
    hold(standing, drop <= *recipe_.max_drop + 1e-12 * std::abs(float_score_), excess_of(drop, *recipe_.max_drop),
         fmt::format("the metric drops by {:.4g}, over --max-drop {}", drop, *recipe_.max_drop));
  }
  if (recipe_.max_size && static_cast<double>(standing.size) > *recipe_.max_size) {
    standing.too_large = true;
    standing.misses.push_back(fmt::format("it has {} bytes, over --max-size {:.0f}", standing.size, *recipe_.max_size));
  }
  return standing;
}

Standing Budget::measure(const OpenModel& model, const LoadedModel& loaded, const Reference& reference,
                         const Workers& workers, const Reference* fitted) const {
  const Samples& samples = reference.samples();
  const std::vector<Value>& ports = reference.model().outputs;
  const auto is_labelled = [&](size_t i) { return scoring_.labelled && ports[i].name == scoring_.labelled->output; };
  std::vector<Evidence> evidence(ports.size(), Evidence(samples.count));
  Standing standing = weigh(model);
  standing.outputs =
      compare_in_use(reference, loaded, workers, [&](size_t sample, size_t i, const Tensor& wanted, const Tensor& got) {
        if (!margins_ && !is_labelled(i)) return;
        evidence[i].add(
            sample, wanted, got,
            is_labelled(i) ? scoring_.labelled->labels.of(samples.name(sample)) : std::span<const int64_t>());
      });

  std::vector<Evidence> more(ports.size(), Evidence(fitted != nullptr ? fitted->samples().count : 0));
  if (fitted != nullptr) {
    fitted->compare_outputs(loaded, workers, [&](size_t sample, size_t i, const Tensor& wanted, const Tensor& got) {
      more[i].add(sample, wanted, got);
    });
  }

  if (recipe_.max_flips &&
      std::ranges::none_of(standing.outputs, [](const auto& own) { return own.flips.has_value(); })) {
    throw error("no output of {} holds class scores, so --max-flips has nothing to count; use --min-snr",
                reference.model().name);
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    hold_output(standing, standing.outputs[i], evidence[i], more[i]);
    if (!is_labelled(i)) continue;
    const Estimate drop = evidence[i].drop();
    standing.drop = drop.seen;
    standing.notes.push_back(fmt::format("accuracy goes from {:.2f}% to {:.2f}% on {}", evidence[i].accuracy(),
                                         evidence[i].accuracy() - drop.seen, counted(samples.count, "sample")));
    hold_percentage(standing, "accuracy drops by", drop, evidence[i].answers(), "--max-drop", recipe_.max_drop.value());
  }
  return standing;
}

void Budget::hold_output(Standing& standing, const OutputReport& output, const Evidence& evidence,
                         const Evidence& fitted) const {
  if (recipe_.min_snr && !output.discrete && output.has_signal) {
    const double limit = *recipe_.min_snr;
    const double bound = margins_ ? std::min(output.snr_db, least_snr_db(evidence, fitted)) : output.snr_db;
    const std::string fresh = output.snr_db < limit ? "" : fmt::format(" but may have {:.1f} on other samples", bound);
    hold(standing, bound >= limit, std::pow(10, std::min(limit - bound, kIdenticalDb) / 10),
         fmt::format("'{}' has {:.1f} dB{}, under --min-snr {}", output.name, output.snr_db, fresh, limit));
  }
  if (recipe_.max_flips && output.flips) {
    hold_percentage(standing, fmt::format("'{}' flips", output.name), {*output.flips, evidence.flips().bound},
                    evidence.answers(), "--max-flips", *recipe_.max_flips);
  }
}

void Budget::hold_percentage(Standing& standing, const std::string& what, Estimate estimate, size_t answers,
                             const std::string& flag, double limit) const {
  // No samples can confirm a limit of zero, so the bound need not be under a tenth of one answer.
  const double room = std::max(limit, 10 / std::max<double>(static_cast<double>(answers), 1));
  const double bound = margins_ ? estimate.bound : 0;
  const bool is_within = estimate.seen <= limit + 1e-9;
  const std::string fresh = is_within ? fmt::format(", and up to {:.2f}% on other samples", bound) : "";
  hold(standing, is_within && bound <= room, excess_of(std::max(estimate.seen, bound), room),
       fmt::format("{} {:.2f}%{}, over {} {}", what, estimate.seen, fresh, flag, limit));
  if (margins_ && room > limit) {
    standing.notes.push_back(
        fmt::format("{} are too few to confirm {} {} for other samples", counted(answers, "answer"), flag, limit));
  }
}

}  // namespace bitwright
