// Samsung ONE's record-minmax. Not installed.
#pragma once

#include "bitwright/api/one_quantizer.h"
#include "bitwright/data/samples.h"

namespace bitwright::one {

/// Without data, three seeded random samples and a warning.
Samples samples_for(const Graph& graph, const Data& data, const Workers& workers, const Warn& warn);

/// How the samples' extremes become one range.
struct RecordOptions {
  bool moving_average = false;
  double min_percentile = 1;
  double max_percentile = 99;
  size_t batch = 16;
  float rate = 0.1F;
};

/// Gives a range to each computed float32 value, in any body, that a sample reaches, and warns of the others.
Graph record_minmax(Graph graph, const Samples& samples, const RecordOptions& options, const Workers& workers,
                    const Warn& warn);

}  // namespace bitwright::one
