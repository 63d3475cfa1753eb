#include "bitwright/plan/quantizer_sets.h"

namespace bitwright {

QuantizerId QuantizerSets::add(Quantizer quantizer) {
  quantizers_.push_back(std::move(quantizer));
  return parents_.emplace_back(static_cast<QuantizerId>(parents_.size()));
}

void QuantizerSets::unite(QuantizerId a, QuantizerId b) {
  if (root(a) == root(b)) return;
  auto& values = std::get<Observed>((*this)[a].source).values;
  auto& more = std::get<Observed>((*this)[b].source).values;
  if (values.size() < more.size()) std::swap(values, more);
  values.insert(values.end(), more.begin(), more.end());
  (*this)[a].bounds = (*this)[a].bounds.hull((*this)[b].bounds);
  absorb(a, b);
}

void QuantizerSets::absorb(QuantizerId kept, QuantizerId lost) { parents_[root(lost)] = root(kept); }

Plan QuantizerSets::finish(Plan plan) {
  std::vector<QuantizerId> numbers(parents_.size(), kNone);
  for (QuantizerId id = 0; id < std::ssize(parents_); ++id) {
    if (root(id) != id) continue;
    numbers[id] = static_cast<QuantizerId>(plan.quantizers.size());
    plan.quantizers.push_back(std::move(quantizers_[id]));
  }
  const auto renumber = [&](QuantizerId& id) { id = numbers[root(id)]; };
  for (auto& [port, id] : plan.at) renumber(id);
  for (Quantizer& quantizer : plan.quantizers) {
    if (auto* same = std::get_if<SameAs>(&quantizer.source)) renumber(same->other);
    if (auto* product = std::get_if<ProductOf>(&quantizer.source)) {
      renumber(product->input);
      renumber(product->weight);
    }
  }
  return plan;
}

QuantizerId QuantizerSets::root(QuantizerId id) {
  while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
  return id;
}

}  // namespace bitwright
