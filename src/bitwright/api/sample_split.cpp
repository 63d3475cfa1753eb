#include "bitwright/api/sample_split.h"

#include <mutex>

#include "bitwright/algorithms/feedback.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/base/random.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright {
namespace {

constexpr size_t kLeastToSplit = 16;
constexpr size_t kMostHeldOut = 32;
constexpr size_t kMostHeldOutFrames = 1024;  // errors take time to build up

}  // namespace

struct SampleSplit::Ranges {
  std::vector<Value> inputs;
  std::mutex mutex;
  std::vector<Range> seen;
};

SampleSplit::SampleSplit(const Job& job, const Data& data, const Data& eval_data)
    : ranges_(std::make_shared<Ranges>()) {
  const std::vector<Value>& inputs = ranges_->inputs = input_values(job.original());
  ranges_->seen.resize(inputs.size());
  calibration_ = watched(samples_for(job.model, data, job.recipe, job.workers));
  Recipe undrawn = job.recipe;
  undrawn.samples = 0;
  evaluation_ = watched(samples_for(job.model, eval_data, undrawn, job.workers));
  notes_ = calibration_.notes;
  notes_.insert(notes_.end(), evaluation_.notes.begin(), evaluation_.notes.end());
  warnings_ = calibration_.warnings;
  warnings_.insert(warnings_.end(), evaluation_.warnings.begin(), evaluation_.warnings.end());
  if (evaluation_.count > 0) return;

  const size_t count = calibration_.count;
  if (count < kLeastToSplit) {
    evaluation_ = calibration_;
    held_out_ = false;
    return;
  }
  if (!calibration_.feedback.empty()) {
    const size_t frames = std::min(count / 8, kMostHeldOutFrames);
    evaluation_ = stretch(calibration_, count - frames, frames);
    calibration_ = stretch(calibration_, 0, count - frames);
    return;
  }
  std::vector<size_t> order = Random(job.recipe.seed + 1).permutation(count);
  const auto cut = order.begin() + static_cast<ptrdiff_t>(std::min(count / 8, kMostHeldOut));
  std::sort(order.begin(), cut);
  std::sort(cut, order.end());
  evaluation_ = select(calibration_, {order.begin(), cut});
  calibration_ = select(calibration_, {cut, order.end()});
}

void SampleSplit::describe(Report& report, bool calibrated) const {
  const size_t calibrating = calibrated ? calibration_.count : 0;
  report.calibration_samples += calibrating;
  report.samples = held_out_ ? calibrating + evaluation_.count : evaluation_.count;
  report.warnings.insert(report.warnings.end(), warnings_.begin(), warnings_.end());
  report.notes.insert(report.notes.end(), notes_.begin(), notes_.end());
  for (size_t i = 0; i < ranges_->seen.size(); ++i) {
    const Range seen = ranges_->seen[i];
    if (!seen.empty()) report.input_ranges.push_back({ranges_->inputs[i].name, seen.min, seen.max});
  }
}

Samples SampleSplit::watched(Samples samples) const {
  samples.read = [read = samples.read, ranges = ranges_](size_t index) {
    Sample sample = read(index);
    for (size_t i = 0; i < sample.size(); ++i) {
      const Tensor real = sample[i].cast(DType::Float32);
      const Range range = extent_of(real.values<float>()).range;
      const std::scoped_lock lock(ranges->mutex);
      ranges->seen[i] = ranges->seen[i].hull(range);
    }
    return sample;
  };
  return samples;
}

}  // namespace bitwright
