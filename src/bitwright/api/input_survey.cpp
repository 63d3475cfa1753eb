#include "bitwright/api/input_survey.h"

#include <mutex>
#include <set>

#include "bitwright/algorithms/input_scale.h"
#include "bitwright/base/hash.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright {
namespace {

constexpr size_t kMostSamples = 1024;
constexpr size_t kMostValues = 256;  // of each input of a sample
constexpr size_t kBins = 64;

/// What is kept of one input of one sample.
struct Trace {
  uint64_t hash = 0;
  std::vector<float> values;
};

Trace trace_of(const Tensor& given, std::span<const float> values, size_t seed) {
  Trace trace{hashed(1, given.bytes().view)};
  Random random(seed);
  for (size_t i = 0; i < std::min(values.size(), kMostValues); ++i) {
    trace.values.push_back(values[values.size() <= kMostValues ? i : random.below(values.size())]);
  }
  return trace;
}

void add_statistics(InputRange& input, const std::vector<const Trace*>& traces) {
  std::set<uint64_t> hashes;
  std::vector<float> values;
  for (const Trace* trace : traces) {
    hashes.insert(trace->hash);
    values.insert(values.end(), trace->values.begin(), trace->values.end());
  }
  if (values.empty()) return;
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double variance = 0;
  for (const float value : values) mean += value;
  mean /= count;
  input.distribution = {input.min, input.max, std::vector<double>(kBins)};
  for (const float value : values) {
    variance += (value - mean) * (value - mean) / count;
    const double place = input.max > input.min ? (value - input.min) / (input.max - input.min) : 0;
    ++input.distribution.counts[std::min(static_cast<size_t>(place * kBins), kBins - 1)];
  }
  input.mean = mean;
  input.deviation = std::sqrt(variance);
  input.distinct_samples = hashes.size();
}

/// One input may well be the same throughout, so only whole samples count.
std::string repetition(const std::map<size_t, std::vector<Trace>>& samples) {
  std::set<uint64_t> distinct;
  for (const auto& [index, traces] : samples) {
    uint64_t hash = 0;
    for (const Trace& trace : traces) hash = hashed(hash + 1, std::as_bytes(std::span(&trace.hash, 1)));
    distinct.insert(hash);
  }
  if (samples.size() < 2 || 2 * distinct.size() > samples.size()) return "";
  const std::string found = distinct.size() == 1
                                ? fmt::format("{} samples are all identical", samples.size())
                                : fmt::format("only {} of {} samples differ", distinct.size(), samples.size());
  return found + "; check how they were saved, as a reused buffer does this";
}

/// Pixels are some 50 times as large as any normalisation of them.
std::string disagreement(const Value& input, Range calibrated, Range evaluated) {
  constexpr float kMostRatio = 30;
  if (!is_float(input.dtype) || calibrated.empty() || evaluated.empty()) return "";
  const auto [small, large] = std::minmax({calibrated.magnitude(), evaluated.magnitude()});
  if (small == 0 || large < kMostRatio * small) return "";
  return fmt::format(
      "input '{}' gets {:.3g} to {:.3g} from --data, but {:.3g} to {:.3g} from --eval-data; preprocess both alike",
      input.name, calibrated.min, calibrated.max, evaluated.min, evaluated.max);
}

}  // namespace

struct InputSurvey::State {
  Graph graph;
  const Format* format;
  std::vector<Value> inputs;
  std::mutex mutex;
  std::vector<Range> seen;
  std::vector<Range> evaluated;                 ///< Apart from `seen`: that of the samples that are not counted.
  std::map<size_t, std::vector<Trace>> traces;  ///< By sample and input, so the order of reading does not matter.
};

InputSurvey::InputSurvey(const OpenModel& model)
    : state_(std::make_shared<State>(model.stored.graph, model.format, input_values(model.stored.graph))) {
  state_->seen = state_->evaluated = std::vector<Range>(state_->inputs.size());
}

Samples InputSurvey::watched(Samples samples, bool counted) const {
  const size_t stride = samples.count / (kMostSamples + 1) + 1;
  samples.read = [read = samples.read, state = state_, counted, stride](size_t index) {
    Sample sample = read(index);
    std::unique_lock lock(state->mutex);
    const bool is_new = counted && index % stride == 0 && !state->traces.contains(index);
    lock.unlock();
    std::vector<Range> ranges;
    std::vector<Trace> traces;
    for (size_t i = 0; i < sample.size(); ++i) {
      const std::optional<Encoding>& encoding = state->inputs[i].encoding;
      const Tensor real = encoding ? dequantize(sample[i], *encoding) : sample[i].cast(DType::Float32);
      ranges.push_back(extent_of(real.values<float>()).range);
      if (is_new) traces.push_back(trace_of(sample[i], real.values<float>(), index));
    }
    lock.lock();
    std::vector<Range>& seen = counted ? state->seen : state->evaluated;
    for (size_t i = 0; i < ranges.size(); ++i) seen[i] = seen[i].hull(ranges[i]);
    if (is_new) state->traces.try_emplace(index, std::move(traces));
    return sample;
  };
  return samples;
}

void InputSurvey::describe(Report& report) const {
  const std::string repeated = repetition(state_->traces);
  // What is wrong with the data explains the other warnings, so it comes before them.
  std::vector<std::string> warnings;
  for (size_t i = 0; i < state_->inputs.size(); ++i) {
    const Range seen = state_->seen[i].hull(state_->evaluated[i]);
    if (seen.empty()) continue;
    InputRange input{state_->inputs[i].name, seen.min, seen.max};
    std::vector<const Trace*> traces;
    for (const auto& [index, own] : state_->traces) traces.push_back(&own[i]);
    add_statistics(input, traces);
    for (const std::string& problem : {disagreement(state_->inputs[i], state_->seen[i], state_->evaluated[i]),
                                       scale_problem(state_->graph, *state_->format, state_->inputs[i], seen)}) {
      if (!problem.empty()) warnings.push_back(input.warnings.emplace_back(problem));
    }
    if (!repeated.empty()) input.warnings.push_back(repeated);
    report.input_ranges.push_back(std::move(input));
  }
  if (!repeated.empty()) warnings.push_back(repeated);
  report.warnings.insert(report.warnings.begin(), warnings.begin(), warnings.end());
}

}  // namespace bitwright
