// What some samples say about a model's error on others like them. docs/budgets.md explains the margins.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright {

struct Estimate {
  double seen = 0;
  double bound = 0;  ///< What fresh data is unlikely to be worse than.
};

class Evidence {
 public:
  explicit Evidence(size_t samples) : samples_(samples) {}

  /// One output of one sample, in real numbers. `labels` has a class per answer, or is empty. Different samples may
  /// be added from different threads.
  void add(size_t sample, const Tensor& expected, const Tensor& actual, std::span<const int64_t> labels = {});

  Estimate snr_db() const;
  /// In percent.
  Estimate flips() const;
  /// How many points of accuracy are lost.
  Estimate drop() const;
  /// The reference's, in percent.
  double accuracy() const;
  size_t answers() const;

 private:
  /// By how much a class leads all others, in the reference and in the other model.
  struct Lead {
    float before = 0;
    float after = 0;
  };
  struct Seen {
    double signal = 0;
    double noise = 0;
    double answers = 0;
    double flips = 0;
    double right_before = 0;
    double right_after = 0;
    std::vector<Lead> answered;  ///< Of the reference's answers.
    std::vector<Lead> labelled;
  };

  /// Of all samples.
  std::vector<Lead> closest_first(std::vector<Lead> Seen::* leads) const;
  double sum(double Seen::* part) const;

  std::vector<Seen> samples_;
};

}  // namespace bitwright
