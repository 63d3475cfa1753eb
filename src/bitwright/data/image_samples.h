#pragma once

#include <string>
#include <vector>

#include "bitwright/data/samples.h"

namespace bitwright {

/// Decodes every file once, so that broken ones can be left out of the count. `place` names them all in messages.
Samples image_samples(const std::string& place, std::vector<std::string> files, const std::vector<Value>& inputs,
                      const ImageOptions& options, const Workers& workers);

}  // namespace bitwright
