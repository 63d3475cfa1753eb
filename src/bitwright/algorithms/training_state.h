// Where training stands after an epoch, and the checkpoint file that holds it.
#pragma once

#include "bitwright/base/archive.h"
#include "bitwright/report/report.h"

namespace bitwright {

/// Hashes of all that decides a run's result, by the words that follow "was made with": "other samples".
using Origin = std::map<std::string, uint64_t>;

struct TrainingState {
  Origin origin;
  std::vector<Epoch> epochs;  ///< The start, and each that has ended.
  size_t best_epoch = 0;
  Archive latest;  ///< Student::state() after the last epoch.
  Archive best;    ///< The same after the best one; empty while that is the start.
};

/// Replaces `path` atomically.
void write_checkpoint(const TrainingState& state, const Path& path);

/// Throws if the checkpoint disagrees with `origin`. An earlier release's may lack the newer options.
TrainingState read_checkpoint(const Path& path, const Origin& origin);

}  // namespace bitwright
