// Results for any mix of precisions, from one calibration. Not installed.
#pragma once

#include "bitwright/api/planning.h"
#include "bitwright/api/sample_split.h"
#include "bitwright/plan/candidate.h"

namespace bitwright {

/// Training, between refining and lowering. May be empty.
using SlowStep = std::function<Candidate(Candidate)>;

/// A result before its check.
struct Built {
  Mix mix;
  Plan plan;  ///< Without scales. Its nodes are those of Mixer::draft().
  Graph lowered;
  std::optional<Candidate> candidate;  ///< If it was asked for.
  RangeTable table;
  Report report;  ///< The job's, as building this result left it.
};

/// Adds each node's precision to the job's report, and what follows from them.
void describe_decisions(Job& job, const Graph& graph, const Plan& plan, const Mix& mix);

class Mixer {
 public:
  /// Plans and calibrates.
  Mixer(Job& job, const SampleSplit& samples);
  /// With the draft of another, for the same job and samples.
  Mixer(Job& job, const SampleSplit& samples, Planned draft) : job_(job), samples_(samples), draft_(std::move(draft)) {}

  const SampleSplit& samples() const { return samples_; }
  /// What the mixes are laid over.
  const Planned& draft() const { return draft_; }

  /// Plans again, refines and lowers. The job's report stays as it is.
  Built build(const Mix& mix, bool keep_candidate = false);
  /// The same without a copy of the statistics, which it uses up.
  Built build_last(const Mix& mix, const SlowStep& slow_step) &&;

 private:
  Built build_from(Planned planned, const Mix& mix, bool keep_candidate, const SlowStep& slow_step);

  Job& job_;
  const SampleSplit& samples_;
  Planned draft_;
};

}  // namespace bitwright
