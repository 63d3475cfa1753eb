#include "bitwright/algorithms/weight_rows.h"

#include <numeric>
#include <unordered_map>

#include "bitwright/base/hash.h"

namespace bitwright {

WeightRows::WeightRows(const Graph& typed, const Node& node, const Traits& traits) {
  const int slot = traits.find(Role::Weight);
  if (slot < 0 || traits.weight_order.empty() || typed.constant(node.input(slot)) == nullptr) return;
  const Value& weight = typed.values[node.inputs[slot]];
  const auto as_rows = [&](const Tensor& real) { return real.transposed(traits.weight_order).to_vector<float>(); };
  values_ = as_rows(weight.encoding ? dequantize(weight.data, *weight.encoding) : weight.data.cast(DType::Float32));
  width_ = values_.size() / weight.data.shape()[traits.weight_order[0]];
  if (!weight.encoding) return;
  Encoding unit = *weight.encoding;
  std::ranges::fill(unit.zero_point, -1);
  steps_ = as_rows(dequantize(Tensor::zeros(weight.dtype, weight.data.shape()), unit));
}

double WeightRows::likeness(const WeightRows& other) const {
  if (values_.size() != other.values_.size()) return -1;
  const auto dot = [](const auto& a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); };
  const double scale = std::sqrt(dot(values_, values_) * dot(other.values_, other.values_));
  return scale > 0 ? dot(values_, other.values_) / scale : 0;
}

std::vector<bool> WeightRows::changed_from(const WeightRows& original) const {
  // Rounding to the nearest code moves a weight by half a step at most, and cleverer rounding by little more.
  constexpr double kSteps = 0.75;
  constexpr double kFloatStep = 0.01;
  std::vector<bool> changed;
  if (values_.size() != original.values_.size()) return changed;
  for (size_t first = 0; first < values_.size(); first += width_) {
    double moved = 0;
    double allowed = 0;
    for (size_t i = first; i < first + width_; ++i) {
      moved += std::pow(values_[i] - original.values_[i], 2);
      allowed += std::pow(kSteps * (steps_.empty() ? kFloatStep * values_[i] : steps_[i]), 2);
    }
    changed.push_back(moved > allowed);
  }
  return changed;
}

std::vector<int> WeightRows::copies(const std::vector<bool>& changed) const {
  std::unordered_map<uint64_t, std::vector<size_t>> alike;
  for (size_t i = 0; i < changed.size(); ++i) {
    const auto row = std::span(values_).subspan(i * width_, width_);
    if (std::ranges::count(row, 0.0F) < std::ssize(row)) alike[hashed(1, std::as_bytes(row))].push_back(i);
  }
  std::vector<int> copies(changed.size(), 1);
  for (const auto& [hash, same] : alike) {
    if (std::ranges::none_of(same, [&](size_t i) { return changed[i]; })) continue;
    for (const size_t i : same) copies[i] = static_cast<int>(same.size());
  }
  return copies;
}

}  // namespace bitwright
