// Samples from ONNX tensors in .pb files, as ONNX's and ONNX Runtime's test data has them.
#pragma once

#include "bitwright/data/samples.h"

namespace bitwright {

/// The files input_K.pb of one folder make a sample, and output_K.pb is skipped. Any other file is a sample by itself.
Samples tensor_samples(const std::vector<std::string>& files, const std::vector<Value>& inputs);

}  // namespace bitwright
