// What some samples say about a model's error on others like them. docs/budgets.md explains the margins.
#pragma once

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

  void append(const Evidence& other);

  /// The bound is so many standard errors away.
  Estimate snr_db(double margin) const;
  /// In percent.
  Estimate flips() const;
  /// How many points of accuracy are lost.
  Estimate drop() const;
  /// The reference's, in percent.
  double accuracy() const;
  size_t answers() const;
  size_t samples() const { return samples_.size(); }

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

/// What fresh data is unlikely to fall below. Most noise can come from a few samples, which a small set may lack. So
/// those that the model was `fitted` to count as well, where they say that it is worse. None of these passes a
/// calibrated range, as a rare fresh one will, which the bound allows for.
double least_snr_db(const Evidence& held_out, Evidence fitted);

}  // namespace bitwright
