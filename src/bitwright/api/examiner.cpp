#include "bitwright/api/examiner.h"

#include "bitwright/api/check.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

/// An integer output's share of wrong elements stands for its noise, so half of them is about 3 dB.
double quality_db(const OutputReport& output) {
  if (!output.finite) return -kIdenticalDb;
  if (!output.has_signal) return kIdenticalDb;
  return output.discrete ? -10 * std::log10(output.flips.value_or(0) / 100 + 1e-20) : output.worst_slice_snr_db;
}

}  // namespace

Examiner::Examiner(const Job& job, const Scoring& scoring, const Samples& samples, const Samples& fitted,
                   double least_slice_db)
    : job_(job), budget_(job.recipe, scoring, job.model, true), terms_{scoring, samples, fitted, least_slice_db} {
  if (samples.count == 0 || job.recipe.no_check) return;
  const LoadedModel original = load(job.model, job.original());
  reference_.emplace(original, samples).record(job.original(), job.workers);
  if (!job.recipe.min_snr || fitted.count == 0 || !samples.feedback.empty()) return;
  constexpr uint64_t kSmallModel = 16'000'000;
  const size_t wanted = job.model.stored.size <= kSmallModel ? 256 : 64;
  if (samples.count >= wanted) return;
  fitted_.emplace(original, a_few(job, fitted, wanted - samples.count)).record(job.original(), job.workers);
}

Standing Examiner::examine(const Graph& lowered) const {
  const TemporaryFolder folder;
  const OpenModel written = write_result(job_, lowered, folder);
  if (!reference_) return budget_.weigh(written);
  Standing standing =
      budget_.measure(written, load_result(job_, written), *reference_, job_.workers, fitted_ ? &*fitted_ : nullptr);
  for (const OutputReport& output : standing.outputs) {
    const double quality = quality_db(output);
    standing.excess = std::max(standing.excess, std::pow(10, (terms_.least_slice_db - quality) / 10));
    if (quality >= terms_.least_slice_db) continue;
    standing.misses.push_back(fmt::format("'{}'{} keeps only {:.1f} dB", output.name, output.worst_slice, quality));
  }
  return standing;
}

bool has_collapsed(const std::vector<OutputReport>& outputs) {
  return std::ranges::any_of(outputs, [](const OutputReport& output) { return quality_db(output) < kCollapsedDb; });
}

}  // namespace bitwright
