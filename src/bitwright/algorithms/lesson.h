// What training minimises: how far a student's outputs are from the float model's, and from the labels.
#pragma once

#include "bitwright/algorithms/student.h"
#include "bitwright/data/labels.h"
#include "bitwright/runtime/session.h"
#include "bitwright/train/step.h"

namespace bitwright {

/// The loss is the mean over the float outputs of: the Kullback-Leibler divergence at the logits, for class scores; and
/// else the squared error as a share of the float output's energy. Labels add their cross-entropy.
///
/// `parts` always holds Student::value() of each part. All methods may be called from several threads at once.
class Lesson {
 public:
  struct Trial {
    double loss = 0;
    std::vector<Tensor> expected;  ///< The float model's outputs.
    std::vector<Tensor> found;     ///< The student's.
    size_t right = 0;              ///< Answers that are their label.
  };

  /// `teacher` is the float model with the student's outputs. `samples` set the outputs' energies, and `same_shapes`
  /// promises that all others are shaped like them. `labelled` may be null, and must outlive the lesson.
  Lesson(const Graph& teacher, const Student& student, const LabelledOutput* labelled, const Samples& samples,
         bool same_shapes, const Workers& workers);

  /// How many samples gradients() takes, if not one.
  size_t stack_size() const { return stack_size_; }
  const std::vector<std::string>& stops() const { return single_->stops(); }

  /// The samples' summed loss as the only output, and its gradient by each part.
  training::Step::Result gradients(const Samples& samples, std::span<const size_t> indices,
                                   const std::vector<Tensor>& parts) const;
  Trial trial(const Samples& samples, size_t index, const std::vector<Tensor>& parts) const;

 private:
  /// The model's inputs, then `expected`, and then the labels as ones among zeros.
  std::vector<Tensor> feeds_of(const Samples& samples, size_t index) const;
  std::vector<Tensor> with_parts(std::vector<Tensor> feeds, const std::vector<Tensor>& parts) const;
  Graph with_loss(Graph view, size_t samples) const;

  const LabelledOutput* labelled_;
  std::unique_ptr<Session> teacher_;
  size_t input_count_;
  std::vector<size_t> outputs_;  ///< The places of those that are learned.
  std::vector<double> energies_;
  size_t scores_ = SIZE_MAX;  ///< The labelled one among `outputs_`.
  size_t stack_size_ = 1;
  std::optional<training::Step> forward_;
  std::optional<training::Step> single_;
  std::optional<training::Step> stacked_;
};

}  // namespace bitwright
