// Samples from files that hold nothing but the elements, of the inputs' own types.
#pragma once

#include "bitwright/base/files.h"
#include "bitwright/data/samples.h"

namespace bitwright {

/// The inputs, one after the other. An open batch axis counts as 1. Errors do not name the file.
Sample raw_sample(const Bytes& bytes, const std::vector<Value>& inputs);

/// Each regular file that is not hidden is a sample, in name order.
Samples raw_folder_samples(const Path& folder, const std::vector<Value>& inputs);

/// Each line of `list` names a file per input, or one file for all.
Samples raw_list_samples(const Path& list, const std::vector<Value>& inputs);

}  // namespace bitwright
