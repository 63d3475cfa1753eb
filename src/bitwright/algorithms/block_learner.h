#pragma once

#include <optional>

#include "bitwright/algorithms/block_examples.h"
#include "bitwright/base/random.h"
#include "bitwright/train/step.h"

namespace bitwright {

/// Steps the parts of one block towards its examples' outputs. Its results are the same on any number of threads.
class BlockLearner {
 public:
  /// The first `judges` examples are not learned from. There must be more.
  BlockLearner(Student& student, const Block& block, std::vector<Example> examples, size_t judges,
               const Workers& workers);

  const std::vector<std::string>& stops() const { return step_->stops(); }

  /// The mean over the judges, as distance() counts it.
  double loss() const;
  /// `rates` are for the weights with the fewest codes. Those with more move further.
  void step(const Rates& rates, Random& random);

 private:
  std::vector<Tensor> values() const;
  std::vector<Tensor> feeds(Example example, std::vector<Tensor> parts, int64_t seed) const;
  Graph with_loss(Graph graph) const;

  Student& student_;
  const Block& block_;
  std::vector<Example> examples_;
  size_t judges_;
  const Workers& workers_;
  size_t stack_ = 1;  ///< How many examples one run takes.
  std::optional<training::Step> judge_;
  std::optional<training::Step> step_;
  std::vector<size_t> order_;  ///< What is left of this pass over the examples.
};

}  // namespace bitwright
