// Samsung ONE's min/max quantization, as an ordinary Plan.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/one_config.h"
#include "bitwright/plan/plan.h"

namespace bitwright::one {

struct Settings {
  DType type = DType::UInt8;      ///< Of activations between layers that are not configured.
  std::vector<LayerType> layers;  ///< By node.
  /// None, one for all that are float32, or one for each input of the main body.
  std::vector<DType> input_types;
  std::vector<DType> output_types;
  bool tf_style_maxpool = false;
};

/// A fitted plan for a float graph with recorded ranges. Throws, naming the node, if the graph fails ONE's pre-check,
/// has an op without a rule, or lacks a range.
Plan minmax_plan(const Graph& graph, const Format& format, const Settings& settings);

}  // namespace bitwright::one
