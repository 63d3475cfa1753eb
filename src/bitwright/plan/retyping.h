#pragma once

#include <string>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// What a format knows about one node computing in a 16-bit float type.
struct Retyping {
  std::vector<int> inputs;  ///< Those that then have the type. The others stay as they are.
  std::vector<int> outputs;
  std::string obstacle;        ///< Why it cannot; else empty.
  int64_t terms = 0;           ///< For a sum or an average of its input's elements: how many, if the shapes tell.
  Tensor filler;               ///< A float32 attribute that its output repeats.
  bool counts = false;         ///< It makes floats of integers that may be too long for 16 bits.
  bool reads_weights = false;  ///< All its constants are weights, biases or tables, so it divides by none.
};

}  // namespace bitwright
