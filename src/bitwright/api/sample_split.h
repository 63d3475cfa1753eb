// Which samples calibrate and which judge. Not installed.
#pragma once

#include <memory>

#include "bitwright/api/job.h"

namespace bitwright {

class SampleSplit {
 public:
  /// Without `eval_data`, an eighth of the data and at most 32 samples are kept out of calibration, whether or not the
  /// result is checked. Fewer than 16 samples all calibrate, and all judge. Of a stream, the last eighth is kept out.
  SampleSplit(const Job& job, const Data& data, const Data& eval_data);

  const Samples& calibration() const { return calibration_; }
  const Samples& evaluation() const { return evaluation_; }
  bool held_out() const { return held_out_; }

  /// Adds the counts, the warnings, and the range of all that has been read so far.
  void describe(Report& report, bool calibrated) const;

 private:
  struct Ranges;
  Samples watched(Samples samples) const;

  std::shared_ptr<Ranges> ranges_;
  Samples calibration_;
  Samples evaluation_;
  std::vector<std::string> warnings_;
  std::vector<std::string> notes_;
  bool held_out_ = true;
};

}  // namespace bitwright
