// What quantized() returns. Not installed.
#pragma once

#include "bitwright/api/models.h"
#include "bitwright/api/modules.h"
#include "bitwright/nn/sites.h"

namespace bitwright::nn {

/// Traces its child, and fake-quantizes the graph. Beside the ranges it has the buffer "batches", which counts those
/// that it has run in training mode.
class Quantized final : public Cloneable<Quantized, Module> {
 public:
  Quantized(ModulePtr module, Quantization options, std::vector<Value> inputs);

  Terms forward(Trace& trace, const Terms& operands) override;

  /// As integers, and checked against its target.
  OpenModel model() const;

 private:
  Module& inner() const;
  void require_ranges() const;

  Quantization options_;
  Tracking tracking_;
  std::vector<Value> inputs_;
  Sites sites_;
};

}  // namespace bitwright::nn
