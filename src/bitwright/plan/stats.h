// What calibration saw, by value name.
#pragma once

#include <map>
#include <string>

#include "bitwright/base/files.h"
#include "bitwright/ir/graph.h"
#include "bitwright/numerics/column_summary.h"
#include "bitwright/numerics/extremes.h"
#include "bitwright/numerics/moments.h"
#include "bitwright/numerics/ranges.h"

namespace bitwright {

struct ValueStats {
  uint64_t count = 0;  ///< Of elements. 0 means that no sample reached the value.
  Range range;         ///< Of the finite ones.
  MovingRange moving;
  Histogram histogram;      ///< Empty unless it was asked for.
  std::string infinite_in;  ///< The first sample that made it infinite, if any did.
  Shape shape;              ///< In the first sample that reached it.
  Extremes extremes;        ///< Along `channel_axis`; empty unless they were asked for.
  int channel_axis = -1;
  ColumnSummary columns;  ///< Along the last axis; empty unless it was asked for.

  void merge(const ValueStats& later);
};

struct Stats {
  uint64_t model = 0;  ///< fingerprint() of the model that was run.
  uint64_t samples = 0;
  std::map<std::string, ValueStats> values;
  std::map<std::string, Moments> patches;  ///< By the name of a layer's input and its window.

  /// Gives the statistics of both sets of samples.
  void merge(const Stats& later);
};

/// A hash of a graph's ops and constants, which tells a retrained model from the one that was calibrated.
uint64_t fingerprint(const Graph& graph);

void write_stats(const Stats& stats, const Path& path);
Stats read_stats(const Path& path);

}  // namespace bitwright
