// Which array feeds which input, and how it divides into samples. Errors do not name the file.
#pragma once

#include <vector>

#include "bitwright/data/arrays.h"
#include "bitwright/ir/graph.h"

namespace bitwright {

enum class Holding {
  OneSample,      ///< A file in a folder.
  Stack,          ///< The first axis counts samples.
  SampleOrBatch,  ///< An item of a stream.
};

struct Feed {
  Array array;
  Shape shape;          ///< Of one sample, as the model takes it.
  bool shared = false;  ///< A scalar that goes with every sample.
};

struct Binding {
  std::vector<Feed> feeds;  ///< One per input.
  size_t count = 1;
  int64_t batch = 1;      ///< Rows that make one sample.
  int64_t left_over = 0;  ///< Rows that do not fill a last batch.
};

Binding bind_arrays(const std::vector<Array>& arrays, const std::vector<Value>& inputs, Holding holding);

}  // namespace bitwright
