// The image normalisation that a TFLite file carries in its metadata. Not installed.
#pragma once

#include "bitwright/api/models.h"

namespace bitwright {

/// open_samples(), where images get the model's own normalisation unless `images` has a mean or a std. A note says so.
/// Metadata that cannot be used gives a warning.
Samples open_samples_for(const OpenModel& model, const Data& data, const std::vector<Value>& inputs,
                         ImageOptions images, const Workers& workers);

/// Where a result, which keeps the metadata of the float model, will mislead the libraries that read it.
std::vector<std::string> metadata_warnings(const OpenModel& result);

}  // namespace bitwright
