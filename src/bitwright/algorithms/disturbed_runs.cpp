#include "bitwright/algorithms/disturbed_runs.h"

#include <numeric>

#include "bitwright/algorithms/calibrate.h"

namespace bitwright {
namespace {

/// Long rows lose their mean, which no softmax sees and which can be most of a language model's logits.
std::vector<float> some_rows(const Probed& probed) {
  constexpr size_t kLongRow = 64;
  constexpr size_t kMostRows = 256;
  constexpr size_t kMostColumns = 1024;
  const size_t size = probed.values.size();
  const size_t last = probed.shape.empty() ? 1 : probed.shape.back();
  const size_t width = last >= kLongRow ? last : size;
  std::vector<float> kept;
  for (size_t first = 0; first < size; first += width * (size / width / (kMostRows + 1) + 1)) {
    const auto row = probed.values.subspan(first, width);
    const float mean = last >= kLongRow ? std::reduce(row.begin(), row.end()) / static_cast<float>(width) : 0;
    for (size_t i = 0; i < width; i += width / kMostColumns | 1U) kept.push_back(row[i] - mean);
  }
  return kept;
}

}  // namespace

DisturbedRuns::DisturbedRuns(const Graph& view, const std::map<std::string, size_t>& numbers)
    : probes_(computed_values(view, [&](const std::string& name) { return numbers.contains(name); })) {
  for (const ValueId id : probes_) numbers_.push_back(numbers.at(view.values[id].name));
  const std::vector<ValueId>& outputs = view.main().outputs;
  for (const ValueId id : outputs) {
    const bool computed = view.values[id].dtype == DType::Float32 && !view.values[id].data;
    if (computed && std::ranges::count(probes_, id) == 0) probes_.push_back(id);
  }
  for (const ValueId id : probes_) is_output_.push_back(std::ranges::count(outputs, id) > 0);
  if (!probes_.empty()) session_.emplace(view, SessionOptions{.probes = probes_, .in_line = true});
}

DisturbedRuns::Outputs DisturbedRuns::run(const Sample& sample, const Disturb& disturb) const {
  Outputs outputs(probes_.size());
  if (!session_) return outputs;
  session_->observe(sample, [&](const Probed& probed) {
    std::ranges::copy(probed.values, probed.replacement.begin());
    if (is_output_[probed.index]) outputs[probed.index] = some_rows(probed);
    if (probed.index < numbers_.size()) disturb(numbers_[probed.index], probed.values, probed.replacement);
  });
  return outputs;
}

double worst_relative_error(const DisturbedRuns::Outputs& exact, const DisturbedRuns::Outputs& disturbed) {
  double worst = 0;
  for (size_t output = 0; output < exact.size(); ++output) {
    if (exact[output].size() != disturbed[output].size()) continue;
    double signal = 0;
    double noise = 0;
    for (size_t i = 0; i < exact[output].size(); ++i) {
      signal += std::pow(exact[output][i], 2);
      noise += std::pow(exact[output][i] - disturbed[output][i], 2);
    }
    if (std::isfinite(noise / signal)) worst = std::max(worst, noise / signal);
  }
  return worst;
}

}  // namespace bitwright
