#pragma once

#include "bitwright/data/open_file.h"
#include "bitwright/data/samples.h"

namespace bitwright {

/// Samples in a temporary file.
class Spool {
 public:
  size_t size() const { return records_.size(); }
  void add(const Sample& sample);
  /// May be called from several threads at once.
  Sample read(size_t index) const;

 private:
  OpenFile file_;
  std::vector<std::pair<uint64_t, int64_t>> records_;  ///< Where each starts, and its words.
};

}  // namespace bitwright
