// Quantization-aware training: epochs of a lesson, of which the best on held-out samples is kept.
#pragma once

#include "bitwright/algorithms/lesson.h"
#include "bitwright/algorithms/training_state.h"

namespace bitwright {

struct Course {
  Samples training;
  Samples held_out;
  bool same_shapes = false;  ///< See Lesson.
  std::optional<LabelledOutput> labelled;

  size_t epochs = 0;
  size_t batch_size = 0;
  float learning_rate = 0;  ///< In codes, at the schedule's peak.
  uint64_t seed = 0;

  Path checkpoint;  ///< Written after each epoch, unless it is empty.
  std::function<void(const Epoch&)> on_epoch;
};

/// Goes on from `state`, which for a new run holds only its origin. The result's bytes depend neither on the number of
/// threads nor on where a run was resumed. Fills in `report.training`, and adds notes and warnings.
Candidate fine_tune(Candidate start, const Format& format, const Course& course, TrainingState state,
                    const Workers& workers, Report& report);

}  // namespace bitwright
