// Where a quantized model's error comes from. docs/layers.md describes the method.
#pragma once

#include "bitwright/algorithms/layer_pairs.h"
#include "bitwright/data/samples.h"
#include "bitwright/report/report.h"

namespace bitwright {

struct LayerError {
  LayerReport report;           ///< Without its fix. It has no `snr_db` if no sample let the results be compared.
  bool rounding_leads = false;  ///< Most of its own error arises as its result is rounded.
};

/// By pair. It takes the first few of `samples`, which were read for `original`.
std::vector<LayerError> layer_errors(const TypedModel& original, const TypedModel& quantized,
                                     const std::vector<LayerPair>& pairs, const Samples& samples,
                                     const Workers& workers);

}  // namespace bitwright
