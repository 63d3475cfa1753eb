// Samples from arrays: stacked in one place, a file each, or streamed.
#pragma once

#include <string>
#include <vector>

#include "bitwright/data/arrays.h"
#include "bitwright/data/samples.h"

namespace bitwright {

/// `place` names the arrays in messages.
Samples stacked_samples(const std::string& place, const std::vector<Array>& arrays, const std::vector<Value>& inputs,
                        const Workers& workers);

/// Errors do not name the file.
Sample one_sample(const std::vector<Array>& arrays, const std::vector<Value>& inputs);

Samples file_samples(std::vector<std::string> files, const std::vector<Value>& inputs);

/// Reads the stream to its end, and checks every sample.
Samples spooled_samples(const DataStream& stream, const std::vector<Value>& inputs, const Workers& workers);

}  // namespace bitwright
