// The error figures of Samsung ONE's one-quantize. Not installed.
#pragma once

#include "bitwright/api/one_quantizer.h"
#include "bitwright/data/samples.h"

namespace bitwright::one {

struct Metric {
  std::string name;   ///< As in the flag: "mae".
  std::string title;  ///< As it is printed.
  std::string unit;
  /// For one output of one sample.
  double (*measure)(std::span<const float> expected, std::span<const float> actual);
};

const std::vector<Metric>& metrics();

/// A line per metric and output, with its mean over the samples. Both graphs take and return floats.
std::vector<std::string> evaluate(const Graph& original, const Graph& fake_quantized, const Samples& samples,
                                  const std::vector<Metric>& wanted, const Workers& workers);

/// The mean of the outputs' MAE.
double mean_absolute_error(const Graph& original, const Graph& fake_quantized, const Samples& samples,
                           const Workers& workers);

}  // namespace bitwright::one
