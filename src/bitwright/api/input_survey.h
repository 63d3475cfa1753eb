// Statistics of the samples, gathered as they are read for other ends. Not installed.
#pragma once

#include <memory>

#include "bitwright/api/models.h"

namespace bitwright {

/// Copies share what they have seen.
class InputSurvey {
 public:
  explicit InputSurvey(const OpenModel& model);

  /// Reading the result adds to the ranges. The samples of one `counted` set also give the other statistics.
  Samples watched(Samples samples, bool counted) const;
  /// Adds the statistics of all that has been read so far, and a warning for what looks wrong.
  void describe(Report& report) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace bitwright
