#include "bitwright/algorithms/evidence.h"

#include <functional>

#include "bitwright/algorithms/fidelity.h"

namespace bitwright {
namespace {

/// Standard errors.
constexpr double kFlipMargin = 2;
constexpr double kDropMargin = 1.645;
constexpr size_t kLeastClose = 8;

float lead_of(std::span<const float> scores, size_t own) {
  float rival = -Range::kInfinity;
  for (size_t i = 0; i < scores.size(); ++i) rival = i == own ? rival : std::max(rival, scores[i]);
  const float lead = scores[own] - rival;
  return std::isfinite(lead) ? lead : 0;
}

/// The ratio of the sums of `part` and `whole`, and that plus so many of its standard errors (the delta method).
template <class Seen, class Part, class Whole>
Estimate ratio_of(const std::vector<Seen>& samples, Part part, Whole whole, double margin) {
  double parts = 0;
  double wholes = 0;
  for (const Seen& own : samples) {
    parts += std::invoke(part, own);
    wholes += std::invoke(whole, own);
  }
  if (wholes <= 0) return {};
  const double ratio = parts / wholes;
  double squares = 0;
  for (const Seen& own : samples) squares += std::pow(std::invoke(part, own) - ratio * std::invoke(whole, own), 2);
  const auto count = static_cast<double>(samples.size());
  return {ratio, ratio + margin * std::sqrt(squares * count / std::max(count - 1, 1.0)) / wholes};
}

}  // namespace

void Evidence::add(size_t sample, const Tensor& expected, const Tensor& actual, std::span<const int64_t> labels) {
  if (!expected || !actual || expected.size() != actual.size()) return;
  const Tensor reference = expected.cast(DType::Float32);
  const Tensor other = actual.cast(DType::Float32);
  const auto before = reference.values<float>();
  const auto after = other.values<float>();
  Seen& seen = samples_[sample];
  for (size_t i = 0; i < before.size(); ++i) {
    if (!std::isfinite(before[i]) || !std::isfinite(after[i])) continue;
    seen.signal += std::pow(before[i], 2);
    seen.noise += std::pow(before[i] - after[i], 2);
  }
  if (!is_float(expected.dtype())) {
    seen.answers = static_cast<double>(before.size());
    for (size_t i = 0; i < before.size(); ++i) seen.flips += before[i] != after[i] ? 1 : 0;
    return;
  }
  const size_t classes = class_count(expected.shape());
  for (size_t row = 0; classes > 0 && row < before.size() / classes; ++row) {
    const auto wanted = before.subspan(row * classes, classes);
    const auto got = after.subspan(row * classes, classes);
    const int64_t answer = std::ranges::max_element(wanted) - wanted.begin();
    const int64_t given = std::ranges::max_element(got) - got.begin();
    seen.answers += 1;
    seen.flips += wanted[given] < wanted[answer] ? 1 : 0;
    seen.answered.push_back({lead_of(wanted, answer), lead_of(got, answer)});
    if (row >= labels.size()) continue;
    seen.right_before += answer == labels[row] ? 1 : 0;
    seen.right_after += given == labels[row] ? 1 : 0;
    seen.labelled.push_back({lead_of(wanted, labels[row]), lead_of(got, labels[row])});
  }
}

// Noise is skewed, so the margin is a factor. That would grow without sense where one sample has nearly all the noise.
Estimate Evidence::snr_db(double margin) const {
  constexpr double kMostFactor = 4;
  const auto in_db = [](double noise) { return Energy{.signal = 1, .noise = noise}.snr_db(); };
  const Estimate noise = ratio_of(samples_, &Seen::noise, &Seen::signal, margin);
  const double factor = noise.seen > 0 ? std::min(std::exp(noise.bound / noise.seen - 1), kMostFactor) : 1;
  return {in_db(noise.seen), in_db(noise.seen * factor)};
}

// Few samples may show no flip at all. But close calls are spread about evenly near a tie, so the closest eighth tells
// how many lie within reach of the noise.
Estimate Evidence::flips() const {
  const Estimate counted = ratio_of(samples_, &Seen::flips, &Seen::answers, kFlipMargin);
  const std::vector<Lead> leads = closest_first(&Seen::answered);
  const size_t close = std::min(std::max(kLeastClose, leads.size() / 8), leads.size());
  double expected = 0;
  if (close > 0 && leads[close - 1].before > 0) {
    double moved = 0;
    for (size_t i = 0; i < close; ++i)
      moved += std::min(std::abs(leads[i].after - leads[i].before), leads[close - 1].before);
    // Half of the changes go towards the tie. Their size and the number of close calls are both uncertain.
    expected = moved / 2 / leads[close - 1].before / static_cast<double>(leads.size());
    expected *= 1 + kFlipMargin * std::sqrt(1.6 / static_cast<double>(close));
  }
  return {100 * counted.seen, 100 * std::min(std::max(counted.bound, expected), 1.0)};
}

// Counting right answers is noisy. A ramp over the closest quarter, in place of the step at a tie, has about the same
// mean and much less spread.
Estimate Evidence::drop() const {
  const double seen = 100 * (sum(&Seen::right_before) - sum(&Seen::right_after)) / std::max(sum(&Seen::answers), 1.0);
  const std::vector<Lead> leads = closest_first(&Seen::labelled);
  if (leads.empty()) return {};
  const size_t close = std::min(std::max(kLeastClose, leads.size() / 4), leads.size());
  const double width = std::max(std::abs(leads[close - 1].before), std::numeric_limits<float>::min());
  const auto lost = [&](const Seen& own) {
    double total = 0;
    for (const Lead lead : own.labelled) {
      total += (std::clamp(lead.before / width, -1.0, 1.0) - std::clamp(lead.after / width, -1.0, 1.0)) / 2;
    }
    return total;
  };
  return {seen, std::max(seen, 100 * ratio_of(samples_, lost, &Seen::answers, kDropMargin).bound)};
}

void Evidence::append(const Evidence& other) {
  samples_.insert(samples_.end(), other.samples_.begin(), other.samples_.end());
}

double least_snr_db(const Evidence& held_out, Evidence fitted) {
  constexpr double kHeldOutMargin = 2;
  constexpr double kPooledMargin = 4;
  constexpr double kUnseenSamples = 3;
  fitted.append(held_out);
  return std::min(held_out.snr_db(kHeldOutMargin).bound, fitted.snr_db(kPooledMargin).bound) -
         10 * std::log10(1 + kUnseenSamples / static_cast<double>(held_out.samples()));
}

double Evidence::accuracy() const { return 100 * sum(&Seen::right_before) / std::max(sum(&Seen::answers), 1.0); }

size_t Evidence::answers() const { return static_cast<size_t>(sum(&Seen::answers)); }

std::vector<Evidence::Lead> Evidence::closest_first(std::vector<Lead> Seen::* leads) const {
  std::vector<Lead> all;
  for (const Seen& own : samples_) all.insert(all.end(), (own.*leads).begin(), (own.*leads).end());
  std::ranges::stable_sort(all, {}, [](Lead lead) { return std::abs(lead.before); });
  return all;
}

double Evidence::sum(double Seen::* part) const {
  double total = 0;
  for (const Seen& own : samples_) total += own.*part;
  return total;
}

}  // namespace bitwright
