// Calibrating where the recipe says: on the job's device, here or on its cluster. Not installed.
#pragma once

#include "bitwright/api/job.h"
#include "bitwright/plan/needs.h"

namespace bitwright {

/// As algorithms/calibrate.h. On a cluster the same patches are drawn, and only the order of the sums differs.
Stats calibrate(const Job& job, const Graph& view, const Samples& samples, const Needs& needs);

/// A worker's part of that.
std::vector<Bytes> serve_shard(std::span<const std::vector<Bytes>> parcels, const Workers& workers);

}  // namespace bitwright
