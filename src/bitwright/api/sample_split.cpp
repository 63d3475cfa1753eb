#include "bitwright/api/sample_split.h"

#include <mutex>

#include "bitwright/base/random.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright {
namespace {

constexpr size_t kLeastToSplit = 16;
constexpr size_t kMostHeldOut = 32;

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
  calibration_ = watched(draw_samples(data, inputs, job.recipe, job.workers));
  evaluation_ = watched(open_samples(eval_data, inputs, job.recipe.images, job.workers));
  warnings_ = calibration_.warnings;
  warnings_.insert(warnings_.end(), evaluation_.warnings.begin(), evaluation_.warnings.end());
  if (evaluation_.count > 0) return;

  const size_t count = calibration_.count;
  if (count < kLeastToSplit) {
    evaluation_ = calibration_;
    held_out_ = false;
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
