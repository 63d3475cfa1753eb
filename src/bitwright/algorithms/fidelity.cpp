#include "bitwright/algorithms/fidelity.h"

#include <algorithm>
#include <cmath>

namespace bitwright {
namespace {

Energy energy_of(float expected, float actual) {
  if (!std::isfinite(expected) || !std::isfinite(actual)) return {};
  const double value = expected;
  const double difference = value - actual;
  return {.signal = value * value,
          .noise = difference * difference,
          .peak = std::abs(value),
          .count = 1,
          .nonzero = expected != 0 ? 1U : 0U};
}

}  // namespace

int64_t class_count(const Shape& shape) {
  if (shape.empty()) return 0;
  if (shape.size() <= 3 && shape.back() > 1) return shape.back();
  const auto is_long = [](int64_t size) { return size > 1; };
  if (std::count_if(shape.begin() + 1, shape.end(), is_long) != 1) return 0;
  return *std::find_if(shape.begin() + 1, shape.end(), is_long);
}

void Fidelity::add(const Tensor& expected, const Tensor& actual) {
  if (!expected || !actual) return;
  discrete_ = !is_float(expected.dtype());
  if (expected.size() != actual.size() && actual.size() != 0) {
    ++unmatched_samples_;
    return;
  }
  if (expected.size() == 0) return;

  const Tensor reference = expected.cast(DType::Float32);
  const Tensor other =
      actual.size() == 0 ? Tensor::zeros(DType::Float32, expected.shape()) : actual.cast(DType::Float32);
  follow_shape(expected.shape());
  add_errors(expected.shape(), reference.values<float>(), other.values<float>());
  if (discrete_) {
    add_element_flips(expected, actual);
  } else {
    add_class_flips(expected.shape(), reference.values<float>(), other.values<float>());
  }
}

void Fidelity::merge(const Fidelity& later) {
  if (samples_ == 0) {
    axes_ = later.axes_;
  } else if (later.samples_ > 0) {
    if (axes_.size() != later.axes_.size()) axes_.clear();
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (axes_[axis].size() != later.axes_[axis].size()) axes_[axis].clear();
      for (size_t i = 0; i < axes_[axis].size(); ++i) axes_[axis][i] += later.axes_[axis][i];
    }
  }
  whole_ += later.whole_;
  range_ = range_.hull(later.range_);
  samples_ += later.samples_;
  unmatched_samples_ += later.unmatched_samples_;
  answers_ += later.answers_;
  flips_ += later.flips_;
  discrete_ = discrete_ || later.discrete_;
  finite_ = finite_ && later.finite_;
}

void Fidelity::follow_shape(const Shape& shape) {
  if (samples_++ == 0 && !discrete_) {
    axes_.resize(shape.size());
    for (size_t axis = 1; axis < shape.size(); ++axis) axes_[axis].resize(shape[axis]);
  }
  if (axes_.size() != shape.size()) axes_.clear();
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (std::ssize(axes_[axis]) != shape[axis]) axes_[axis].clear();
  }
}

void Fidelity::add_errors(const Shape& shape, std::span<const float> expected, std::span<const float> actual) {
  const size_t width = shape.empty() ? 1 : shape.back();
  Energy* const columns = axes_.empty() || axes_.back().empty() ? nullptr : axes_.back().data();
  for (size_t start = 0; start < expected.size(); start += width) {
    const auto wanted = expected.subspan(start, width);
    const auto got = actual.subspan(start, width);
    Energy row;
    Range range = range_;
    bool finite = finite_;
    for (size_t i = 0; i < width; ++i) {
      if (!std::isfinite(wanted[i])) continue;
      finite = finite && std::isfinite(got[i]);
      range = range.hull({wanted[i], wanted[i]});
      const Energy element = energy_of(wanted[i], got[i]);
      row += element;
      if (columns != nullptr) columns[i] += element;
    }
    range_ = range;
    finite_ = finite;
    whole_ += row;
    size_t position = start / width;
    for (auto axis = std::ssize(axes_) - 2; axis > 0; --axis) {
      if (!axes_[axis].empty()) axes_[axis][position % shape[axis]] += row;
      position /= shape[axis];
    }
  }
}

void Fidelity::add_class_flips(const Shape& shape, std::span<const float> expected, std::span<const float> actual) {
  const size_t classes = class_count(shape);
  if (classes == 0) return;
  for (size_t start = 0; start < expected.size(); start += classes) {
    const auto scores = expected.subspan(start, classes);
    const auto others = actual.subspan(start, classes);
    const auto answer = std::ranges::max_element(others) - others.begin();
    // Any of the reference's tied best classes is right.
    flips_ += scores[answer] < std::ranges::max(scores) ? 1 : 0;
    ++answers_;
  }
}

void Fidelity::add_element_flips(const Tensor& expected, const Tensor& actual) {
  const auto reference = expected.to_vector<int64_t>();
  const auto other = actual.size() == 0 ? std::vector<int64_t>{} : actual.to_vector<int64_t>();
  for (size_t i = 0; i < reference.size(); ++i) flips_ += other.empty() || reference[i] != other[i] ? 1 : 0;
  answers_ += reference.size();
}

OutputReport Fidelity::report() const {
  OutputReport report{.name = name_,
                      .finite = finite_,
                      .discrete = discrete_,
                      .has_signal = discrete_ ? samples_ > 0 : whole_.signal > 0,
                      .unmatched_samples = unmatched_samples_};
  report.snr_db = !finite_ ? -kIdenticalDb : samples_ == 0 ? 0 : whole_.snr_db();
  report.worst_slice_snr_db = report.snr_db;

  bool mixes_scales = false;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    for (const Slice& slice : find_slices(axes_[axis], range_)) {
      mixes_scales = mixes_scales || slice.minor;
      if (slice.energy.snr_db() >= report.worst_slice_snr_db) continue;
      report.worst_slice_snr_db = slice.energy.snr_db();
      report.worst_slice = slice_text(axis, slice.indices);
    }
  }

  // A detector's [batch, boxes and scores, anchors] has the rank of a sequence of class scores, but mixes scales.
  const bool looks_like_scores = discrete_ || axes_.size() != 3 || !mixes_scales;
  if (answers_ > 0 && looks_like_scores) {
    report.flips = 100.0 * static_cast<double>(flips_) / static_cast<double>(answers_);
  }
  return report;
}

}  // namespace bitwright
