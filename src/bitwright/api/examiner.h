// Results as a search sees them: written, read back, and run on held-out samples. Not installed.
#pragma once

#include "bitwright/api/budget.h"
#include "bitwright/api/mixer.h"

namespace bitwright {

class Examiner {
 public:
  /// What it was made with.
  struct Terms {
    Scoring scoring;
    Samples samples;
    Samples fitted;
    double least_slice_db = 0;
  };

  /// No output or slice of a result may have less than `least_slice_db`, whatever the budgets allow. `fitted` are
  /// those that calibrate, and may be none.
  Examiner(const Job& job, const Scoring& scoring, const Samples& samples, const Samples& fitted,
           double least_slice_db);

  Standing examine(const Graph& lowered) const;
  const Terms& terms() const { return terms_; }

 private:
  const Job& job_;
  Budget budget_;
  Terms terms_;
  std::optional<Reference> reference_;  ///< Absent if nothing is run.
  std::optional<Reference> fitted_;
};

bool has_collapsed(const std::vector<OutputReport>& outputs);

}  // namespace bitwright
