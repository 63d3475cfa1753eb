// How a model lies on disk.
#pragma once

#include <string>
#include <vector>

#include "bitwright/base/files.h"
#include "bitwright/ir/graph.h"

namespace bitwright {

struct StoredModel {
  Graph graph;
  std::vector<Path> files;  ///< The model's own file and its external data; none for a model in memory.
  uint64_t size = 0;        ///< Of all those files.
};

struct Storage {
  /// The name of a file beside the model for its large constants. Empty: they stay inside, unless the model would
  /// pass 2 GB; then they go to the model's file name with ".data" after it.
  std::string external_data;
};

}  // namespace bitwright
