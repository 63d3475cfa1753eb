// A search's mixes, each built and examined by a worker of the job's cluster. Not installed.
#pragma once

#include "bitwright/api/examiner.h"

namespace bitwright {

class ClusterTrials {
 public:
  /// Hands the cluster the job, the mixer's draft and all samples. The examiner must have no metric.
  ClusterTrials(const Job& job, const Mixer& mixer, const Examiner& examiner);

  /// For each mix, what the examiner would say of the mixer's result.
  std::vector<Standing> examine(const std::vector<Mix>& mixes) const;

 private:
  const Job& job_;
  std::vector<Cluster::Ticket> shared_;
};

/// A worker's part of that.
std::vector<Bytes> serve_trial(std::span<const std::vector<Bytes>> parcels, const Workers& workers);

}  // namespace bitwright
