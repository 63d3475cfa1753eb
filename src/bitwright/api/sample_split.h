// Which samples calibrate and which judge. Not installed.
#pragma once

#include "bitwright/api/input_survey.h"
#include "bitwright/api/job.h"

namespace bitwright {

/// The most samples for each use.
struct Shares {
  size_t held_out = 32;
  size_t calibration = SIZE_MAX;
  bool always_hold_out = false;  ///< Also beside `eval_data`.
};

class SampleSplit {
 public:
  /// Without `eval_data`, an eighth of the data and at most 32 samples are kept out of calibration, whether or not the
  /// result is checked. Fewer than 16 samples all calibrate, and all judge. Of a stream, the last eighth is kept out.
  SampleSplit(const Job& job, const Data& data, const Data& eval_data);
  SampleSplit(const Job& job, Samples data, const Data& eval_data, Shares shares);
  /// Two sets that are apart already.
  static SampleSplit of_parts(const Job& job, Samples calibration, Samples evaluation);

  /// All of the data that is not kept out. Those that calibrate are drawn from it.
  const Samples& training() const { return training_; }
  /// The share that is kept out, if one is, and else evaluation().
  const Samples& validation() const { return validation_; }
  const Samples& calibration() const { return calibration_; }
  const Samples& evaluation() const { return evaluation_; }
  bool held_out() const { return held_out_; }

  /// The same with few evaluation samples, if the recipe holds many out: refining only compares three results on them.
  SampleSplit for_refining(const Job& job) const;

  /// Adds the counts, the warnings, and the statistics of all that has been read so far.
  void describe(Report& report, bool calibrated) const;

 private:
  void hold_out(size_t wanted, uint64_t seed);

  InputSurvey survey_;
  Samples training_;
  Samples validation_;
  Samples calibration_;
  Samples evaluation_;
  std::vector<std::string> warnings_;
  std::vector<std::string> notes_;
  bool held_out_ = true;
  size_t count_ = 0;  ///< Of the data and the evaluation data together.
};

}  // namespace bitwright
