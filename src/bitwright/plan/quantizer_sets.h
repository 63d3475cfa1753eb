#pragma once

#include <vector>

#include "bitwright/plan/plan.h"

namespace bitwright {

/// Quantizers that are joined as a plan is made (union-find). Any id of a set stands for the whole set.
class QuantizerSets {
 public:
  QuantizerId add(Quantizer quantizer);
  Quantizer& operator[](QuantizerId id) { return quantizers_[root(id)]; }

  /// Joins two observed quantizers into one that covers the values of both.
  void unite(QuantizerId a, QuantizerId b);
  /// Makes `lost` stand for `kept`, which already covers its values.
  void absorb(QuantizerId kept, QuantizerId lost);

  /// `plan` with one quantizer per set, and its ports renumbered to match.
  Plan finish(Plan plan);

 private:
  QuantizerId root(QuantizerId id);

  std::vector<Quantizer> quantizers_;
  std::vector<QuantizerId> parents_;
};

}  // namespace bitwright
