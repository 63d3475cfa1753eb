// A probe is a node that shows a tensor to C++ code while the runtime holds it: on a side branch, or in line.
#pragma once

#include <exception>

#include "bitwright/base/error.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

inline constexpr const char* kProbeDomain = "bitwright";
inline constexpr const char* kProbeOp = "Probe";
inline constexpr const char* kInLineProbeOp = "InLineProbe";

/// The part of the graph that computes `probes`, with a probe on each, all its inputs, and one output of no meaning.
Graph with_probes(Graph graph, const std::vector<ValueId>& probes, bool in_line = false);

/// The whole graph, with a probe in line on each of `probes`.
Graph with_probes_and_outputs(Graph graph, const std::vector<ValueId>& probes);

/// While it lives, the probes that run on this thread call `observer`.
class Observation {
 public:
  explicit Observation(const Observer& observer);
  ~Observation();
  Observation(const Observation&) = delete;
  Observation& operator=(const Observation&) = delete;

  /// Returns false if the observer threw. Exceptions must not pass through the runtime, which would rewrite them.
  static bool show(const Probed& probed) noexcept;
  /// Throws what the observer threw, if anything.
  void rethrow() const;

 private:
  const Observer* observer_;
  Observation* outer_;
  std::exception_ptr failure_;
};

/// Calls `run` under an Observation. If the observer throws, so does this, in place of the runtime's complaint.
template <class Run>
auto observing_with(const Observer& observer, Run run) {
  const Observation observation(observer);
  try {
    return run();
  } catch (const Error&) {
    observation.rethrow();
    throw;
  }
}

}  // namespace bitwright
